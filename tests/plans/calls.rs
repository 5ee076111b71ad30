//! Saving and loading plans that call other plans.

use romdb::{Catalog, EraseOptions, ErrorKind, Key, OpenOptions, Plan, Role, limits};

use crate::{EMPTY, GATE, STEP, archive, call, catalog, id, pipeline, repeat, until};

#[test]
fn a_callee_may_be_staged_earlier_in_the_batch_but_not_later() {
    let ((_folder, archive), caller) = (archive(), pipeline(&[&call("dsl://t/inner")]));
    let mut batch = archive.batch();
    let error = batch.add_plan(&id("outer"), &caller, &catalog()).unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::Invalid, "DSL_COMPILE_ERROR"));
    batch.add_plan(&id("inner"), EMPTY, &catalog()).unwrap();
    batch.add_plan(&id("outer"), &caller, &catalog()).unwrap();
    assert_eq!(batch.commit().unwrap().len(), 2);
    assert_eq!(archive.load_plan(id("outer")).unwrap().callees(), [&id("inner")]);
}

#[test]
fn a_name_keeps_its_first_plan() {
    let (_folder, archive) = archive();
    assert!(archive.save_plan(&id("p"), EMPTY, &catalog()).unwrap().created());
    assert!(!archive.save_plan(&id("p"), EMPTY, &catalog()).unwrap().created());
    let error = archive.save_plan(&id("p"), pipeline(&[STEP]), &catalog()).unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::Conflict, "DSL_ROM_ERROR"));
    assert_eq!(archive.load_plan(id("p")).unwrap().text(), EMPTY);
}

#[test]
fn a_compiled_plan_is_refused_once_it_is_erased() {
    let (_folder, archive) = archive();
    archive.save_plan(&id("p"), EMPTY, &catalog()).unwrap();
    archive.load_plan(id("p")).unwrap();
    archive.erase([id("p")], &EraseOptions::new("withdrawn")).unwrap();
    assert_eq!(archive.load_plan(id("p")).unwrap_err().kind(), ErrorKind::Erased);
    let caller = archive.save_plan(&id("caller"), pipeline(&[&call("dsl://t/p")]), &catalog());
    assert_eq!(caller.unwrap_err().kind(), ErrorKind::Erased);
}

#[test]
fn a_compiled_plan_is_refused_once_its_signer_is_distrusted() {
    let ((_folder, archive), key) = (archive(), Key::from_seed(&[8; 32]));
    archive.add_key("bot", key.public_key(), &[Role::Write]).unwrap();
    let bot = OpenOptions::new().trust(archive.verifier_key().clone()).open(archive.path(), key).unwrap();
    bot.save_plan(&id("p"), EMPTY, &catalog()).unwrap();
    archive.load_plan(id("p")).unwrap();
    archive.revoke_key_since("bot", archive.info(id("p")).unwrap().index()).unwrap();
    assert_eq!(archive.load_plan(id("p")).unwrap_err().kind(), ErrorKind::Untrusted);
}

#[test]
fn a_call_spells_the_saved_id_exactly() {
    let (_folder, archive) = archive();
    archive.save_plan(&id("p"), EMPTY, &catalog()).unwrap();
    for name in ["dsl://t/p/", "dsl://t/ p", " dsl://t/p", "dsl://t/./p", "DSL://t/p", "rom/dsl/t/p.json"] {
        let error = archive.save_plan(&id("caller"), pipeline(&[&call(name)]), &catalog()).unwrap_err();
        assert_eq!(error.code(), "DSL_COMPILE_ERROR", "{name}");
    }
}

