//! Runs, which only the process that began them may drive.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use romdb::{Archive, Call, CallError, Capability, Effect, ErrorKind, Host, RunDriver, Status, Value};

use crate::support::*;

/// A host whose capability `Work` is pure, so that no commit comes before its call.
pub fn host(archive: &Archive, work: impl Fn(&Call) -> Result<Value, CallError> + Send + Sync + 'static) -> Host {
    Host::new(archive).register("Work", Capability::new(work).effect(Effect::Pure))
}

pub fn begin(host: &Host) -> RunDriver {
    begin_calling(host, &["Work", "Work"])
}

fn begin_calling(host: &Host, names: &[&str]) -> RunDriver {
    let steps = Vec::from_iter(names.iter().map(|name| serde_json::json!({"type": "CallCapability", "name": name})));
    let plan = serde_json::json!({"type": "Pipeline", "steps": steps}).to_string();
    host.run(host.save_plan(&"dsl://t/plan".parse().unwrap(), plan).unwrap().id()).begin().unwrap()
}

/// A capability that forks in its first call, and returns in both processes. In the parent, it waits for the child.
fn forking(calls: Arc<AtomicU32>) -> impl Fn(&Call) -> Result<Value, CallError> {
    move |call| {
        if calls.fetch_add(1, Ordering::Relaxed) == 0
            && let Some(child) = fork()
        {
            assert_succeeds(child);
        }
        Ok(call.input().clone())
    }
}

/// Drives a run that has a [`forking`] capability. The child must get an error, and make no further call.
fn drive_through_fork(driver: RunDriver, calls: &AtomicU32) {
    let parent = std::process::id();
    let outcome = driver.drive();
    if std::process::id() != parent {
        end_child(|| {
            assert_refused(outcome);
            assert_eq!(calls.load(Ordering::Relaxed), 1);
        });
    }
    let run = outcome.unwrap();
    assert!(matches!(run.status(), Status::Succeeded), "{run:?}");
}

#[test]
fn an_inherited_driver_calls_nothing_and_leaves_the_run_to_the_parent() {
    let (site, calls) = (Site::new(), Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    let host = host(&site.open(), move |call| {
        counted.fetch_add(1, Ordering::Relaxed);
        Ok(call.input().clone())
    });
    let mut driver = Some(begin(&host));
    let (run, before) = (driver.as_ref().unwrap().id().clone(), site.bytes());
    in_child(|| {
        assert_refused(driver.take().unwrap().drive());
        assert_refused(host.resume(&run));
        assert_refused(host.archive().cancel(&run, "no"));
        assert_refused(host.archive().runs().next().unwrap());
        assert_eq!(calls.load(Ordering::Relaxed), 0);
    });
    assert!(site.bytes() == before);
    assert_eq!(host.claim(&run).unwrap_err().kind(), ErrorKind::Busy);
    assert!(driver.unwrap().drive().unwrap().output().is_some());
}

#[test]
fn a_capability_that_forks_goes_on_only_in_the_parent() {
    let (site, calls) = (Site::new(), Arc::new(AtomicU32::new(0)));
    let archive = site.open();
    drive_through_fork(begin(&host(&archive, forking(calls.clone()))), &calls);
    assert!(archive.verify_with(&romdb::VerifyOptions::new().deep(true)).unwrap().is_ok());
}

#[cfg(feature = "mcp")]
#[test]
fn a_child_leaves_the_mcp_server_of_its_parents_run_alone() {
    let (site, calls) = (Site::new(), Arc::new(AtomicU32::new(0)));
    std::fs::write(site.path("server.sh"), include_str!("../mcp/server.sh")).unwrap();
    std::fs::write(site.path("habits"), "").unwrap();
    let toml = "[capability.Tool]\nmcp = { command = ['sh', 'server.sh'], tool = 't' }\n";
    std::fs::write(site.path("romdb.toml"), toml).unwrap();
    let config = romdb::Config::load(site.path("romdb.toml")).unwrap();
    let host = host(&site.open(), forking(calls.clone())).config(&config);
    drive_through_fork(begin_calling(&host, &["Tool", "Work", "Tool"]), &calls);
    let heard = std::fs::read_to_string(site.path("heard")).unwrap();
    assert_eq!((heard.matches("\"initialize\"").count(), heard.matches("tools/call").count()), (1, 2), "{heard}");
}
