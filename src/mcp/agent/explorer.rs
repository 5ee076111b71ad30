//! What `tree`, `inspect` and `invoke` do, and the text that they give a model.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value as Json};
use wip_client::ObservationState;
use wip_protocol::{
    InterfaceDescriptor, InterfaceReference, Object, OperationDeclaration, TypeExpr, UNION_CASE_FIELD,
    UNION_VALUE_FIELD, Value,
};

use super::session::{Failure, Session};
use crate::id::RomId;
use crate::wip::{APPROVAL, from_json, path_of, to_json};

/// The most text that one call puts into a model's context.
const RESULT_BYTES: usize = 100_000;
/// What `read` asks for unless it is told, so that a large ROM comes in parts.
const READ_BYTES: i64 = 32_000;
const KNOWN_SHOWN: usize = 50;

impl Session {
    pub(super) fn tree(&mut self, path: &str, depth: u32) -> Result<String, Failure> {
        let path = canonical(path);
        self.observe(&path, depth)?;
        let (mut lines, mut shown, mut stack) = (Vec::new(), BTreeSet::new(), vec![(path.clone(), 0)]);
        while let Some((path, level)) = stack.pop() {
            let Some(object) = self.client.object(&self.id, &path).and_then(|known| known.object) else { continue };
            lines.push("  ".repeat(level as usize) + &self.line(&path, &object)?);
            let children = self.client.tree(&self.id, &path).filter(|_| level < depth).map(|tree| &tree.children);
            stack.extend(children.into_iter().flatten().rev().map(|child| (child.clone(), level + 1)));
            shown.insert(path);
        }

        // What operations led to is known, but is no part of the tree.
        let below = format!("{}/", path.trim_end_matches('/'));
        let known = self.client.known_space(&self.id).unwrap_or_default().into_iter().filter(|known| {
            let is_entry = known.object.as_ref().is_some_and(|object| object.r#ref.is_some());
            is_entry
                && known.state == ObservationState::Fresh
                && known.path.starts_with(&below)
                && !shown.contains(&known.path)
        });
        for (number, known) in known.take(KNOWN_SHOWN).enumerate() {
            lines.extend((number == 0).then(|| "\nAlso known, from earlier calls:".into()));
            lines.extend(known.object.map(|object| self.line(&known.path, &object)).transpose()?);
        }
        Ok(lines.join("\n"))
    }

    /// Names and descriptions are others' text, so they are quoted.
    fn line(&mut self, path: &str, object: &Object) -> Result<String, Failure> {
        let description = Json::from(object.description.as_deref().unwrap_or_default());
        Ok(format!("{} {description} [{}]", Json::from(path), operation_names(&self.interfaces(object)?)))
    }

    /// The object's interfaces, without the one that decides gates.
    fn interfaces(&mut self, object: &Object) -> Result<Vec<(InterfaceReference, InterfaceDescriptor)>, Failure> {
        let offered = object.interfaces.iter().filter(|interface| interface.name != APPROVAL);
        offered.map(|interface| Ok((interface.clone(), self.descriptor(interface)?))).collect()
    }

    pub(super) fn inspect(&mut self, path: &str) -> Result<String, Failure> {
        let mut object = self.observe(&canonical(path), 0)?;
        let interfaces = self.interfaces(&object)?;
        object.interfaces = interfaces.iter().map(|(reference, _)| reference.clone()).collect();
        let mut text = wip_text_view::render_object(&object).map_err(|error| error.to_string())?;
        for (reference, descriptor) in &interfaces {
            let interface = wip_text_view::Interface { reference, descriptor };
            text += &wip_text_view::render_interface(&interface).map_err(|error| error.to_string())?;
        }
        Ok(text)
    }

    pub(super) fn invoke(
        &mut self,
        path: &str,
        interface: Option<&str>,
        operation: &str,
        arguments: Map<String, Json>,
    ) -> Result<String, Failure> {
        let path = canonical(path);
        let object = self.observe(&path, 0)?;
        let interfaces = self.interfaces(&object)?;
        let interface = interface.map(|name| name.trim_start_matches("/::"));
        let mut candidates = interfaces.iter().filter(|(it, _)| interface.is_none_or(|name| name == it.name));
        let found = candidates.find_map(|(reference, descriptor)| {
            Some((reference, descriptor.operations.iter().find(|declared| declared.name == operation)?))
        });
        let Some((reference, declared)) = found else {
            let note = match operation {
                "approve" | "reject" | "submit" | "settle" => " That decision is a person's: ask one.",
                "start" | "resume" | "cancel" | "dump" => " Running takes the right `run`, or `romdb mcp --allow-run`.",
                _ => "",
            };
            let names = operation_names(&interfaces);
            return Err(format!(
                "{} offers you no operation `{operation:.80}`, only [{names}].{note}",
                Json::from(path)
            ));
        };

        let mut result = to_json(self.call(&path, reference, operation, convert(declared, arguments)?)?);
        let case = result.get(UNION_CASE_FIELD).and_then(Json::as_str).map(str::to_owned);
        match (case.as_deref(), result.get_mut(UNION_VALUE_FIELD).map(Json::take)) {
            (Some("ok"), Some(Json::String(text))) => Ok(bounded(text)),
            (Some("ok"), Some(value)) => Ok(bounded(value.to_string())),
            (Some("error"), Some(problem)) => Err(bounded(problem.to_string())),
            _ => Err("the result is not one of romdb's".into()),
        }
    }
}

/// A path as a model may write it: with a slash too many or too few, or as a ROM's id.
fn canonical(path: &str) -> String {
    match path.parse::<RomId>() {
        Ok(id) if path.contains("://") => path_of(&id),
        _ => format!("/{}", path.trim().trim_matches('/')),
    }
}

fn operation_names(interfaces: &[(InterfaceReference, InterfaceDescriptor)]) -> String {
    let operations = interfaces.iter().flat_map(|(_, descriptor)| &descriptor.operations);
    operations.map(|operation| operation.name.as_str()).collect::<Vec<_>>().join(", ")
}

/// Fits a model's arguments to the parameters: `null` is absence, and a document may be given in place of its text.
fn convert(operation: &OperationDeclaration, given: Map<String, Json>) -> Result<BTreeMap<String, Value>, Failure> {
    let wrong = |what: String| {
        let parameters =
            operation.parameters.iter().map(|it| format!("{}{}", it.name, if it.required { "" } else { "?" }));
        format!("{what}; the operation is {}({})", operation.name, parameters.collect::<Vec<_>>().join(", "))
    };
    let mut arguments = BTreeMap::new();
    for (name, json) in given.into_iter().filter(|(_, json)| !json.is_null()) {
        let parameter = operation.parameters.iter().find(|parameter| parameter.name == name);
        let value = match (&parameter.ok_or_else(|| wrong(format!("unknown argument `{name:.80}`")))?.r#type, json) {
            (TypeExpr::String, json @ (Json::Object(_) | Json::Array(_))) => Value::String(format!("{json:#}")),
            (TypeExpr::String, json) if !json.is_string() => return Err(wrong(format!("`{name}` must be a string"))),
            (TypeExpr::Integer, json) if !json.is_u64() => {
                return Err(wrong(format!("`{name}` must be a whole number")));
            }
            (TypeExpr::Boolean, json) if !json.is_boolean() => {
                return Err(wrong(format!("`{name}` must be a boolean")));
            }
            (TypeExpr::List { .. }, json) if !json.is_array() => return Err(wrong(format!("`{name}` must be a list"))),
            (_, json) => from_json(json),
        };
        arguments.insert(name, value);
    }
    if let Some(missing) = operation.parameters.iter().find(|it| it.required && !arguments.contains_key(&it.name)) {
        return Err(wrong(format!("the argument `{}` is missing", missing.name)));
    }
    if operation.name == "read" {
        arguments.entry("length".into()).or_insert(Value::Integer(READ_BYTES));
    }
    Ok(arguments)
}

fn bounded(mut text: String) -> String {
    let length = text.len();
    if length > RESULT_BYTES {
        text.truncate(text.floor_char_boundary(RESULT_BYTES));
        text += &format!("\n[cut off: the result has {length} bytes; ask for less, with `limit` or `length`]");
    }
    text
}
