//! What `tree`, `inspect` and `invoke` do, and the text that they give a model.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use wip_client::ObservationState;
use wip_protocol::{InterfaceDescriptor, InterfaceReference, Object};

use super::arguments::Arguments;
use super::session::{PreparedCall, Session, ToolError};
use crate::base::id::RomId;
use crate::base::stream_id::StreamId;
use crate::worldspace::{APPROVAL, Members, path_of, path_of_stream};

/// How many of the objects that earlier calls reached `tree` shows below the tree.
const KNOWN_SHOWN: usize = 50;

impl Session {
    pub(super) fn tree(&mut self, path: &str, depth: u32) -> Result<String, ToolError> {
        let path = canonical(path);
        self.observe(&path, depth)?;
        let (mut lines, mut shown, mut stack) = (Vec::new(), BTreeSet::new(), vec![(path.clone(), 0)]);
        while let Some((path, level)) = stack.pop() {
            let Some(object) = self.client.object(&self.id, &path).and_then(|known| known.object) else { continue };
            lines.push("  ".repeat(level as usize) + &self.line(&path, &object)?);
            let children = self.client.tree(&self.id, &path).filter(|_| level < depth).map(|tree| &tree.children);
            if let Some(children) = children {
                stack.extend(children.iter().rev().map(|child| (child.clone(), level + 1)));
            }
            shown.insert(path);
        }

        // ROMs, runs and streams are not children in the tree. Those that earlier calls reached are listed after it.
        let below = format!("{}/", path.trim_end_matches('/'));
        let known = self.client.known_space(&self.id).unwrap_or_default().into_iter().filter(|known| {
            let is_entry = known.object.as_ref().is_some_and(|object| object.r#ref.is_some());
            is_entry
                && known.state == ObservationState::Fresh
                && known.path.starts_with(&below)
                && !shown.contains(&known.path)
        });
        for (number, known) in known.take(KNOWN_SHOWN).enumerate() {
            if number == 0 {
                lines.push("\nAlso known, from earlier calls:".into());
            }
            if let Some(object) = &known.object {
                lines.push(self.line(&known.path, object)?);
            }
        }
        Ok(lines.join("\n"))
    }

    /// One object's line in the tree. Its path and description may hold text that someone else chose, so both are
    /// quoted.
    fn line(&mut self, path: &str, object: &Object) -> Result<String, ToolError> {
        let description = Json::from(object.description.as_deref().unwrap_or_default());
        Ok(format!("{} {description} [{}]", Json::from(path), operation_names(&self.interfaces(object)?)))
    }

    /// The object's interfaces, without the one that decides gates.
    fn interfaces(&mut self, object: &Object) -> Result<Vec<(InterfaceReference, InterfaceDescriptor)>, ToolError> {
        let offered = object.interfaces.iter().filter(|interface| interface.name != APPROVAL);
        offered.map(|interface| Ok((interface.clone(), self.descriptor(interface)?))).collect()
    }

    pub(super) fn inspect(&mut self, path: &str) -> Result<String, ToolError> {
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

    /// Finds the operation that `invoke` asks for, and encodes the call.
    pub(super) fn prepare(
        &mut self,
        path: &str,
        interface: Option<&str>,
        operation: &str,
        arguments: &Members<'_>,
    ) -> Result<PreparedCall, ToolError> {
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
                "approve" | "reject" | "submit" | "settle" => " That decision is a person's: ask one.".to_owned(),
                "start" | "resume" | "cancel" | "dump" => format!(" {}", self.run_help),
                "append" => " Appending is on /streams, and takes the right `append`.".to_owned(),
                "label" => " Labelling a ROM, a run or a stream takes the right `label`.".to_owned(),
                "erase" => " Erasing is on /, and takes the right `erase`.".to_owned(),
                _ => String::new(),
            };
            let names = operation_names(&interfaces);
            return Err(format!(
                "{} offers you no operation `{operation:.80}`, only [{names}].{note}",
                Json::from(path)
            ));
        };
        self.prepare_call(&path, &object, reference, operation, &Arguments::fit(declared, arguments)?)
    }
}

/// The canonical form of a path. A model may write a slash too many or too few, or give a ROM's or a stream's id
/// instead.
fn canonical(path: &str) -> String {
    let below_streams = path.trim_start_matches('/').strip_prefix("streams/");
    let stream = below_streams.map_or_else(|| path.to_owned(), |rest| format!("{}{rest}", StreamId::PREFIX));
    if let Ok(stream) = stream.parse::<StreamId>() {
        return path_of_stream(&stream);
    }
    match path.trim_start_matches('/').parse::<RomId>() {
        // A nested name may end in a space, which must not be trimmed.
        Ok(id) if path.contains("://") || id.name().contains('/') => path_of(&id),
        _ => format!("/{}", path.trim().trim_matches('/')),
    }
}

fn operation_names(interfaces: &[(InterfaceReference, InterfaceDescriptor)]) -> String {
    let operations = interfaces.iter().flat_map(|(_, descriptor)| &descriptor.operations);
    operations.map(|operation| operation.name.as_str()).collect::<Vec<_>>().join(", ")
}
