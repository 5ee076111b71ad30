//! The tree, and reading, listing, searching and saving ROMs.

use romdb::Digest;
use serde_json::{Value, json};

use crate::support::{RECORDS, World, assert_says, column, id, plan, text};

fn children(observation: &Value) -> Vec<&str> {
    observation["children"].as_array().unwrap().iter().map(|child| text(&child["object"]["name"])).collect()
}

fn save_all(world: &World, names: impl IntoIterator<Item = String>) {
    let mut batch = world.archive.batch();
    for name in names {
        batch.add_material(&id(&name), name).unwrap();
    }
    batch.commit().unwrap();
}

#[test]
fn up_to_64_namespaces_are_children_and_any_number_page() {
    let world = World::new();
    let server = world.serve("");
    let user = server.user("admin");
    assert_eq!(children(&user.observe("/", 1).1), ["rom", "runs", "ledger", "streams"]);
    assert_eq!(children(&user.observe("/rom", 1).1), ["dsl", "dump", "history", "material"]);

    let last_name = char::MAX.to_string().repeat(60);
    let odd = ["a/x", &format!("a/{last_name}"), "a-b/x", "a0/x", "会話 #1/x"].map(|name| format!("material://{name}"));
    save_all(&world, odd.into_iter().chain((0..60).map(|number| format!("material://n{number}/x"))));
    let (_, kind) = user.observe("/rom/material", u32::MAX);
    assert_eq!((children(&kind).len(), &children(&kind)[..3]), (64, &["a-b", "a", "a0"][..]));
    assert_eq!(kind["children"][1]["children"], json!([]));

    world.material("material://one-more/x", "x");
    assert!(children(&user.observe("/rom/material", 1).1).is_empty());
    assert_eq!(user.all("/rom/material", "kind.namespaces", json!({"limit": 7})).len(), 65);
    assert_eq!(user.observe("/rom/material/会話 #1/x", 0).0, 200);
}

#[test]
fn a_rom_is_one_object_under_its_name_and_its_digest_and_under_no_other_spelling() {
    let world = World::new();
    let digest = world.plan("dsl://team/plan", &[]);
    let server = world.serve("");
    let user = server.user("admin");
    for path in ["/rom/dsl/team/plan".into(), format!("/rom/{digest}")] {
        assert_eq!(user.observe(&path, 0).1["object"]["ref"], "dsl://team/plan");
    }
    for path in
        ["/rom/dsl/team/plan.json", "/rom/dsl/team/ plan", "/rom/dsl/team/plan/x", "/rom/dsl/tea", "/rom/sha256:0"]
    {
        assert_eq!(user.observe(path, 0).0, 404, "{path}");
    }
}

/// The server's fields without `entry`, and the library's without `path`. Each of the two locates the ROM in its own way.
fn comparable(mut served: Value, mut library: Value) -> (Value, Value) {
    assert!(served.as_object_mut().unwrap().remove("entry").is_some());
    assert!(library.as_object_mut().unwrap().remove("path").is_some());
    (served, library)
}

#[test]
fn a_roms_summary_and_a_saves_receipt_agree_with_the_librarys_json_field_by_field() {
    let world = World::new();
    world.plan("dsl://team/plan", &[]);
    world.material("material://team/gone", "gone");
    world.archive.erase([id("material://team/gone")], &romdb::EraseOptions::new("asked to")).unwrap();
    let server = world.serve("");
    let user = server.user("admin");
    user.ok("/rom/history", "histories.save", json!({"id": "history://team/chat", "content": RECORDS}));

    let summaries = user.all("/rom", "collection.list", json!({}));
    assert_eq!(summaries.len(), 3);
    for summary in summaries {
        assert_eq!(user.ok(text(&summary["entry"]), "rom.info", json!({})), summary);
        let info = world.archive.info(id(text(&summary["id"]))).unwrap();
        let (served, library) = comparable(summary, json!(info));
        assert_eq!(served, library);
    }

    let receipt = user.ok("/rom/dsl", "plans.propose", json!({"id": "dsl://team/plan", "plan": plan(&[])}));
    let (served, library) =
        comparable(receipt, json!(world.host.save_plan(&id("dsl://team/plan"), plan(&[])).unwrap()));
    assert_eq!(served, library);
}

#[test]
fn pages_of_a_listing_give_each_rom_once() {
    let world = World::new();
    let names: Vec<_> = (10..35).map(|number| format!("material://docs/{number}")).collect();
    save_all(&world, names.iter().cloned().chain(["material://docs2/x".into()]));
    world.plan("dsl://docs/a", &[]);
    let server = world.serve("");
    let user = server.user("admin");

    for limit in [1, 5, 25, 1000] {
        assert_eq!(column(&user.all("/rom/material/docs", "collection.list", json!({"limit": limit})), "id"), names);
    }
    assert_eq!(user.ok("/rom/material/docs", "collection.list", json!({"limit": 25})).get("next"), None);
    assert_eq!(user.all("/rom/material", "collection.list", json!({"prefix": "docs/2"})).len(), 10);
    assert_eq!(user.all("/rom", "collection.list", json!({"limit": 4})).len(), 27);
    assert!(user.all("/rom/dsl/docs", "collection.list", json!({"prefix": "a.js"})).is_empty());
    assert_says(&user.problem("/rom", "collection.list", json!({"limit": 1001})), "from 1 to 1000");
    assert_says(&user.problem("/rom", "collection.list", json!({"after": "~gone"})), "expired");
}

