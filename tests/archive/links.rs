//! From a plan to its runs.

use romdb::{ErrorKind, Host, RomId, RunId};

use crate::{fixture, material};

#[test]
fn a_plans_runs_are_listed_in_pages_without_its_callers_or_its_twins() {
    let f = fixture();
    let host = Host::new(&f.archive);
    let [plan, twin, caller] =
        ["plan", "twin", "caller"].map(|name| format!("dsl://t/{name}").parse::<RomId>().unwrap());
    let empty = r#"{"type": "Pipeline", "steps": []}"#;
    host.save_plan(&plan, empty).unwrap();
    host.save_plan(&twin, empty).unwrap();
    host.save_plan(&caller, r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "dsl://t/plan"}]}"#)
        .unwrap();

    let start = |plan: &RomId| host.run(plan).start().unwrap().id().clone();
    let mut runs = vec![start(&plan)];
    // More than one transaction follows.
    for _ in 0..130 {
        start(&twin);
    }
    let called = start(&caller);
    runs.extend([start(&plan), start(&plan)]);

    assert_eq!(f.archive.runs_of(&plan, None, 10).unwrap(), runs);
    assert_eq!(f.archive.runs_of(&plan, None, 2).unwrap(), runs[..2]);
    assert_eq!(f.archive.runs_of(&plan, Some(&runs[1]), 10).unwrap(), runs[2..]);
    assert_eq!(f.archive.runs_of(&caller, None, 10).unwrap(), [called]);

    let absent: RunId = "absent".parse().unwrap();
    assert_eq!(f.archive.runs_of(&plan, Some(&absent), 10).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(f.archive.runs_of(&material("a"), None, 10).unwrap_err().kind(), ErrorKind::Invalid);
}