#[test]
fn only_a_dsl_id_holds_a_plan() {
    let ((_folder, archive), material) = (archive(), "material://t/p".parse().unwrap());
    assert_eq!(archive.save_plan(&material, EMPTY, &catalog()).unwrap_err().kind(), ErrorKind::Invalid);
    archive.save_material(&material, EMPTY).unwrap();
    let digest = archive.save_plan(&id("p"), EMPTY, &catalog()).unwrap().digest();
    assert_eq!(archive.load_plan(digest).unwrap().text(), EMPTY);
    assert_eq!(archive.load_plan(&material).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_callee_needs_its_capabilities_too() {
    let (_folder, archive) = archive();
    archive.save_plan(&id("inner"), pipeline(&[&call("Echo")]), &catalog()).unwrap();
    let error = archive.save_plan(&id("outer"), pipeline(&[&call("dsl://t/inner")]), &Catalog::new()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "unknown capability `Echo` at line 1, column 61 ($.steps[0].name) in the called plan dsl://t/inner"
    );
}

#[test]
fn the_deepest_diamond_of_the_deepest_plans_links_on_a_small_stack_and_one_more_is_refused() {
    let check = || {
        let (_folder, archive) = archive();
        let level = |number: usize| {
            let callee = call(&format!("dsl://t/{}", number - 1));
            (0..30).fold(pipeline(&[&callee, &callee]), |inner, _| pipeline(&[&inner]))
        };
        let mut batch = archive.batch();
        batch.add_plan(&id("1"), pipeline(&[STEP, STEP]), &catalog()).unwrap();
        for number in 2..=limits::CALL_DEPTH {
            batch.add_plan(&id(&number.to_string()), level(number), &catalog()).unwrap();
        }
        batch.commit().unwrap();
        let report = archive.check_plan(&archive.load_plan(id("64")).unwrap(), &catalog()).unwrap();
        assert_eq!((report.called_plans().len(), report.most_steps()), (63, u64::MAX));

        // The second plan meets each callee first near the top, where it is within the limit.
        let ascending: Vec<_> = (1..=64).map(|number| call(&format!("dsl://t/{number}"))).collect();
        for plan in [level(65), pipeline(&[&ascending.join(",")])] {
            assert_eq!(archive.save_plan(&id("65"), plan, &catalog()).unwrap_err().kind(), ErrorKind::Limit);
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn most_steps_equals_the_log_of_each_conformance_run_that_goes_all_the_way() {
    let mut compared = 0;
    for line in include_str!("../data/conformance/runs.jsonl").split_terminator('\n') {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let [rom] = &case["roms"].as_array().unwrap()[..] else { continue };
        let most = Plan::parse(rom["text"].as_str().unwrap()).unwrap().check(&catalog()).unwrap().most_steps();
        if case["expect"]["status"] == "succeeded"
            && case["expect"]["entries"].is_array()
            && !line.contains("timeout_reached")
        {
            assert_eq!(most, case["expect"]["replay_log_count"], "{}", case["name"]);
            compared += 1;
        }
    }
    assert!(compared > 30, "{compared}");
}

#[test]
fn most_steps_counts_called_plans_and_what_resuming_logs() {
    let (_folder, archive) = archive();
    archive.save_plan(&id("ask"), pipeline(&[&repeat(2, &[GATE])]), &catalog()).unwrap();
    let plan = Plan::parse(pipeline(&[&call("dsl://t/ask"), &until("1", 3, &[STEP])])).unwrap();
    let report = archive.check_plan(&plan, &catalog()).unwrap();
    // For each of its two gates, the called plan logs a suspension, a resumption and two loop transitions. The caller
    // logs a failed call and a resumption for each gate, and then the call that succeeds.
    assert_eq!((report.most_steps(), report.most_gates()), (2 * 4 + 2 * 2 + 1 + 3 * 2 + 1, 2));
}

#[test]
fn a_report_serializes_with_its_counts() {
    let (_folder, archive) = archive();
    archive.save_plan(&id("ask"), pipeline(&[GATE, &call("Echo")]), &catalog()).unwrap();
    let report = archive.check_plan(&Plan::parse(pipeline(&[&call("dsl://t/ask")])).unwrap(), &catalog()).unwrap();
    let expected = r#"{"capabilities":["Echo"],"called_plans":["dsl://t/ask"],"most_steps":6,"most_gates":1}"#;
    assert_eq!(serde_json::to_string(&report).unwrap(), expected);
}
