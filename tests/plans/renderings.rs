//! Trees, flowcharts, normalised text and the schema.

use romdb::Plan;
use serde_json::{Value, json};

use crate::{GATE, STEP, call, pipeline, repeat};

fn example() -> Plan {
    Plan::parse(pipeline(&[STEP, &repeat(2, &[&call("Observe"), GATE]), &call("dsl://t/finish_up")])).unwrap()
}

#[test]
fn a_tree_has_a_line_for_each_node() {
    let expected = "\
pipeline
├─ step s
├─ loop 2 times
│  ├─ call Observe
│  └─ suspend for ok?
└─ call dsl://t/finish_up
";
    assert_eq!(example().tree(), expected);
}

#[test]
fn a_flowchart_shows_loops_and_gates_as_edges() {
    let expected = r#"flowchart TD
    n1(["start"])
    n2("step s")
    n1 --> n2
    n3{{"loop 2 times"}}
    n2 --> n3
    n4["call Observe"]
    n3 -->|each| n4
    n5[/"suspend for ok#63;"/]
    n4 --> n5
    n5 -->|approved| n3
    n6[["call dsl#58;//t/finish_up"]]
    n3 -->|done| n6
    n7(["end"])
    n6 --> n7
"#;
    assert_eq!(example().mermaid(), expected);
}

#[test]
fn a_name_cannot_add_a_node_or_markup() {
    let plan = Plan::parse(pipeline(&[&call("a\"]\n└─ x\u{1b}<b>`$$ _i_ #35;%%")])).unwrap();
    assert_eq!(plan.tree(), "pipeline\n└─ call a\"]\\n└─ x\\u{1b}<b>`$$ _i_ #35;%%\n");
    let label = "call a#34;#93;#92;n#9492;#9472; x#92;u#123;1b#125;#60;b#62;#96;#36;#36; #95;i_ #35;35#59;#37;#37;";
    assert_eq!(plan.mermaid().lines().nth(2).unwrap(), format!("    n2[\"{label}\"]"));
}

#[test]
fn normalising_changes_type_names_and_nothing_else() {
    let text = |[root, call, suspend]: [&str; 3]| {
        format!(
            r#"{{"steps": [ {{"type":"{call}","name":"CapabilityCall","args":{{"type":"CapabilityCall","n":[1.0, 2]}}}},
                {{"reason":"r", "type" : "{suspend}"}}], "type":"{root}"}}"#
        )
    };
    let plan = Plan::parse(text([r"\u0050ipeline", "CapabilityCall", "SuspendForApproval"])).unwrap();
    assert_eq!(plan.normalized(), text(["Pipeline", "CallCapability", "Suspend"]));
}

#[test]
fn the_schema_and_the_parser_agree_on_types_and_fields() {
    let schema: Value = serde_json::from_str(Plan::SCHEMA).unwrap();
    let samples = json!({
        "steps": [], "body": [], "name": "n", "reason": "r", "args": {}, "maxIterations": 1, "timeout": 1,
    });
    let choices = schema["$defs"]["nodes"]["items"]["anyOf"].as_array().unwrap();
    assert_eq!(choices.len(), 6);
    for choice in choices {
        let name = choice["$ref"].as_str().unwrap().strip_prefix("#/$defs/").unwrap();
        let definition = &schema["$defs"][name];
        let mut node = definition["properties"].as_object().unwrap().clone();
        node.iter_mut().for_each(|(field, value)| *value = samples.get(field).cloned().unwrap_or(name.into()));
        assert_eq!(Plan::parse(pipeline(&[&json!(node).to_string()])).unwrap().warnings(), [], "{name}");
        for field in node.keys() {
            let mut without = node.clone();
            without.remove(field);
            let required = definition["required"].as_array().unwrap().contains(&json!(field));
            assert_eq!(Plan::parse(pipeline(&[&json!(without).to_string()])).is_err(), required, "{name}.{field}");
        }
    }
}
