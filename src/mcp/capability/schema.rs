//! What a tool's schemas say about its arguments and its result.

use jsonschema::Validator;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::json::{self, Members};

/// A tool's input schema and output schema.
pub(super) struct Schemas {
    /// The tool's entry in the server's list.
    entry: Box<RawValue>,
    input: Json,
    output: Option<(Json, Validator)>,
}

impl Schemas {
    /// Reads the schemas in a tool's entry. The error says why a schema cannot be used.
    pub(super) fn of(entry: Box<RawValue>) -> Result<Self, String> {
        let unusable = |key: &str, why: String| format!("its {key} cannot be used: {why:.400}");
        let members = Members::of(&entry);
        let [input, output] = ["inputSchema", "outputSchema"].map(|key| {
            let schema = members.as_ref().and_then(|members| members.get(key));
            let schema = schema.map(|schema| serde_json::from_str::<Json>(schema.get())).transpose();
            schema.map_err(|error| unusable(key, error.to_string()))
        });
        let compile = |schema: Json| {
            // Older drafts of JSON Schema would check `format`, but servers do not keep to it. For example, a Python
            // time with no zone is not a valid `date-time`.
            let validator = jsonschema::options().offline().should_validate_formats(false).build(&schema);
            validator.map(|validator| (schema, validator)).map_err(|error| unusable("outputSchema", error.to_string()))
        };
        Ok(Self { input: input?.unwrap_or_default(), output: output?.map(compile).transpose()?, entry })
    }

    pub(super) fn come_from(&self, entry: &RawValue) -> bool {
        self.entry.get() == entry.get()
    }

    pub(super) fn requires(&self, argument: &str) -> bool {
        parts(&self.input, &self.input, &["allOf"])
            .iter()
            .flat_map(|part| list(part, "required"))
            .any(|it| it == argument)
    }

    /// The types that an argument may have, sorted. The list is empty if the schema says nothing about the argument's
    /// type.
    pub(super) fn types_of(&self, argument: &str) -> Vec<&str> {
        let (root, mut types) = (&self.input, Vec::new());
        for declared in parts(root, root, COMBINERS).iter().filter_map(|part| part["properties"].get(argument)) {
            for part in parts(declared, root, COMBINERS) {
                types.extend(list(part, "type").chain([&part["type"]]).filter_map(Json::as_str));
                for value in list(part, "enum").chain(part.get("const")) {
                    types.push(json::type_of(&value.to_string()));
                }
            }
        }
        types.sort_unstable();
        types.dedup();
        types
    }

    /// The names of the members that a structured result may have.
    pub(super) fn result_keys(&self) -> impl Iterator<Item = &String> {
        let parts = self.output.iter().flat_map(|(root, _)| parts(root, root, COMBINERS));
        parts.filter_map(|part| part["properties"].as_object()).flat_map(|properties| properties.keys())
    }

    /// Checks a structured result against the output schema. A tool that has such a schema must give a structured
    /// result.
    pub(super) fn check_result(&self, structured: Option<&RawValue>) -> Result<(), String> {
        let Some((_, validator)) = &self.output else { return Ok(()) };
        let structured = structured.ok_or("it has no structuredContent, which the tool's outputSchema promises")?;
        let structured: Json = serde_json::from_str(structured.get())
            .map_err(|error| format!("it cannot be checked against the tool's outputSchema ({error})"))?;
        validator.validate(&structured).map_err(|error| {
            let (place, fault) = (error.instance_path().to_string(), error.masked().to_string());
            format!("it breaks the tool's outputSchema at `structuredContent{place:.200}` ({fault:.400})")
        })
    }
}

const COMBINERS: &[&str] = &["anyOf", "oneOf", "allOf"];

/// `schema`, and every other schema that describes the same value. Those are found by following the keywords in
/// `combiners`, and references into `root`.
fn parts<'a>(schema: &'a Json, root: &'a Json, combiners: &[&str]) -> Vec<&'a Json> {
    /// Bounds the work on a schema whose references form a cycle.
    const MOST_PARTS: usize = 256;

    let (mut parts, mut position) = (vec![schema], 0);
    while let Some(&part) = parts.get(position) {
        let referred = part["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        let combined = combiners.iter().flat_map(|keyword| list(part, keyword));
        parts.extend(referred.into_iter().chain(combined).take(MOST_PARTS - parts.len()));
        position += 1;
    }
    parts
}

fn list<'a>(schema: &'a Json, keyword: &str) -> std::slice::Iter<'a, Json> {
    schema[keyword].as_array().map_or(&[][..], Vec::as_slice).iter()
}
