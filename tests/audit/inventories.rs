//! `ls --format`, and the filters of `ls` and `runs`.

use romdb::{Digest, Timestamp};

use crate::lookups::robbed;
use crate::site::*;

const PREFIX: &str = "material://docs/2026/";

/// Saves each path under [`PREFIX`], with the path itself as its content.
fn save(site: &Site, paths: &[&str]) {
    let mut batch = site.open(Who::Root).acting_as("=alice").batch();
    for path in paths {
        batch.add_material(&id(&format!("{PREFIX}{path}")), *path).unwrap();
    }
    batch.commit().unwrap();
}

fn names(site: &Site, args: &[&str], field: &str) -> Vec<String> {
    site.lines(args).iter().map(|row| row[field].as_str().unwrap().to_owned()).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn sha256sum_accepts_the_inventory_in_the_folder_and_notices_a_change() {
    let site = Site::new();
    let paths = ["-", " lead", "*star", "#hash", "a/b.txt", "a/back\\slash", "é 日本/x "];
    save(&site, &paths);
    for path in paths {
        site.write(&format!("docs/{path}"), path);
    }
    site.write("SUMS", site.ok(&["ls", PREFIX, "--format", "sha256sum"]));
    let check = || {
        let mut command = std::process::Command::new("sha256sum");
        command.args(["--check", "--strict", "../SUMS"]).env("LC_ALL", "C").current_dir(site.path("docs"));
        command.stdin(std::process::Stdio::null()).output().unwrap()
    };
    let checked = check();
    assert!(checked.status.success(), "{checked:?}");
    assert_eq!(String::from_utf8_lossy(&checked.stdout).matches(": OK").count(), paths.len());
    assert_eq!(site.lines(&["has", "SUMS"]).len(), paths.len());
    site.write("docs/-", "changed");
    assert!(!check().status.success());
}

#[test]
fn an_inventory_has_the_paths_of_an_export_unless_the_prefix_ends_in_a_slash() {
    let site = Site::new();
    let hex = Digest::of(PLAN_JSON).to_hex();
    assert_eq!(site.ok(&["ls", "dsl://t", "--format", "sha256sum"]), format!("{hex}  rom/dsl/t/refund.json\n"));
    for prefix in ["dsl://t/", "rom/dsl/t/"] {
        assert_eq!(site.ok(&["ls", prefix, "--format", "sha256sum"]), format!("{hex}  refund.json\n"));
    }
    site.run_json(&["ls", "--format", "csv"]).exits(5);
}

#[test]
fn erased_and_untrusted_roms_are_comments_that_are_reported() {
    let inventory = |site: &Site, prefix| site.run(&["ls", prefix, "--format", "sha256sum"]);
    let erased = inventory(&Site::new(), "material://t/").exits(0);
    assert!(erased.text().starts_with(&format!("# erased: {}  gone\n", Digest::of("gone for good").to_hex())));
    assert!(erased.stderr.contains("1 erased ROM"), "{}", erased.stderr);

    let site = robbed();
    let text = inventory(&site, "material://t/").exits(4).text();
    let comments =
        Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("# untrusted: ")).map(|it| &it[66..]));
    assert_eq!(comments, ["forged", "stolen-notes"]);

    std::fs::remove_file(site.key_path()).unwrap();
    assert_eq!(inventory(&site, POLICY).exits(4).text(), "");
    assert_eq!(site.run(&["ls", "material://t/", "--format", "sha256sum", "--unpinned"]).exits(4).text(), text);
}

#[test]
fn csv_keeps_every_name_and_begins_no_formula() {
    let site = Site::new();
    let paths = [" =1", "'quoted", "+1", "-1", "=cmd|' /c calc'!A1", "@SUM(1)", "a,\"b\"", "a;=1", "plain"];
    save(&site, &paths);
    let text = site.ok(&["ls", PREFIX, "--format", "csv"]);
    assert!(text.starts_with("path,digest,size,saved_at,saved_by,signed_by,erased,trusted,id\r\n"));
    let rows = Vec::from_iter(csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap));
    let shown = ["' =1", "''quoted", "'+1", "'-1", "'=cmd|' /c calc'!A1", "'@SUM(1)", "a,\"b\"", "a;'=1", "plain"];
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row[0])), shown);
    assert_eq!([4, 5, 6, 7].map(|column| &rows[0][column]), ["'=alice", "root", "false", "true"]);
    let digests = names(&site, &["has", site.write("inventory.csv", &text)], "digest");
    assert_eq!(digests, paths.map(|path| Digest::of(path).to_string()));
}

#[test]
fn by_matches_the_key_or_the_subject() {
    let site = Site::new();
    let for_alice = site.open(Who::Writer).acting_as("alice");
    for_alice.save_material(&id("material://t/hers"), "hers").unwrap();
    start(&for_alice, "hers", POLICY).unwrap();
    assert_eq!(names(&site, &["ls", "--by", "retired"], "id"), [NOTES]);
    assert_eq!(names(&site, &["ls", "--by", "alice"], "signed_by"), ["build-bot"]);
    assert_eq!(names(&site, &["ls", "material://", "--by", "build-bot"], "id"), ["material://t/hers", POLICY]);
    assert_eq!(names(&site, &["runs", "--by", "alice"], "run"), ["hers"]);
    assert_eq!(names(&site, &["runs", "--by", "build-bot", "--status", "suspended"], "run"), ["hers", "waiting"]);
    assert_eq!(names(&site, &["runs", "--by", "reviewer"], "run"), [""; 0]);
}

#[test]
fn both_ends_of_a_span_are_included_and_a_date_is_a_whole_day() {
    let site = Site::new();
    let saved_at = site.reader().info(id(POLICY)).unwrap().saved_at();
    let started_at = site.reader().run(&run_id("done")).unwrap().started_at();
    for (command, field, name, time) in [("ls", "id", POLICY, saved_at), ("runs", "run", "done", started_at)] {
        let is_listed = |args: &[&str]| names(&site, &[&[command], args].concat(), field).contains(&name.to_owned());
        let [before, exact, after] =
            [-1, 0, 1].map(|ticks| Timestamp::from_unix_ticks(time.unix_ticks() + ticks).unwrap().to_string());
        assert!(is_listed(&["--since", &exact, "--until", &exact]));
        assert!(is_listed(&["--since", &exact[..10], "--until", &exact[..10]]));
        assert!(!is_listed(&["--since", &after]) && !is_listed(&["--until", &before]));
    }
}

#[test]
fn a_time_that_could_be_misread_is_refused() {
    let site = Site::new();
    for time in
        ["2026", "20260101", "1780565400", "2026-03", "01/02/2026", "2026-02-30", "2026-03-01T09:00[Asia/Tokyo]", ""]
    {
        let error = site.error(&["ls", "--since", time], 5);
        assert!(error["message"].as_str().unwrap().starts_with("--since: "), "{error}");
    }
    site.error(&["runs", "--until", "2026"], 5);
    site.error(&["runs", "--since", "2026-03-02", "--until", "2026-03-01"], 5);
}
