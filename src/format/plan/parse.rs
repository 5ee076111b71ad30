//! Reading a plan's text into its syntax tree, by AIKernel's rules and in its order of checks.

use std::borrow::Cow;
use std::ops::Range;

use smol_str::SmolStr;

use super::fault::{Fault, fault, repeated, wrong_type};
use super::json::{Cursor, Raw, TooDeep};
use super::kind::{Kind, TYPES, unknown_field};
use super::locate::{Locator, locate};
use super::node::{Callee, Node};
use super::pairs::{Args, Pairs, RepeatedKey};
use super::{Warning, nearest, timeout, uncompilable};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;

/// Warnings past this many are only counted.
const MOST_WARNINGS: usize = 100;
/// Past this many nodes or args, the rest is measured before it is read, since a growing buffer leaves copies behind.
const LONG_LIST: usize = 4096;

/// All that is learned from a plan's text.
pub(super) struct Parsed {
    pub(super) root: Node,
    /// The offset of each call's name, depth first.
    pub(super) calls: Vec<usize>,
    /// The byte range of each `type` that is not spelled canonically, and the canonical name, in the order of the text.
    pub(super) aliases: Vec<(Range<usize>, &'static str)>,
    pub(super) warnings: Vec<Warning>,
}

pub(super) fn parse(text: &str) -> Result<Parsed> {
    let mut cursor = Cursor::new(text)?;
    let mut parser = Parser::default();
    let root = parser
        .node(&mut cursor, true)
        .and_then(|root| parser.uncompilable.take().map_or(Ok(root), Err))
        .map_err(|fault| fault.error.with_location(locate(text, fault.at)))?;

    let Parser { calls, mut aliases, mut warnings, unreported, .. } = parser;
    aliases.sort_by_key(|(range, _)| range.start);
    warnings.sort_by_key(|&(at, _)| at);
    if let Some(&(at, _)) = warnings.last().filter(|_| unreported > 0) {
        warnings.push((at, format!("{unreported} more warnings are not shown")));
    }
    let mut locator = Locator::new(text);
    let warnings = warnings.into_iter().map(|(at, message)| Warning::new(message, locator.locate(at))).collect();
    Ok(Parsed { root, calls, aliases, warnings })
}

/// A node's members, before they are checked.
#[derive(Default)]
struct Members<'a> {
    /// The values, in the order of [`Kind::fields`]. The places of `steps`, `body` and `args` stay empty.
    scalars: [Option<Raw<'a>>; 4],
    children: Option<Deferred<Vec<Node>>>,
    args: Option<Deferred<Args>>,
    unknown: Pairs,
}

#[derive(Default)]
struct Parser {
    calls: Vec<usize>,
    aliases: Vec<(Range<usize>, &'static str)>,
    /// The offset and message of each warning.
    warnings: Vec<(usize, String)>,
    /// How many warnings came after [`MOST_WARNINGS`].
    unreported: usize,
    /// The first fault of compilation, such as a negative bound. It is reported only if the whole plan is well formed.
    uncompilable: Option<Fault>,
}

impl Parser {
    fn node(&mut self, cursor: &mut Cursor<'_>, is_root: bool) -> Result<Node, Fault> {
        if !cursor.enter(b'{')? {
            let found = cursor.take()?;
            let what = if is_root { "a plan" } else { "a node" };
            return Err(fault(found.at, format!("{what} must be an object with a `type`, not {}", found.describe())));
        }
        let at = cursor.offset() - 1;
        let kind = self.kind(*cursor, at, is_root)?;
        let Members { scalars, children, args, unknown } = self.members(cursor, kind)?;

        let missing = |field: &str| {
            let fault = fault(at, format!("a {} needs `{field}`", kind.name()));
            match nearest(field, unknown.keys().take(MOST_WARNINGS).filter(|key| key.len() < 40)) {
                Some(key) => fault.with_help(format!("rename `{key}` to `{field}`")),
                None => fault,
            }
        };
        let scalar = |index: usize| scalars[index].ok_or_else(|| missing(kind.fields()[index]));
        let children = |field| children.ok_or_else(|| missing(field))?.0;
        Ok(match kind {
            Kind::Pipeline => Node::Pipeline { steps: children("steps")? },
            Kind::Step => Node::Step { name: non_blank("name", scalar(1)?)? },
            Kind::Call => {
                Node::Call { callee: self.callee(scalar(1)?)?, args: args.map_or(Ok(Args::default()), |args| args.0)? }
            }
            Kind::Loop => Node::Loop { max_iterations: self.max_iterations(scalar(1)?)?, body: children("body")? },
            Kind::LoopUntil => Node::LoopUntil {
                timeout_ticks: self.timeout(scalar(1)?)?,
                max_iterations: self.max_iterations(scalar(2)?)?,
                body: children("body")?,
            },
            Kind::Suspend => Node::Suspend { reason: non_blank("reason", scalar(1)?)? },
        })
    }

