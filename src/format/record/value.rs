//! The value that flows through a plan, and the difference between two of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::base::error::{Error, Result};
use crate::base::{limits, text};

/// A map from text to text: a run's input, what each capability is given and returns, and the run's output.
///
/// Cloning is cheap, and a changed copy shares the texts that it did not change.
///
/// ```
/// let order = romdb::Value::from_json(br#"{"order": "A-17", "amount": 12.50}"#)?;
/// let paid = order.with("paid", "yes");
/// assert_eq!(paid.get("amount"), Some("12.50"));
/// assert_eq!(order.get("paid"), None);
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Value(Arc<BTreeMap<Arc<str>, Arc<str>>>);

impl Value {
    /// The empty value.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a JSON object. A member that is not a string becomes its JSON text, as written.
    ///
    /// # Errors
    /// *Invalid* for anything but an object, a repeated key or a `null`; *limit* past 64 MiB.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        Patch::read(json, Accepted::AnyButNull).map(|patch| patch.set)
    }

    /// A copy with a JSON object written over it. A `null` removes its key, and any other member is read as by
    /// [`from_json`](Self::from_json).
    ///
    /// ```
    /// let order = romdb::Value::from([("order", "A-17"), ("coupon", "SPRING")]);
    /// let changed = order.with_json(br#"{"amount": 10.10, "coupon": null}"#)?;
    /// assert_eq!(changed, [("order", "A-17"), ("amount", "10.10")].into());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Invalid* for anything but an object, or a repeated key; *limit* past 64 MiB.
    pub fn with_json(&self, json: &[u8]) -> Result<Self> {
        let mut copy = self.clone();
        copy.apply(&Patch::from_json(json)?);
        Ok(copy)
    }

    /// The text under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|text| &**text)
    }

    /// A copy with `text` under `key`.
    #[must_use]
    pub fn with(&self, key: impl Into<Arc<str>>, text: impl Into<Arc<str>>) -> Self {
        let mut copy = self.clone();
        copy.insert(key, text);
        copy
    }

    /// A copy with every member of `other` written over it.
    #[must_use]
    pub fn with_all(&self, other: &Self) -> Self {
        let mut copy = self.clone();
        copy.overwrite(other);
        copy
    }

    /// Puts `text` under `key`.
    pub fn insert(&mut self, key: impl Into<Arc<str>>, text: impl Into<Arc<str>>) {
        Arc::make_mut(&mut self.0).insert(key.into(), text.into());
    }

    /// Removes `key`, and tells whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        self.0.contains_key(key) && Arc::make_mut(&mut self.0).remove(key).is_some()
    }

    /// The keys and their texts, by key.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, text)| (&**key, &**text))
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As [`get`](Self::get), but the text can be kept without copying it.
    pub(crate) fn shared(&self, key: &str) -> Option<&Arc<str>> {
        self.0.get(key)
    }

    pub(crate) fn iter_shared(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<str>)> {
        self.0.iter()
    }

    pub(crate) fn overwrite(&mut self, other: &Self) {
        for (key, text) in other.0.iter() {
            self.insert(key.clone(), text.clone());
        }
    }

    pub(crate) fn has_blank_key(&self) -> bool {
        self.0.keys().any(|key| key.trim().is_empty())
    }

    /// Refuses a value whose keys and texts together are past the limit.
    pub(crate) fn check_size(&self, what: &str) -> Result<()> {
        limits::check(what, self.size(), limits::VALUE_BYTES)
    }

    /// The bytes in its keys and texts.
    pub(crate) fn size(&self) -> usize {
        self.iter().map(|(key, text)| key.len() + text.len()).sum()
    }

    /// The patch that turns this value into `next`.
    pub(crate) fn diff(&self, next: &Self) -> Patch {
        let same = |key: &str, new: &Arc<str>| self.0.get(key).is_some_and(|old| Arc::ptr_eq(old, new) || old == new);
        let changed = next.0.iter().filter(|(key, text)| !same(key, text));
        Patch {
            set: changed.map(|(key, text)| (key.clone(), text.clone())).collect(),
            unset: self.0.keys().filter(|key| !next.0.contains_key(*key)).cloned().collect(),
        }
    }

    pub(crate) fn apply(&mut self, patch: &Patch) {
        for key in &patch.unset {
            self.remove(key);
        }
        self.overwrite(&patch.set);
    }
}

