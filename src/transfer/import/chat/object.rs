//! A JSON object that knows which of its keys were read, and reports the others when it is dropped.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::account::Account;
use super::json::{Json, Text};
use crate::base::time::Timestamp;

/// An object's members, in their order.
///
/// A method that *takes* a key marks it as read, which says that the caller shows its value. The `peek` methods leave a
/// key unread, and the `skip` methods mark keys as read without giving their values.
///
/// A key is taken only if its value has the type that was asked for. `null` reads as absent. If a key is repeated, only
/// its last value can be taken.
#[derive(Default)]
pub(super) struct Object<'a> {
    members: Vec<Member<'a>>,
    account: Option<&'a Account>,
}

struct Member<'a> {
    key: Cow<'a, str>,
    value: &'a str,
    is_read: Cell<bool>,
}

impl<'a> Object<'a> {
    pub(super) fn parse(text: &'a str, account: Option<&'a Account>) -> serde_json::Result<Self> {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let members = deserializer.deserialize_map(Members)?;
        deserializer.end().map(|()| Self { members, account })
    }

    /// Whether the key is there, even as `null`.
    pub(super) fn has_key(&self, key: &str) -> bool {
        self.member(key).is_some()
    }

    /// Looks at a value, which stays unread.
    pub(super) fn peek(&self, key: &str) -> Option<Json<'a>> {
        Some(Json::new(self.member(key)?.value, None)).filter(|value| !value.is_null())
    }

    /// Looks at a string, which stays unread. Any other value gives an empty string.
    pub(super) fn peek_text(&self, key: &str) -> Cow<'a, str> {
        self.peek(key).and_then(Json::text).unwrap_or_default()
    }

    /// Looks at the object under `key`, or an empty one.
    pub(super) fn peek_child(&self, key: &str) -> Self {
        self.peek(key).map(Json::members).unwrap_or_default()
    }

    /// Looks at the first item of the list under `key`.
    pub(super) fn peek_first(&self, key: &str) -> Option<Self> {
        Some(self.peek(key).filter(|list| list.is_list())?.items().next()?.members())
    }

    /// Takes a value of any type. The caller must show the value, or read its parts.
    pub(super) fn get(&self, key: &str) -> Option<Json<'a>> {
        self.read(key, Some)
    }

    /// Takes the value of the first of `keys` that is present.
    pub(super) fn first(&self, keys: &[&str]) -> Option<Json<'a>> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// Takes a value unless it was taken before.
    pub(super) fn unread(&self, key: &str) -> Option<Json<'a>> {
        self.member(key).filter(|member| !member.is_read.get()).and_then(|_| self.get(key))
    }

    /// Takes all the members that are unread.
    pub(super) fn take_unread(&self) -> impl Iterator<Item = (&str, Json<'a>)> {
        let unread = self.members.iter().filter(|member| !member.is_read.replace(true));
        unread.map(|member| (&*member.key, Json::new(member.value, self.account)))
    }

    /// Takes a value if `convert` accepts it.
    pub(super) fn read<T>(&self, key: &str, convert: impl FnOnce(Json<'a>) -> Option<T>) -> Option<T> {
        let member = self.member(key)?;
        let value = Some(Json::new(member.value, self.account)).filter(|value| !value.is_null())?;
        convert(value).inspect(|_| member.is_read.set(true))
    }

    pub(super) fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.read(key, Json::text)
    }

    /// A string, or the digits of a number.
    pub(super) fn name(&self, key: &str) -> Option<Cow<'a, str>> {
        self.read(key, Json::name)
    }

    /// The first string among `keys`.
    pub(super) fn first_text(&self, keys: &[&str]) -> Option<Cow<'a, str>> {
        keys.iter().find_map(|key| self.text(key))
    }

    /// The string under `key`, or an empty one.
    pub(super) fn text_or_empty(&self, key: &str) -> Cow<'a, str> {
        self.text(key).unwrap_or_default()
    }

    pub(super) fn is_true(&self, key: &str) -> bool {
        self.read(key, Json::flag) == Some(true)
    }

    /// Takes a time. A value that does not parse as a time is noted as not shown, even under a bookkeeping key.
    pub(super) fn time(&self, key: &str) -> Option<Timestamp> {
        let time = self.get(key).filter(|value| !value.is_empty())?.timestamp();
        if let (None, Some(account)) = (time, self.account) {
            account.note(key);
        }
        time
    }

    pub(super) fn list(&self, key: &str) -> Option<Json<'a>> {
        self.read(key, |value| value.is_list().then_some(value))
    }

    /// The object under `key`, or an empty one.
    pub(super) fn child(&self, key: &str) -> Self {
        self.read(key, Json::object).unwrap_or_default()
    }

    /// The objects in the list under `key`, or the one object there.
    pub(super) fn children(&self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        let value = self.read(key, |value| value.is_collection().then_some(value));
        value.into_iter().flat_map(Json::items).filter(|item| !item.is_null()).map(Json::members)
    }

    /// Whether it has a key besides these.
    pub(super) fn has_other_keys(&self, keys: &[&str]) -> bool {
        self.members.iter().any(|member| !keys.contains(&&*member.key))
    }

    /// Marks keys as read because they are bookkeeping in this kind of object, or because their values are shown from
    /// elsewhere.
    pub(super) fn skip(&self, keys: &[&str]) {
        self.skip_where(|member| keys.contains(&&*member.key));
    }

    /// Marks every key whose value is `true` or `false` as read, because those are bookkeeping.
    pub(super) fn skip_flags(&self) {
        self.skip_where(|member| matches!(member.value, "true" | "false"));
    }

    /// Marks every key as read, because the whole object is bookkeeping, is shown, or has a marker.
    pub(super) fn skip_all(&self) {
        self.skip_where(|_| true);
    }

    /// Notes the unread keys in the account now, rather than when the object is dropped.
    pub(super) fn report_unread(&self) {
        let Some(account) = self.account else { return };
        for member in &self.members {
            let value = Json::new(member.value, None);
            if !member.is_read.replace(true) && !value.is_empty() && !account.is_bookkeeping(&member.key, value) {
                account.note(&member.key);
            }
        }
    }

    fn skip_where(&self, is_skipped: impl Fn(&Member<'a>) -> bool) {
        for member in self.members.iter().filter(|member| is_skipped(member)) {
            member.is_read.set(true);
        }
    }

    fn member(&self, key: &str) -> Option<&Member<'a>> {
        self.members.iter().rfind(|member| member.key == key)
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        self.report_unread();
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<Member<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((Text(key), value)) = source.next_entry::<_, &RawValue>()? {
            if members.is_empty() {
                members.reserve(12);
            }
            members.push(Member { key, value: value.get(), is_read: Cell::new(false) });
        }
        Ok(members)
    }
}
