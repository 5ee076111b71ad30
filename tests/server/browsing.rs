//! Looking through ROMs and streams by folder, label, time and text.

use romdb::{EraseOptions, Timestamp};
use serde_json::{Value, json};

use crate::support::{User, World, assert_says, id, stream, subject, text};

fn member() -> String {
    subject("member", &["read"], &["team"])
}

/// The ids and folders of all pages. They must be the same whatever the size of a page.
#[track_caller]
fn browse(user: &User, mut arguments: Value) -> Vec<String> {
    let [few, many] = [3, 1000].map(|limit| {
        arguments["limit"] = json!(limit);
        let name = |item: &Value| {
            let names = [&item["folder"], &item["rom"]["id"], &item["stream"]["stream"]];
            names.into_iter().find_map(Value::as_str).unwrap().to_owned()
        };
        Vec::from_iter(user.all("/", "browsing.browse", arguments.clone()).iter().map(name))
    });
    assert_eq!(few, many);
    many
}

/// A time that is later than all that has been written, and earlier than all that will be.
pub fn moment() -> Timestamp {
    let tick = |after: Timestamp| std::iter::repeat_with(Timestamp::now).find(|now| *now > after).unwrap();
    let moment = tick(Timestamp::now());
    tick(moment);
    moment
}

fn save_all(archive: &romdb::Archive, names: &[String]) {
    let mut batch = archive.batch();
    for name in names {
        batch.add_material(&id(name), name.as_str()).unwrap();
    }
    batch.commit().unwrap();
}

fn numbered(folder: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("material://{folder}/{number:04}")).collect()
}

#[test]
fn a_level_has_a_folder_for_all_below_it_and_nothing_of_other_namespaces() {
    let world = World::new();
    let last = format!("a/{0}{0}", char::MAX);
    for name in ["a", "a-b", "a/1", "a/2/x", &last, "a0", "b/c/d"] {
        world.material(&format!("material://team/{name}"), name);
        world.archive.append(&stream(&format!("team/{name}")), name).unwrap();
    }
    world.material("material://secret/x", "x");
    world.plan("dsl://secret/plan", &[]);
    world.archive.dump(world.run("dsl://secret/plan", "hidden").id()).unwrap();
    let server = world.serve(&member());
    let (admin, member) = (server.user("admin"), server.user("member"));
    let level = |user, prefix: &str| browse(user, json!({"prefix": prefix}));

    assert_eq!(level(&admin, ""), ["dsl://", "dump://", "material://", "stream://"]);
    assert_eq!(level(&member, ""), ["material://", "stream://"]);
    assert_eq!(level(&admin, "mat"), ["material://"]);
    assert_eq!(level(&admin, "material://"), ["material://secret/", "material://team/"]);
    assert_eq!(level(&admin, "dump://"), ["dump://hidden/"]);
    assert_eq!(level(&admin, "dsl://secret/plan"), ["dsl://secret/plan"]);
    assert!(level(&admin, "dsl://secret/plan.j").is_empty());
    for scheme in ["material://", "stream://"] {
        let within = |names: &[&str]| Vec::from_iter(names.iter().map(|name| format!("{scheme}team/{name}")));
        assert_eq!(level(&member, scheme), within(&[""]));
        assert_eq!(level(&member, &format!("{scheme}team/")), within(&["a", "a-b", "a/", "a0", "b/"]));
        assert_eq!(level(&member, &format!("{scheme}team/a/")), within(&["a/1", "a/2/", &last]));
        assert_eq!(level(&member, &format!("{scheme}team/b")), within(&["b/"]));
    }
    for prefix in
        ["dsl://", "dump://", "material://s", "material://secret/", "material://team/../secret/", "x://", "://"]
    {
        assert_eq!(member.ok("/", "browsing.browse", json!({"prefix": prefix})), json!({"items": []}), "{prefix}");
    }
}

#[test]
fn a_label_lists_what_has_it_at_any_depth() {
    let world = World::new();
    let labelled = world.archive.labelling(["case=1".parse().unwrap()]);
    let (own, hidden) = (numbered("team/a/b", 70), numbered("secret", 2));
    save_all(&labelled, &[own.clone(), hidden.clone()].concat());
    labelled.append(&stream("team/log"), "x").unwrap();
    labelled.append(&stream("secret/log"), "x").unwrap();
    world.material("material://team/plain", "x");
    world.archive.label(id(&own[66]), &"rare=1".parse().unwrap()).unwrap();
    let server = world.serve(&member());
    let (admin, member) = (server.user("admin"), server.user("member"));

    assert_eq!(browse(&member, json!({"labels": ["case=1"]})), [&own[..], &["stream://team/log".into()]].concat());
    assert_eq!(browse(&admin, json!({"labels": ["case=1"], "prefix": "material://s"})), hidden);
    assert_eq!(browse(&member, json!({"labels": ["case=1", "rare=1"]})), own[66..67]);
    let other = json!({"labels": ["case=1"], "prefix": "stream://secret"});
    assert_eq!(member.ok("/", "browsing.browse", other), json!({"items": []}));
}