impl<K: Into<Arc<str>>, T: Into<Arc<str>>> FromIterator<(K, T)> for Value {
    fn from_iter<I: IntoIterator<Item = (K, T)>>(members: I) -> Self {
        Self(Arc::new(members.into_iter().map(|(key, text)| (key.into(), text.into())).collect()))
    }
}

impl<K: Into<Arc<str>>, T: Into<Arc<str>>, const N: usize> From<[(K, T); N]> for Value {
    fn from(members: [(K, T); N]) -> Self {
        members.into_iter().collect()
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.keys().all(|key| key.is_ascii()) {
            return serializer.collect_map(self.iter());
        }
        // Canonical JSON orders keys by UTF-16 code unit, which differs from `str`'s order above U+FFFF.
        let mut members: Vec<_> = self.iter().collect();
        members.sort_by(|(left, _), (right, _)| left.encode_utf16().cmp(right.encode_utf16()));
        serializer.collect_map(members)
    }
}

/// Accepts only a map of strings. [`Value::from_json`] also accepts other members.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Accepted::Strings).map(|patch| patch.set)
    }
}

/// The kinds of member that a JSON object may have. As a visitor, this reads such an object.
#[derive(Clone, Copy, PartialEq)]
enum Accepted {
    Strings,
    AnyButNull,
    Any,
}

impl<'de> Visitor<'de> for Accepted {
    type Value = Patch;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Patch, A::Error> {
        let (mut members, mut nulls) = (BTreeMap::new(), BTreeSet::new());
        while let Some(Text(key)) = map.next_key()? {
            let wrong = |what: &str| A::Error::custom(format_args!("`{key:.80}` {what}"));
            if members.contains_key(&key) || nulls.contains(&key) {
                return Err(A::Error::custom(format_args!("the key `{key:.80}` is repeated")));
            }
            let Text(text) = match self {
                Self::Strings => map.next_value()?,
                Self::AnyButNull | Self::Any => match map.next_value::<&RawValue>()?.get() {
                    "null" if self == Self::Any => {
                        nulls.insert(key);
                        continue;
                    }
                    "null" => return Err(wrong("is null")),
                    string if string.starts_with('"') => {
                        serde_json::from_str(string).map_err(|_| wrong("has an unpaired surrogate"))?
                    }
                    other => Text(other.into()),
                },
            };
            members.insert(key, text);
        }
        Ok(Patch { set: Value(Arc::new(members)), unset: nulls.into_iter().collect() })
    }
}

/// A string that is read with one copy. serde's own `Arc<str>` takes two.
struct Text(Arc<str>);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Reader;

        impl Visitor<'_> for Reader {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Text, E> {
                Ok(Text(text.into()))
            }
        }

        deserializer.deserialize_str(Reader)
    }
}

/// A change to a value: the keys to remove, and the keys to write with their texts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Patch {
    #[serde(skip_serializing_if = "Value::is_empty")]
    pub(crate) set: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unset: Vec<Arc<str>>,
}

impl Patch {
    /// Reads a JSON object, whose nulls are the keys to remove.
    pub(crate) fn from_json(json: &[u8]) -> Result<Self> {
        Self::read(json, Accepted::Any)
    }

    fn read(json: &[u8], accepted: Accepted) -> Result<Self> {
        limits::check("the value", json.len(), limits::VALUE_BYTES)?;
        let json = text::decode("the value", json)?;
        let mut reader = serde_json::Deserializer::from_str(&json);
        let patch = reader.deserialize_map(accepted).and_then(|patch| reader.end().map(|()| patch));
        patch.map_err(|error| Error::invalid(format!("not a valid value: {:.200}", error.to_string())))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.set.is_empty() && self.unset.is_empty()
    }

    /// The bytes in its keys and texts.
    pub(crate) fn size(&self) -> usize {
        self.unset.iter().fold(self.set.size(), |size, key| size + key.len())
    }
}
