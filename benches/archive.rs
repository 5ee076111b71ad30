//! Criterion benchmarks of saving, loading, verifying and running, with `sha2` beside them as the yardstick.

mod corpus;

use std::hint::black_box;

use corpus::Object;
use criterion::{BatchSize, Criterion, Throughput};
use romdb::{Archive, Call, History, HistoryOptions, Host, Key, VerifyOptions};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// An archive on the disk that holds the build, since the system's temporary folder may be in memory.
fn empty() -> (Archive, TempDir) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    (Archive::create(folder.path().join("bench.romdb"), Key::from_seed(&[1; 32])).unwrap(), folder)
}

fn ingest(archive: &Archive, objects: &[Object]) {
    for objects in objects.chunks(5000) {
        let mut batch = archive.batch();
        for object in objects {
            batch.add_material(&object.id, &object.bytes[..]).unwrap();
        }
        batch.commit().unwrap();
    }
}

fn bytes(objects: &[Object]) -> Throughput {
    Throughput::BytesDecimal(objects.iter().map(|object| object.bytes.len() as u64).sum())
}

fn save(criterion: &mut Criterion) {
    let (mut group, objects) = (criterion.benchmark_group("save"), corpus::mixed(1, 5000));
    group.throughput(bytes(&objects)).bench_function("batch", |bencher| {
        bencher.iter_batched_ref(empty, |(archive, _)| ingest(archive, &objects), BatchSize::PerIteration);
    });
    let objects = corpus::small(2, 100);
    group.throughput(Throughput::Elements(100)).bench_function("singly", |bencher| {
        let singly = |(archive, _): &mut (Archive, TempDir)| objects.chunks(1).for_each(|one| ingest(archive, one));
        bencher.iter_batched_ref(empty, singly, BatchSize::PerIteration);
    });
    let conversations = corpus::conversations(3, 500);
    group.throughput(Throughput::Elements(500)).bench_function("histories", |bencher| {
        let histories = |(archive, _): &mut (Archive, TempDir)| {
            let mut batch = archive.batch();
            for (id, turns) in &conversations {
                batch.add_history(History::from_turns(id, turns, &HistoryOptions::new()).unwrap()).unwrap();
            }
            batch.commit().unwrap()
        };
        bencher.iter_batched_ref(empty, histories, BatchSize::PerIteration);
    });
}

fn load_and_verify(criterion: &mut Criterion) {
    let (objects, (archive, _folder)) = (corpus::mixed(4, 84_000), empty());
    ingest(&archive, &objects);

    let mut group = criterion.benchmark_group("verify 1 GB");
    group.throughput(bytes(&objects)).bench_function("sha2 in memory", |bencher| {
        bencher.iter(|| objects.iter().for_each(|object| _ = black_box(Sha256::digest(&object.bytes))));
    });
    for (name, threads) in [("one thread", 1), ("all cores", 0)] {
        let options = VerifyOptions::new().threads(threads);
        group.bench_function(name, |bencher| bencher.iter(|| assert!(archive.verify_with(&options).unwrap().is_ok())));
    }
    group.finish();

    let (mut group, mut random) = (criterion.benchmark_group("load"), fastrand::Rng::with_seed(5));
    let mut any = || &objects[random.usize(..objects.len())].id;
    group.throughput(Throughput::Elements(1));
    group.bench_function("hash-checked", |bencher| bencher.iter(|| archive.read(any()).unwrap()));
    group.bench_function("signature-checked", |bencher| bencher.iter(|| archive.load(any()).unwrap()));
}

fn execute(criterion: &mut Criterion) {
    let (archive, _folder) = empty();
    let host = Host::new(&archive).capability("Echo", |call: &Call| Ok(call.input().clone()));
    let mut group = criterion.benchmark_group("execute");
    for (node, name, iterations) in
        [(corpus::STEP, "steps", 1000), (corpus::STEP, "steps", 100_000), (corpus::CALL, "calls", 100)]
    {
        let id = format!("dsl://bench/{iterations}-{name}").parse().unwrap();
        host.save_plan(&id, corpus::looping_plan(iterations, node)).unwrap();
        group.throughput(Throughput::Elements(iterations)).bench_function(id.name(), |bencher| {
            bencher.iter(|| assert!(host.run(&id).start().unwrap().output().is_some()));
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    save(&mut criterion);
    load_and_verify(&mut criterion);
    execute(&mut criterion);
    criterion.final_summary();
}
