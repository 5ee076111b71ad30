//! What a refusal says, and where it points.

use romdb::Plan;

use crate::catalog;

/// Each paragraph is the steps of a plan, then the error, then its help if it has one.
const SNAPSHOTS: &str = r#"
{"type": "Step", "name": "é"},
the plan is not valid JSON: expected value at line 3, column 1 ($.steps[1])
remove the comma before this bracket

{"type": "Step", "name": "計画"} // first
the plan is not valid JSON: expected `,` or `]` at line 2, column 32 ($.steps[0])
JSON has no comments

{"type": “Step”}
the plan is not valid JSON: expected value at line 2, column 10 ($.steps[0].type)
JSON strings need straight double quotes

"Step"
a node must be an object with a `type`, not the string "Step" at line 2, column 1 ($.steps[0])

{"Type": "Step"}
a node needs a `type` at line 2, column 1 ($.steps[0])
rename `Type` to `type`

{"type": "Call"}
unknown node type `Call` at line 2, column 10 ($.steps[0].type)
did you mean `CallCapability`?

{"type": "While"}
unknown node type `While` at line 2, column 10 ($.steps[0].type)
the types are Pipeline, Step, CallCapability, Loop, LoopUntil, Suspend

{"type": "Loop", "body": [7], "max_iterations": 2}
a Loop needs `maxIterations` at line 2, column 1 ($.steps[0])
rename `max_iterations` to `maxIterations`

{"type": "Loop", "maxIterations": 1, "body": [{"type": "Step", "name": "a"}, {"type": "Suspend", "reason": " "}]}
`reason` is blank at line 2, column 108 ($.steps[0].body[1].reason)

{"type": "LoopUntil", "timeout": "10s", "maxIterations": "3", "body": []}
the timeout "10s" is malformed or out of range at line 2, column 34 ($.steps[0].timeout)
write seconds as a number, such as 90, or [DAYS.]HH:MM:SS as a string, such as "00:01:30"

{"type": "CallCapability", "name": "Echo", "args": {"a b": 1, "a b": 2}}
the key `a b` is repeated at line 2, column 63 ($.steps[0].args["a b"])
keep one: JSON readers disagree on which counts

{"type": "CallCapability", "name": "Echo"}, {"type": "CallCapability", "name": "Obsreve"}
unknown capability `Obsreve` at line 2, column 80 ($.steps[1].name)
did you mean `Observe`?

{"type": "CallCapability", "name": "dsl://agent/plan1/"}
`dsl://agent/plan1/` is not a plan's id at line 2, column 36 ($.steps[0].name)
a call spells the id exactly as it is saved: dsl://agent/plan1

{"type": "CallCapability", "name": "dsl://agent/plan1"}
the called plan dsl://agent/plan1 is not saved at line 2, column 36 ($.steps[0].name)
save it before its callers
"#;

#[test]
fn a_refusal_gives_its_cause_place_and_remedy_with_either_line_end() {
    for snapshot in SNAPSHOTS.trim().split("\n\n") {
        let (steps, expected) = snapshot.split_once('\n').unwrap();
        for end in ["\n", "\r\n"] {
            let text = format!(r#"{{"type": "Pipeline", "steps": [{end}{steps}{end}]}}"#);
            let error = Plan::parse(text).and_then(|plan| plan.check(&catalog())).unwrap_err();
            assert_eq!(format!("{error}\n{}", error.help().unwrap_or_default()).trim_end(), expected);
        }
    }
}

#[test]
fn a_file_in_another_encoding_or_cut_short_is_refused_by_its_cause() {
    let bare_utf16: Vec<u8> = crate::EMPTY.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&[u8], _); 4] = [
        (b"{\"type\":\"Pipeline\",\"steps\":[],\"x\":\"caf\xe9\"}", "not valid UTF-8"),
        (&bare_utf16, "UTF-16"),
        (b"```json\n{}\n```", "code fence"),
        (b"{\"type\":\"Pipeline\",\"steps\":[\n", "ends too soon"),
    ];
    for (bytes, cause) in cases {
        let error = Plan::parse(bytes).unwrap_err();
        assert!(format!("{error} {}", error.help().unwrap()).contains(cause), "{error}");
    }
}
