//! Unknown fields, and strictness.

use romdb::{ErrorKind, Plan};

use crate::{archive, call, catalog, id, pipeline};

const SLOPPY: &str = r#"{"type": "Pipeline", "steps": [
  {"type": "CallCapability", "name": "Echo", "arg": {"a": 1}},
  {"計 画": 1, "Name": "b", "type": "Step", "name": "a"}
], "comment": ""}"#;

#[test]
fn an_unknown_field_is_named_with_its_place_and_the_nearest_known_one() {
    let warnings: Vec<_> = Plan::parse(SLOPPY).unwrap().warnings().iter().map(ToString::to_string).collect();
    let expected = [
        "line 2, column 46 ($.steps[0].arg): a CallCapability has no field `arg`; did you mean `args`?",
        "line 3, column 4 ($.steps[1][\"計 画\"]): a Step has no field `計 画`; its fields are `type`, `name`",
        "line 3, column 14 ($.steps[1].Name): a Step has no field `Name`; did you mean `name`?",
        "line 4, column 4 ($.comment): a Pipeline has no field `comment`; its fields are `type`, `steps`",
    ];
    assert_eq!(warnings, expected);
}

#[test]
fn strictness_refuses_the_plan_being_saved_but_not_a_caller_of_one_saved_before() {
    let ((_folder, archive), strict) = (archive(), catalog().strict(true));
    let error = archive.save_plan(&id("sloppy"), SLOPPY, &strict).unwrap_err();
    assert_eq!((error.code(), error.location().unwrap().line), ("INVALID_DSL", 2));
    assert_eq!(archive.info(id("sloppy")).unwrap_err().kind(), ErrorKind::NotFound);

    archive.save_plan(&id("sloppy"), SLOPPY, &catalog()).unwrap();
    archive.save_plan(&id("caller"), pipeline(&[&call("dsl://t/sloppy")]), &strict).unwrap();
}

#[test]
fn warnings_past_a_hundred_are_counted() {
    let fields: String = (0..50_000).map(|number| format!(",\"x{number}\":0")).collect();
    let plan = Plan::parse(format!(r#"{{"type":"Pipeline","steps":[]{fields}}}"#)).unwrap();
    assert_eq!(plan.warnings().len(), 101);
    assert_eq!(plan.warnings()[100].message(), "49900 more warnings are not shown");
}