    /// Looks ahead for the node's `type`, which decides how the other members are read. It is usually the first member.
    fn kind(&mut self, mut cursor: Cursor<'_>, node_at: usize, is_root: bool) -> Result<Kind, Fault> {
        let types = || format!("the types are {}", TYPES.join(", "));
        let mut help = None;
        let value = loop {
            if !cursor.has_next() {
                return Err(fault(node_at, "a node needs a `type`").with_help(help.unwrap_or_else(types)));
            }
            match (string(cursor.take()?)?, cursor.take()?) {
                (key, value) if key == "type" => break value,
                (key, _) if key.eq_ignore_ascii_case("type") => help = Some(format!("rename `{key}` to `type`")),
                _ => {}
            }
        };
        if !value.is_string() {
            return Err(wrong_type("type", "a string", value).with_help(types()));
        }
        let name = string(value)?;
        let kind = Kind::named(&name).ok_or_else(|| {
            let help = nearest(&name, TYPES).map_or_else(types, |known| format!("did you mean `{known}`?"));
            fault(value.at, format!("unknown node type `{name:.80}`")).with_help(help)
        })?;
        if is_root && kind != Kind::Pipeline {
            return Err(fault(value.at, format!("the root of a plan must be a Pipeline, not a {}", kind.name()))
                .with_help(r#"wrap it in {"type": "Pipeline", "steps": [ ... ]}"#));
        }
        if value.text.trim_matches('"') != kind.name() {
            self.aliases.push((value.at..value.at + value.text.len(), kind.name()));
        }
        Ok(kind)
    }

    fn members<'a>(&mut self, cursor: &mut Cursor<'a>, kind: Kind) -> Result<Members<'a>, Fault> {
        let mut members = Members::default();
        let mut seen = [false; 4];
        while cursor.has_next() {
            let raw = cursor.take()?;
            let key = string(raw)?;
            let Some(index) = kind.fields().iter().position(|&field| field == key) else {
                self.warn(raw.at, || unknown_field(&key, kind));
                members.unknown.push(&key, "", raw.at);
                cursor.take()?;
                continue;
            };
            if std::mem::replace(&mut seen[index], true) {
                return Err(repeated(&key, raw.at));
            }
            match &*key {
                "steps" | "body" => members.children = Some(Deferred::read(cursor, |cursor| self.nodes(cursor, &key))?),
                "args" => members.args = Some(Deferred::read(cursor, args)?),
                _ => members.scalars[index] = Some(cursor.take()?),
            }
        }
        match members.unknown.sort() {
            Some(RepeatedKey { key, at }) => Err(repeated(key, at)),
            None => Ok(members),
        }
    }

    fn nodes(&mut self, cursor: &mut Cursor<'_>, field: &str) -> Result<Vec<Node>, Fault> {
        if !cursor.enter(b'[')? {
            return Err(wrong_type(field, "an array of nodes", cursor.take()?));
        }
        let mut nodes = Vec::new();
        while cursor.has_next() {
            if nodes.len() == LONG_LIST {
                let may_be_node = |item: &Raw<'_>| item.text.len() >= r#"{"type":"Step"}"#.len();
                nodes.reserve_exact(items_left(*cursor).take_while(may_be_node).count());
            }
            nodes.push(self.node(cursor, false)?);
        }
        nodes.shrink_to_fit();
        Ok(nodes)
    }

    fn callee(&mut self, value: Raw<'_>) -> Result<Callee, Fault> {
        let name = non_blank("name", value)?;
        self.calls.push(value.at);
        if name.starts_with("dsl://") {
            let help = match name.parse::<RomId>() {
                Ok(id) if id.as_str() == name => return Ok(Callee::Plan(Box::new(id))),
                Ok(id) => format!("a call spells the id exactly as it is saved: {id}"),
                Err(error) => format!("{error}; an id looks like dsl://NAMESPACE/NAME"),
            };
            self.refuse_later(value.at, || uncompilable(format!("`{name:.80}` is not a plan's id")).with_help(help));
        }
        Ok(Callee::Capability(name))
    }