#[test]
fn a_span_gives_its_roms_newest_first_however_few_they_are_among_its_leaves() {
    let world = World::new();
    let (old, early, late) = (numbered("team/old", 5), numbered("team/early", 230), numbered("team/late", 4));
    save_all(&world.archive, &old);
    world.archive.append(&stream("team/closed"), "x").unwrap();
    world.archive.append(&stream("team/long"), "x").unwrap();
    let since = moment();
    save_all(&world.archive.labelling(["case=1".parse().unwrap()]), &early);
    // These are so many leaves that the listing stops walking the ledger.
    world.archive.append_all(&stream("secret/noise"), vec!["x"; 3000]).unwrap();
    world.material("material://secret/x", "x");
    save_all(&world.archive, &late);
    let until = moment();
    world.material("material://team/new", "x");
    world.archive.append(&stream("team/long"), "x").unwrap();
    world.archive.append(&stream("team/opened"), "x").unwrap();
    let server = world.serve(&member());
    let member = server.user("member");
    let newest_first = |names: &[String]| Vec::from_iter(names.iter().rev().cloned());

    for is_counted in [false, true] {
        while is_counted && server.user("admin").ok("/ledger", "audit.usage", json!({})).get("progress").is_some() {}
        let expected = [newest_first(&late), newest_first(&early), vec!["stream://team/long".into()]].concat();
        assert_eq!(browse(&member, json!({"since": since, "until": until})), expected);
        assert_eq!(browse(&member, json!({"since": since, "labels": ["case=1"]})), newest_first(&early));
        assert_eq!(browse(&member, json!({"until": until, "prefix": "material://team/o"})), newest_first(&old));
        let expected = ["material://team/new", "stream://team/long", "stream://team/opened"];
        assert_eq!(browse(&member, json!({"since": until})), expected);
    }
    let after = |id| member.problem("/", "browsing.browse", json!({"since": since, "after": id}));
    assert_eq!(after("material://secret/x"), after("material://secret/none"));
    assert_says(&member.problem("/", "browsing.browse", json!({"since": "soon"})), "since");
}

#[test]
fn a_text_is_found_literally_in_either_case_in_roms_and_events() {
    let world = World::new();
    world.material("material://team/a", "one A.B two\naxb\nlast a.b");
    world.material("material://team/gone", "a.b");
    world.material("material://secret/a", "hidden a.b");
    world.archive.erase([id("material://team/gone")], &EraseOptions::new("asked to")).unwrap();
    world.archive.append_all(&stream("team/log"), ["a.b\na.b again", "none"]).unwrap();
    world.archive.append(&stream("secret/log"), "a.b").unwrap();
    let since = moment();
    world.archive.append(&stream("team/log"), format!("{0}a.B{0}", "é".repeat(500))).unwrap();
    let server = world.serve(&member());
    let member = server.user("member");
    let find = |arguments| {
        let place = |hit: &Value| format!("{} {} {}", text(&hit["id"]), hit["position"], text(&hit["matched"]));
        Vec::from_iter(member.all("/", "browsing.find", arguments).iter().map(place))
    };

    let all =
        ["material://team/a 1 A.B", "material://team/a 3 a.b", "stream://team/log 0 a.b", "stream://team/log 2 a.B"];
    for limit in [1, 100] {
        assert_eq!(find(json!({"text": "a.b", "limit": limit})), all);
        assert_eq!(find(json!({"text": "a.b", "limit": limit, "since": "2000-01-01"})), all);
    }
    assert_eq!(find(json!({"text": "a.b", "prefix": "stream://"})), all[2..]);
    assert_eq!(find(json!({"text": "a.b", "since": since})), all[3..]);
    let hits = member.all("/", "browsing.find", json!({"text": "a.b"}));
    assert_eq!([&hits[0]["before"], &hits[0]["after"]], ["one ", " two"]);
    assert_eq!([&hits[3]["before"], &hits[3]["after"]].map(|part| text(part).chars().count()), [100, 198]);
    for scheme in ["material", "stream"] {
        let after = |name| json!({"text": "a.b", "after": format!("1:{scheme}://secret/{name}")});
        let [rom, stream, none] = ["a", "log", "none"].map(|name| member.problem("/", "browsing.find", after(name)));
        assert_eq!([rom, stream], [none.clone(), none]);
    }
}
