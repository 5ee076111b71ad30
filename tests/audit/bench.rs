//! `bench`: what it measures and what it leaves out. No test looks at how fast anything is.

use std::time::Duration;

use romdb::BenchOptions;
use serde_json::json;

use crate::common::Scratch;
use crate::forger::Tables;
use crate::site::*;

#[test]
fn bench_loads_each_content_once_skips_erased_and_huge_roms_and_writes_nothing() {
    let site = Site::new();
    let root = site.open(Who::Root);
    root.save_material(&id("material://t/copy"), POLICY_TEXT).unwrap();
    root.save_material(&id("material://t/huge"), vec![7; (16 << 20) + 1]).unwrap();
    drop(root);
    let (before, report) = (site.bytes(), site.json(&["bench"]));
    assert!(site.bytes() == before);

    let counts = ["roms", "loads", "skipped_large", "skipped_erased"].map(|name| report[name].as_u64().unwrap());
    assert_eq!(counts, [7, 4, 1, 1]);
    let loaded = [PLAN, POLICY, NOTES, CHAT].map(|name| site.reader().info(id(name)).unwrap().size());
    assert_eq!(report["load_bytes"], loaded.iter().sum::<u64>());
    assert_eq!(report["verify_bytes"], site.verified().bytes());
    let number = |name: &str| report[name].as_f64().unwrap();
    assert!(number("verify_bytes_per_second") > 0.0 && number("loads_per_second") > 0.0);
    assert!(["p50", "p90", "p99", "max"].map(|name| number(&format!("load_{name}_microseconds"))).is_sorted());
}

#[test]
fn the_sample_is_bounded_by_count_and_by_time() {
    let site = Site::new();
    assert_eq!(site.json(&["bench", "--loads", "2"])["loads"], 2);
    assert_eq!(site.reader().bench(&BenchOptions::new().load_time(Duration::ZERO)).unwrap().loads, 1);
}

#[test]
fn an_empty_archive_has_rates_of_zero_and_no_latency() {
    let scratch = Scratch::new();
    scratch.ok(&["init"]);
    let report = scratch.json(&["bench"]);
    let fields = ["verify_bytes_per_second", "loads_per_second", "load_p50_microseconds"].map(|name| &report[name]);
    assert_eq!(fields, [&json!(0.0), &json!(0.0), &json!(null)]);
    assert!(scratch.ok(&["bench"]).contains("no ROM to load"));
}

#[test]
fn an_archive_that_does_not_verify_is_not_measured() {
    let site = Site::new();
    Tables::edit(&site.db(), |tables| tables.overwrite(OBSERVED, &OBSERVED.to_uppercase()));
    assert_eq!(site.ok(&["get", POLICY]), POLICY_TEXT);
    let done = site.run_json(&["bench"]).exits(4);
    assert_eq!((done.text().as_str(), &done.error()["kind"]), ("", &json!("corrupt")));
    assert_eq!(crate::lookups::robbed().error(&["bench"], 4)["kind"], "untrusted");
}
