//! When the server has a bug or has lost its archive, a client is told so, and nothing of the cause.

use romdb::{Archive, Clock, Error, ErrorKind, Host, Key, PublicKey, Signer, Timestamp};
use serde_json::json;

use crate::support::{World, id, plan};

const BUG: &str = "the server has a bug; its log has the cause";

/// Fails as the library does when it has caught a panic.
struct BuggySigner(PublicKey);

impl Signer for BuggySigner {
    fn public_key(&self) -> PublicKey {
        self.0
    }

    fn sign(&self, _: &[u8]) -> romdb::Result<[u8; 64]> {
        Err(Error::new(ErrorKind::Internal, "panicked on a secret").with_help("a secret"))
    }
}

/// Panics on the thread that drives a run.
struct BuggyClock;

impl Clock for BuggyClock {
    fn read(&self, _: u64) -> Timestamp {
        assert_ne!(std::thread::current().name(), Some("romdb-run"), "a secret");
        Timestamp::UNIX_EPOCH
    }
}

#[test]
fn an_internal_error_keeps_its_kind_and_loses_its_text() {
    let mut world = World::new();
    let (path, key) = (world.archive.path().with_file_name("other.romdb"), Key::generate().unwrap());
    let signer = BuggySigner(key.public_key());
    drop(Archive::create(&path, key).unwrap());
    world.host = Host::new(&Archive::open(&path, signer).unwrap());
    let server = world.serve("");
    let proposal = json!({"id": "dsl://team/plan", "plan": plan(&[])});
    let problem = server.user("admin").problem("/rom/dsl", "plans.propose", proposal);
    assert_eq!(problem, json!({"kind": "internal", "code": "INTERNAL_ERROR", "message": BUG}));
}

#[test]
fn a_panic_in_an_operation_gets_500_and_the_server_goes_on() {
    struct Panics;

    impl Clock for Panics {
        fn read(&self, _: u64) -> Timestamp {
            panic!("a secret")
        }
    }

    let mut world = World::new();
    world.host = world.host.clock(Panics);
    world.plan("dsl://team/empty", &[]);
    let server = world.serve("");
    let (status, body) = server.user("admin").call("/rom/dsl/team/empty", "launch.start", json!({}));
    assert_eq!((status, &body["error"]), (500, &json!({"code": "operation_outcome_unknown", "message": BUG})));
    assert_eq!(server.user("admin").observe("/", 0).0, 200);
}

#[test]
fn a_panic_while_a_run_is_driven_is_reported_and_frees_its_seat() {
    let mut world = World::new();
    world.host = world.host.clock(BuggyClock);
    let body = [json!({"type": "Step", "name": "wait"})];
    let timed = json!({"type": "LoopUntil", "timeout": "00:01:00", "maxIterations": 2, "body": body});
    world.host.save_plan(&id("dsl://team/timed"), json!({"type": "Pipeline", "steps": [timed]}).to_string()).unwrap();
    let server = world.serve("[server]\nmax_runs = 1");
    for _ in 0..2 {
        let problem = server.user("admin").problem("/rom/dsl/team/timed", "launch.start", json!({"wait_ms": 10_000}));
        assert_eq!(problem, json!({"kind": "internal", "code": "INTERNAL_ERROR", "message": BUG}));
    }
}

#[cfg(unix)]
#[test]
fn an_archive_that_was_moved_away_is_the_servers_failure_and_its_path_is_not_told() {
    let world = World::new();
    world.material("material://team/notes", "notes");
    let server = world.serve("");
    let user = server.user("admin");
    std::fs::rename(world.archive.path(), world.archive.path().with_file_name("moved")).unwrap();
    let message = "the server could not use its archive; its log has the cause";
    let problem = user.problem("/ledger", "ledger.checkpoint", json!({}));
    assert_eq!(problem, json!({"kind": "io", "code": "IO_ERROR", "message": message}));
    assert_eq!(user.observe("/rom/material/team/notes", 0).0, 500);
}