#[test]
fn a_search_goes_on_inside_the_rom_where_its_page_ended() {
    let world = World::new();
    world.material("material://docs/a", "Refund one\nnothing\nrefund two\nrefund three");
    world.material("material://docs/b", "nothing");
    world.material("material://docs/c", format!("{0}refund{0}", "é".repeat(5000)));
    let server = world.serve("");
    let user = server.user("admin");

    for limit in 1..=5 {
        let search = json!({"pattern": "^refund|érefund", "ignore_case": true, "limit": limit});
        let hits = user.all("/rom/material", "collection.search", search);
        assert_eq!(hits.iter().map(|hit| hit["line"].as_u64().unwrap()).collect::<Vec<_>>(), [1, 3, 4, 1]);
        assert_eq!(hits[3]["entry"], "/rom/material/docs/c");
        assert!(text(&hits[3]["text"]).len() <= 600 && text(&hits[3]["text"]).contains("refund"));
    }
    assert_says(&user.problem("/rom", "collection.search", json!({"pattern": "("})), "unclosed group");
}

#[test]
fn content_comes_exactly_and_only_with_the_expected_hash() {
    let world = World::new();
    let (content, path) = ("\u{feff}会話 café\r\n", "/rom/material/docs/text");
    let digest = world.material("material://docs/text", content);
    world.material("material://docs/binary", [0xff, 0, 1]);
    let server = world.serve("");
    let user = server.user("admin");

    assert_eq!(user.ok(path, "rom.read", json!({"expect": digest.to_hex().to_uppercase()}))["text"], content);
    assert_eq!(user.problem(path, "rom.read", json!({"expect": Digest::of("other")}))["code"], "HASH_MISMATCH");
    assert_eq!(user.ok("/rom/material/docs/binary", "rom.read", json!({}))["bytes"], "/wAB");
    let (mut joined, mut offset) = (String::new(), Some(json!(0)));
    while let Some(start) = offset {
        let part = user.ok(path, "rom.read", json!({"offset": start, "length": 4}));
        (joined, offset) = (joined + text(&part["text"]), part.get("next_offset").cloned());
    }
    assert_eq!(joined, content);
    assert_says(&user.problem(path, "rom.read", json!({"offset": 99})), "past the end");
}

#[test]
fn a_plan_is_checked_strictly_and_stored_as_it_was_sent() {
    let world = World::new();
    let server = world.serve("");
    let user = server.user("admin");
    let propose = |plan: &str| json!({"id": "dsl://team/plan", "plan": plan});

    let misspelt =
        "{\"type\": \"Pipeline\",\n \"steps\": [{\"type\": \"CallCapability\", \"name\": \"Send\", \"arg\": {}}]}";
    let problem = user.problem("/rom/dsl", "plans.propose", propose(misspelt));
    assert_eq!((&problem["kind"], &problem["line"]), (&json!("invalid"), &json!(2)));
    assert_says(&problem, "`args`");
    assert_eq!(user.problem("/rom/dsl", "plans.validate", json!({"plan": misspelt})), problem);
    let example = user.ok("/rom/dsl", "plans.guide", json!({}))["example"].take();
    assert_eq!(user.ok("/rom/dsl", "plans.validate", json!({"plan": example}))["most_gates"], 1);
    assert_eq!(world.archive.list("").count(), 0);

    let exact = misspelt.replace("\"arg\": {}", "\"args\": {\"z\": 1.50, \"a\": 12345678901234567890}");
    assert_eq!(user.ok("/rom/dsl", "plans.propose", propose(&exact))["digest"], json!(Digest::of(&exact)));
    assert_eq!(user.ok("/rom/dsl", "plans.propose", propose(&exact))["created"], false);
    assert_eq!(user.problem("/rom/dsl", "plans.propose", propose(&plan(&[])))["kind"], "conflict");
    assert_says(&user.problem("/rom/dsl", "plans.propose", json!({"id": "dump://a/b", "plan": exact})), "dsl://");
}

#[test]
fn a_saved_history_reads_back_as_its_records() {
    let world = World::new();
    let server = world.serve("");
    let user = server.user("admin");
    let saved = user.ok("/rom/history", "histories.save", json!({"id": "history://team/chat", "content": RECORDS}));
    let entry = text(&saved["entry"]);
    assert_eq!(column(&user.all(entry, "history.records", json!({"limit": 1})), "content"), ["Hello", "Hi"]);
    assert_eq!(user.ok(entry, "rom.info", json!({}))["saved_by"], "admin");

    let markdown = user.ok(entry, "rom.read", json!({"expect": saved["rom_hash"]}));
    let altered = json!({"id": "history://team/chat", "content": text(&markdown["text"]).replace("Hello", "Goodbye")});
    assert_eq!(user.problem("/rom/history", "histories.save", altered)["kind"], "corrupt");
}

#[test]
fn any_part_of_a_rom_that_is_too_large_to_load_is_read() {
    let (world, size) = (World::new(), romdb::limits::ROM_BYTES + 5);
    let source = std::io::Read::chain(std::io::Read::take(std::io::repeat(b'x'), size as u64 - 5), "é end".as_bytes());
    world.archive.compressing(true).save_from(&id("material://team/large"), source).unwrap();
    let server = world.serve("");
    let read = |offset, length| {
        server.user("admin").ok("/rom/material/team/large", "rom.read", json!({"offset": offset, "length": length}))
    };
    let part = read(size - 7, 3);
    assert_eq!((text(&part["text"]), &part["next_offset"], &part["size"]), ("xx", &json!(size - 5), &json!(size + 1)));
    let rest = read(size - 5, 100);
    assert_eq!((text(&rest["text"]), &rest["next_offset"]), ("é end", &Value::Null));
}
