//! Runs in a backup, and finding the unfinished ones among many.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use romdb::{Archive, Call, Capability, Effect, Host, Key, Run, Settlement, StatusKind};

use crate::support::{call, plan, step, suspend};

fn root() -> Key {
    Key::from_seed(&[1; 32])
}

#[test]
fn a_run_that_was_unfinished_in_a_backup_stops_before_each_once_call() {
    let (folder, payments) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let host = |archive: &Archive| {
        let payments = payments.clone();
        let pay =
            move |call: &Call| Ok(call.input().with("paid", payments.fetch_add(1, Ordering::Relaxed).to_string()));
        let look = Capability::new(|call: &Call| Ok(call.input().clone())).effect(Effect::Idempotent);
        Host::new(archive).capability("Pay", pay).register("Look", look)
    };
    let (original, backup) =
        (Archive::create(folder.path().join("a.romdb"), root()).unwrap(), folder.path().join("b.romdb"));
    let steps = plan([suspend(), call("Look"), call("Pay"), call("Pay")]).to_string();
    let paying = host(&original).save_plan(&"dsl://t/paying".parse().unwrap(), steps).unwrap();
    let approved = |archive: &Archive| {
        let run = host(archive).run(paying.id()).start().unwrap();
        let _ = archive.approve(run.gate().unwrap(), "fine").unwrap();
        run.id().clone()
    };
    let run = approved(&original);
    let _ = original.backup(&backup).unwrap();
    assert_eq!(host(&original).resume(&run).unwrap().status().kind(), StatusKind::Succeeded);

    // Compacting must not make the copy forget what it is.
    let copy = Archive::open(&backup, root()).unwrap();
    copy.compact().unwrap();
    let mut stopped = host(&copy).resume(&run).unwrap();
    for made in [2, 3] {
        assert_eq!((stopped.status().kind(), payments.load(Ordering::Relaxed)), (StatusKind::InDoubt, made));
        assert!(serde_json::to_string(&stopped).unwrap().contains("is a copy"));
        stopped = host(&copy).settle(&run, &stopped.call_in_doubt().unwrap().id, Settlement::Retry).unwrap();
    }
    assert_eq!(stopped.status().kind(), StatusKind::Succeeded);
    assert_eq!(host(&copy).resume(&approved(&copy)).unwrap().status().kind(), StatusKind::Succeeded);
    assert!(copy.verify_with(&romdb::VerifyOptions::new().deep(true)).unwrap().is_ok());
}

#[test]
fn a_listing_by_status_never_reads_the_runs_that_ended_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.romdb");
    let archive = Archive::create(&path, root()).unwrap();
    let host = Host::new(&archive);
    for (name, steps) in [("done", step("only")), ("waiting", suspend())] {
        let saved = host.save_plan(&format!("dsl://t/{name}").parse().unwrap(), plan([steps]).to_string()).unwrap();
        for number in 0..3 {
            let _ = host.run(saved.id()).id(format!("{name}-{number}").parse().unwrap()).start().unwrap();
        }
    }
    archive.compact().unwrap();
    let _ = archive.cancel(&"waiting-1".parse().unwrap(), "withdrawn").unwrap();
    drop((host, archive));
    // With their leaves damaged, any look at the runs that succeeded is an error.
    let mut bytes = std::fs::read(&path).unwrap();
    for at in memchr::memmem::find_iter(&bytes.clone(), r#""status":"succeeded""#) {
        bytes[at] ^= 1;
    }
    std::fs::write(&path, bytes).unwrap();

    let archive = Archive::open(&path, root()).unwrap();
    let listed = |statuses: &[StatusKind]| {
        let runs = statuses.iter().fold(archive.runs(), |runs, status| runs.with_status(*status));
        runs.map(|run| run.as_ref().map(Run::id).map(ToString::to_string).unwrap_or_default()).collect::<Vec<_>>()
    };
    assert_eq!(listed(&[StatusKind::Suspended]), ["waiting-0", "waiting-2"]);
    assert_eq!(listed(&[StatusKind::Cancelled, StatusKind::Suspended]), ["waiting-0", "waiting-1", "waiting-2"]);
    assert_eq!(listed(&[StatusKind::Succeeded]), [""; 3]);
    assert_eq!(Host::new(&archive).resume_all().count(), 0);
}