    fn max_iterations(&mut self, value: Raw<'_>) -> Result<u32, Fault> {
        let expected = "a whole number up to 2147483647, with no fraction or exponent";
        let count: i32 = value.text.parse().map_err(|_| wrong_type("maxIterations", expected, value))?;
        if count < 0 {
            self.refuse_later(value.at, || uncompilable("`maxIterations` is negative"));
        }
        Ok(count.unsigned_abs())
    }

    fn timeout(&mut self, value: Raw<'_>) -> Result<i64, Fault> {
        let help = r#"write seconds as a number, such as 90, or [DAYS.]HH:MM:SS as a string, such as "00:01:30""#;
        let timeout = if value.is_string() {
            timeout::from_text(&string(value)?)
        } else if value.is_number() {
            timeout::from_seconds(value.text)
        } else {
            return Err(wrong_type("timeout", "a number or a string", value).with_help(help));
        };
        let timeout = timeout.ok_or_else(|| {
            fault(value.at, format!("the timeout {:.40} is malformed or out of range", value.text)).with_help(help)
        })?;
        if timeout.ticks < 0 {
            self.refuse_later(value.at, || uncompilable("`timeout` is negative"));
        } else if timeout.reads_as_days {
            self.warn(value.at, || {
                format!(
                    "the timeout {:.40} counts days and means {}; {help}",
                    value.text,
                    timeout::describe(timeout.ticks)
                )
            });
        }
        Ok(timeout.ticks)
    }

    fn warn(&mut self, at: usize, message: impl FnOnce() -> String) {
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.push((at, message()));
        } else {
            self.unreported += 1;
        }
    }

    /// Keeps a fault of compilation for the end of the parse, unless one that is earlier in the text is kept already.
    fn refuse_later(&mut self, at: usize, error: impl FnOnce() -> Error) {
        if self.uncompilable.as_ref().is_none_or(|first| at < first.at) {
            self.uncompilable = Some(Fault { at, error: error() });
        }
    }
}

/// A value that was read, or its fault, which is not reported yet. AIKernel checks a node's other fields first.
struct Deferred<T>(Result<T, Fault>);

impl<T> Deferred<T> {
    /// Reads one value with `read`, and leaves the cursor after that value even if `read` fails.
    fn read<'a>(
        cursor: &mut Cursor<'a>,
        read: impl FnOnce(&mut Cursor<'a>) -> Result<T, Fault>,
    ) -> Result<Self, TooDeep> {
        let start = *cursor;
        let outcome = read(cursor);
        if outcome.is_err() {
            *cursor = start;
            cursor.take()?;
        }
        Ok(Self(outcome))
    }
}

/// The rest of the array or object that `cursor` is in, up to any item that is nested too deeply.
fn items_left(mut cursor: Cursor<'_>) -> impl Iterator<Item = Raw<'_>> {
    std::iter::from_fn(move || cursor.has_next().then(|| cursor.take().ok())?).fuse()
}

fn args(cursor: &mut Cursor<'_>) -> Result<Args, Fault> {
    if !cursor.enter(b'{')? {
        return Err(wrong_type("args", "an object", cursor.take()?));
    }
    let mut args = Pairs::default();
    while cursor.has_next() {
        if args.len() == LONG_LIST {
            let (count, bytes) =
                items_left(*cursor).fold((0, 0), |(count, bytes), it| (count + 1, bytes + it.text.len()));
            // Each member is a key and a value.
            args.reserve(count / 2, bytes);
        }
        let (key, value) = (cursor.take()?, cursor.take()?);
        let name = string(key)?;
        if name.trim().is_empty() {
            return Err(fault(key.at, "an arg's key is blank"));
        }
        let value = if value.is_string() { string(value)? } else { value.text.into() };
        args.push(&name, &value, key.at);
    }
    match args.sort() {
        Some(RepeatedKey { key, at }) => Err(repeated(key, at)),
        None => Ok(args.into_args()),
    }
}

fn string(value: Raw<'_>) -> Result<Cow<'_, str>, Fault> {
    value.decode().ok_or_else(|| fault(value.at, "a string has half of a surrogate pair, which is not a character"))
}

fn non_blank(field: &str, value: Raw<'_>) -> Result<SmolStr, Fault> {
    if !value.is_string() {
        return Err(wrong_type(field, "a string", value));
    }
    match string(value)? {
        text if text.trim().is_empty() => Err(fault(value.at, format!("`{field}` is blank"))),
        text => Ok(SmolStr::new(text)),
    }
}
