//! Drivers that are told to stop, killed or timed out in the middle of a call.

use std::io::{BufRead, BufReader};
use std::process::Child;

use rustix::process::Signal;
use serde_json::json;

use super::shop::*;
use crate::common::Done;
use crate::support::*;

fn mail_shop(mail: &str) -> Shop {
    let shop = Shop::new(&[("Draft", ""), ("Mail", mail), ("File", "")]);
    shop.save("p", [call("Draft"), call("Mail"), call("File")]);
    shop
}

fn kill(driver: Child) {
    signal(&driver, Signal::KILL);
    assert_eq!(Done::wait(driver).code, None);
}

/// Leaves three runs in doubt through `lose`, and settles each in another way.
fn settles_in_each_way(lose: impl Fn(&Shop, &[&str])) {
    for (settlement, code, output, calls) in [
        (&["--retry"][..], 0, json!({"Draft": "done", "Mail": "done", "File": "done"}), "Draft Mail Mail File"),
        (&["--result", r#"{"Mail": "seen"}"#], 0, json!({"Mail": "seen", "File": "done"}), "Draft Mail File"),
        (&["--fail", "BOUNCED"], 1, json!(null), "Draft Mail"),
    ] {
        let shop = mail_shop("");
        lose(&shop, &["run", "dsl://t/p", "--run-id", "r"]);
        shop.release("Mail");
        let id = shop.calls()[1].1.clone();
        assert_eq!(shop.listed("r")["call_in_doubt"], json!({"capability": "Mail", "id": id}));
        let all = shop.run(&["resume", "--all"]).exits(3);
        assert!(all.text().contains("in doubt r") && all.stderr.contains("1 run in doubt: r;"), "{}", all.stderr);
        // A crash is recorded by the first `resume`; a settlement must work without that too.
        if code == 1 {
            assert_eq!(shop.exits(3, &["resume", "r"])["status"], "in_doubt");
        }
        assert_eq!(shop.called(), "Draft Mail");

        let run = shop.exits(code, &[&["resume", "r"], settlement].concat());
        assert_eq!((&run["output"], &run["error_code"]), (&output, &json!((code == 1).then_some("BOUNCED"))));
        assert_says(&shop.error(&["resume", "r", "--retry"], 5), "no call in doubt");
        assert_eq!(shop.called(), calls);
        assert!(shop.calls().iter().all(|call| (call.0 == "Mail") == (call.1 == id)));
        shop.verify();
    }
}

#[test]
fn sigterm_or_ctrl_c_finishes_the_call_and_resume_all_carries_on() {
    let shop = mail_shop("");
    for stop in [Signal::TERM, Signal::INT] {
        let driver = shop.held_in("Mail", &["run", "dsl://t/p"]);
        signal(&driver, stop);
        shop.release("Mail");
        assert_eq!(Done::wait(driver).exits(3).json()["status"], "interrupted");
    }
    assert_eq!(shop.called(), "Draft Mail Draft Mail");
    let outputs: Vec<_> = shop.lines(&["resume", "--all"]).into_iter().map(|mut run| run["output"].take()).collect();
    assert_eq!(outputs, vec![json!({"Draft": "done", "Mail": "done", "File": "done"}); 2]);
    assert_eq!((shop.lines(&["resume", "--all"]).len(), &*shop.called()), (0, "Draft Mail Draft Mail File File"));
    shop.verify();
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_up_pauses_a_run_unless_it_is_under_nohup() {
    // With a handler installed here, child processes get the signal's default action, even if the tests run under
    // `nohup`.
    signal_hook::flag::register_conditional_default(Signal::HUP.as_raw(), std::sync::Arc::new(true.into())).unwrap();
    for (wrapper, code, status) in [("env", 3, "interrupted"), ("nohup", 0, "succeeded")] {
        let shop = mail_shop("");
        shop.write("hold-Mail", "");
        let driver = shop.under(&[wrapper], &["--json", "run", "dsl://t/p"]).spawn().unwrap();
        eventually(|| shop.called() == "Draft Mail");
        // A terminal that closes may send more than one.
        (0..2).for_each(|_| signal(&driver, Signal::HUP));
        shop.release("Mail");
        assert_eq!(Done::wait(driver).exits(code).json()["status"], status);
    }
}

#[test]
fn ctrl_c_says_what_it_waits_for_and_a_second_one_stops_at_once() {
    let shop = mail_shop("");
    let mut driver = shop.held_in("Mail", &["run", "dsl://t/p", "--run-id", "r"]);
    signal(&driver, Signal::INT);
    let said = BufReader::new(driver.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(said.contains("Ctrl-C again stops at once"), "{said}");
    signal(&driver, Signal::INT);
    assert_eq!((Done::wait(driver).code, shop.listed("r")["status"].take()), (None, json!("in_doubt")));
}

#[test]
fn sigkill_during_a_once_call_leaves_the_run_in_doubt_until_it_is_settled() {
    settles_in_each_way(|shop, start| kill(shop.held_in("Mail", start)));
}

#[test]
fn a_timeout_during_a_once_call_leaves_the_run_in_doubt_until_it_is_settled() {
    settles_in_each_way(|shop, start| {
        shop.configure(&[("Draft", ""), ("Mail", "timeout = '2s'"), ("File", "")]);
        assert_says(&Done::wait(shop.held_in("Mail", start)).exits(3).json(), "timed out after 2s");
        shop.configure(&[("Draft", ""), ("Mail", ""), ("File", "")]);
    });
}

#[test]
fn an_idempotent_call_is_retried_by_a_plain_resume_under_the_same_id() {
    let shop = mail_shop("effect = 'idempotent'");
    kill(shop.held_in("Mail", &["run", "dsl://t/p", "--run-id", "r"]));
    shop.release("Mail");
    assert_eq!(shop.listed("r")["status"], "interrupted");
    assert_eq!(shop.json(&["resume", "r"])["status"], "succeeded");
    assert_eq!((&*shop.called(), &shop.calls()[1]), ("Draft Mail Mail File", &shop.calls()[2]));
    shop.verify();
}

#[cfg(target_os = "linux")]
#[test]
fn a_capability_dies_with_its_driver_whatever_signals_it_handles() {
    let shop = mail_shop("");
    shop.write("act.sh", [&b"trap '' TERM HUP INT"[..], &shop.read("act.sh")].concat());
    kill(shop.held_in("Mail", &["run", "dsl://t/p", "--run-id", "r"]));
    // The hold file stays, so a script that had survived would still be running and make this command busy.
    assert_eq!(shop.exits(1, &["resume", "r", "--fail", "LOST"])["error_code"], "LOST");
}

#[test]
fn a_process_that_outlives_a_killed_driver_blocks_the_run_until_it_ends() {
    let shop = mail_shop("");
    shop.write("act.sh", [&b"("[..], &shop.read("act.sh"), b") | cat"].concat());
    kill(shop.held_in("Mail", &["run", "dsl://t/p", "--run-id", "r"]));
    assert_says(&shop.exits(3, &["resume", "r"]), "which went on as process group");
    for _ in 0..2 {
        let error = shop.error(&["resume", "r", "--retry"], 7);
        assert_eq!(error["code"], "CAPABILITY_STILL_RUNNING");
        assert_says(&error, "outlived its driver and still runs, as process group");
    }
    assert_eq!(shop.called(), "Draft Mail");
    shop.release("Mail");
    eventually(|| shop.run(&["resume", "r", "--retry"]).code == Some(0));
    assert_eq!(shop.called(), "Draft Mail Mail File");
}

#[test]
fn the_printed_settlement_names_its_call_and_cannot_settle_the_next() {
    let shop = Shop::new(&[("Ship", "timeout = '300ms'")]);
    shop.save("p", [call("Ship"), call("Ship")]);
    shop.write("hold-Ship", "");
    let done = shop.run(&["run", "dsl://t/p", "--run-id", "r"]).exits(3);
    let id = shop.listed("r")["call_in_doubt"]["id"].as_str().unwrap().to_owned();
    assert!((done.text() + &done.stderr).contains(&format!("resume r --call {id} --retry")), "{}", done.stderr);

    let settle = ["resume", "r", "--call", &id, "--result", "{}"];
    assert_ne!(shop.exits(3, &settle)["call_in_doubt"]["id"], id);
    assert_says(&shop.error(&settle, 5), "not for the call that run r has in doubt");
    shop.run(&["resume", "r", "--call", &id]).exits(2);
}
