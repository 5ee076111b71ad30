//! Which histories an erasure takes for versions of one conversation, and which a bar keeps out.

use romdb::{
    Archive, EraseChoice, EraseOptions, ErrorKind, History, HistoryOptions, ImportEvent, ImportOptions, RomId, Turn,
};
use serde_json::{Value, json};

use crate::site::*;

const CARD: [&str; 4] = ["My card is 4111", "Noted", "Please charge it", "Done"];

/// A chat with no id and no times, in which the user and the assistant take turns.
fn chat(texts: &[&str]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    json!({"messages": Value::from_iter(roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})))})
}

fn with(key: &str, value: impl Into<Value>, mut chat: Value) -> Value {
    chat[key] = value.into();
    chat
}

fn named(id: &str, texts: &[&str]) -> Value {
    with("id", id, chat(texts))
}

fn dated(day: u8, chat: Value) -> Value {
    with("created_at", format!("2026-03-{day:02}T09:00:00Z"), chat)
}

fn reason() -> EraseOptions {
    EraseOptions::new("request")
}

/// An archive into which chats are imported.
struct Desk {
    root: Archive,
    site: Site,
}

impl Desk {
    fn new() -> Self {
        let site = Site::new();
        // Some tests search the file for plain text.
        Self { root: site.open(Who::Root).compressing(false), site }
    }

    /// The history, unless the chat is barred.
    fn import_as(&self, namespace: &str, file: &str, chat: &Value) -> Option<RomId> {
        let (options, mut id) = (ImportOptions::new().namespace(namespace), None);
        let summary = self.root.import_chats(file, chat.to_string().as_bytes(), &options, |event| {
            match event {
                ImportEvent::Saved { saved, .. } => id = Some(saved.id().clone()),
                ImportEvent::Skipped { reason, .. } => assert!(reason.contains("erased"), "{reason}"),
                _ => {}
            }
            Ok(())
        });
        assert_eq!(summary.unwrap().failed, 0);
        id
    }

    #[track_caller]
    fn import(&self, chat: Value) -> RomId {
        self.import_as("chats", "chat.json", &chat).expect("it is barred")
    }

    fn is_barred(&self, chat: Value) -> bool {
        self.import_as("elsewhere", "renamed.json", &chat).is_none()
    }

    /// The other versions for which erasing `id` is refused.
    fn others(&self, id: &RomId) -> Vec<RomId> {
        let refusal = self.root.erase([id], &reason().dry_run(true)).err();
        refusal.map_or(Vec::new(), |error| EraseChoice::of(&error).unwrap().other_versions.clone())
    }

    /// Erases every version, and gives what was taken.
    #[track_caller]
    fn bar(&self, id: &RomId) -> Vec<RomId> {
        sorted(self.root.erase([id], &reason().all_versions(true)).unwrap().roms)
    }
}

fn sorted(ids: impl IntoIterator<Item = RomId>) -> Vec<RomId> {
    std::collections::BTreeSet::from_iter(ids).into_iter().collect()
}

#[test]
fn other_versions_are_listed_until_they_are_named_or_an_option_says_what_is_meant() {
    let desk = Desk::new();
    let [old, new] = [1, 2].map(|length| desk.import(named("c1", &CARD[..length])).to_string());
    let Desk { root, site } = desk;
    drop(root);
    for option in ["--reason=request", "--dry-run"] {
        assert_eq!(site.error(&["erase", &new, option], 5)["other_versions"], json!([old]));
        assert!(site.run(&["erase", &new, "--all-names", option]).exits(5).stderr.contains(&old));
    }
    let both = site.json(&["erase", &old, &new, "--dry-run"]);
    assert_eq!((both["roms"].as_array().unwrap().len(), &both["kept_by"]), (2, &json!([])));
    let one = site.json(&["erase", &new, "--this-name", "--reason=request"]);
    assert_eq!((&one["roms"], &one["kept_by"]), (&json!([new]), &json!([old])));
    assert!(site.ok(&["get", &old]).contains(CARD[0]));
}

#[test]
fn all_versions_does_not_take_another_name_for_a_versions_bytes_unasked() {
    let desk = Desk::new();
    let [old, new] = [1, 2].map(|length| desk.import(named("c1", &CARD[..length])));
    let copy = id("material://t/copy");
    desk.root.save_material(&copy, desk.root.read(&old).unwrap()).unwrap();
    let refusal = desk.root.erase([&new], &reason().all_versions(true)).unwrap_err();
    assert_eq!(EraseChoice::of(&refusal).unwrap().other_names, std::slice::from_ref(&copy));
    let refusal = desk.root.erase([&copy], &reason().all_names(true)).unwrap_err();
    assert_eq!(EraseChoice::of(&refusal).unwrap().other_versions, [new]);
    assert_eq!(desk.root.erase([&copy], &reason().all_names(true).all_versions(true)).unwrap().roms.len(), 3);
}

#[test]
fn unrelated_chats_are_neither_taken_nor_barred() {
    let long = "x".repeat(200);
    let sharegpt = json!({"id": "c1", "conversations": [{"from": "human", "value": "I am Bob"}]});
    let prompted = |texts: &[&str]| {
        let mut chat = chat(texts);
        let prompt = json!({"role": "system", "content": "You are the shop's assistant."});
        chat["messages"].as_array_mut().unwrap().insert(0, prompt);
        chat
    };
    let pairs = [
        (chat(&["I am Alice"]), chat(&["I am Bob"])),
        (named("a/b", &["I am Alice"]), named("a:b", &["I am Bob"])),
        (named(&format!("{long}a"), &["I am Alice"]), named(&format!("{long}b"), &["I am Bob"])),
        (named("c1", &["I am Alice"]), sharegpt),
        (named("1", &["I am Alice"]), named("1", &["I am Bob"])),
        (named("chat", &["I am Alice"]), chat(&["I am Bob"])),
        (prompted(&["Good morning", "Hello", "I am Alice"]), prompted(&["Good morning", "Hello", "I am Bob"])),
        (prompted(&[]), prompted(&["I am Bob"])),
        (prompted(&["Hi", "Hello"]), prompted(&["Hi", "Hello", "I am Bob"])),
        (named("alice", &CARD[..2]), named("bob", &CARD)),
        (dated(1, named("alice", &CARD)), dated(1, named("bob", &CARD))),
        (dated(1, chat(&CARD[..2])), dated(2, chat(&CARD))),
    ];
    for (alice, bob) in pairs {
        let (desk, case) = (Desk::new(), format!("{alice} and {bob}"));
        let (alices, bobs) = (desk.import(alice.clone()), desk.import(bob.clone()));
        assert_eq!((desk.others(&alices), desk.others(&bobs)), (vec![], vec![]), "{case}");
        assert_eq!(desk.bar(&alices), [alices], "{case}");
        assert!(desk.is_barred(alice) && !desk.is_barred(bob), "{case}");
    }
}

#[test]
fn versions_are_found_and_barred_under_every_namespace_and_file_name() {
    let pairs = [
        (named("c1", &["first wording"]), named("c1", &["second wording"])),
        (chat(&CARD[..1]), chat(&CARD)),
        (chat(&CARD), chat(&CARD)),
        (chat(&CARD[..2]), dated(1, named("c1", &CARD))),
        (named("7", &CARD), named("7", &[CARD[0], "Another answer"])),
        (dated(1, named("session", &CARD[..2])), dated(1, named("resumed", &CARD))),
    ];
    for (old, new) in pairs {
        let (desk, case) = (Desk::new(), format!("{old} and {new}"));
        let (olds, news) = (desk.import(old.clone()), desk.import_as("work", "other.json", &new).unwrap());
        assert_eq!((desk.others(&olds), desk.others(&news)), (vec![news.clone()], vec![olds.clone()]), "{case}");
        assert_eq!(desk.bar(&news), sorted([olds, news]), "{case}");
        assert!(desk.is_barred(old) && desk.is_barred(new), "{case}");
        assert!(desk.root.verify().unwrap().is_ok());
    }
}

#[test]
fn chats_with_no_id_in_one_file_are_apart() {
    let desk = Desk::new();
    let bobs = desk.import(json!([chat(&["I am Alice"]), chat(&["I am Bob"])]));
    assert_eq!(desk.bar(&bobs), [bobs]);
    assert!(!desk.is_barred(chat(&["I am Alice"])));
}

#[test]
fn a_bar_keeps_out_longer_and_shorter_versions_that_were_never_here_and_holds_no_text() {
    let desk = Desk::new();
    let history = desk.import(chat(&CARD[..3]));
    desk.bar(&history);
    assert!(desk.is_barred(chat(&CARD)) && desk.is_barred(chat(&CARD[..2])));
    assert!(!CARD.iter().any(|text| contains(&desk.site.bytes(), text)));

    // A user's few words alone have no bar against which a guess at them could be checked.
    assert!(!desk.is_barred(chat(&CARD[..1])));
    let long = "A question that goes on for too long to be guessed. ".repeat(2);
    desk.bar(&desk.import(chat(&[&long, "An answer"])));
    assert!(desk.is_barred(chat(&[&long])));

    let checkpoint = desk.root.checkpoint().unwrap();
    assert_eq!((desk.bar(&history), desk.root.checkpoint().unwrap()), (vec![], checkpoint));
}

#[test]
fn an_opening_that_people_share_does_not_join_their_chats() {
    let desk = Desk::new();
    let opened = |name| chat(&["Where is my order?", "Who are you?", name]);
    let opening = desk.import(chat(&["Where is my order?", "Who are you?"]));
    let [alice, bob] = ["I am Alice", "I am Bob"].map(|name| desk.import(opened(name)));
    let refusal = desk.root.erase([&opening], &reason().all_versions(true)).unwrap_err();
    assert_eq!(EraseChoice::of(&refusal).unwrap().other_versions, sorted([alice.clone(), bob.clone()]));

    let report = desk.root.erase([&alice], &reason().all_versions(true)).unwrap();
    assert_eq!((sorted(report.roms), report.kept_by), (sorted([opening, alice]), vec![bob]));
    assert!(!desk.is_barred(opened("I am Carol")) && desk.is_barred(opened("I am Alice")));
}

#[test]
fn a_history_that_a_stolen_key_made_up_does_not_join_two_peoples_chats() {
    let desk = Desk::new();
    let (alice, bob) = (desk.import(named("alice", &CARD)), desk.import(chat(&["I am Bob"])));
    let since = desk.root.checkpoint().unwrap().size();
    let (thief, bridge) = (desk.site.open(Who::Writer), named("alice", &["I am Bob"]).to_string());
    let _ = thief.import_chats("chat.json", bridge.as_bytes(), &ImportOptions::new(), |_| Ok(())).unwrap();
    drop(thief);
    desk.root.revoke_key_since("build-bot", since).unwrap();
    let taken = desk.bar(&alice);
    assert!(taken.len() == 2 && !taken.contains(&bob), "{taken:?}");
    assert!(!desk.is_barred(chat(&["I am Bob"])));
}

#[test]
fn a_name_that_looks_like_a_version_is_none() {
    let desk = Desk::new();
    let imported = desk.import(named("c1", &CARD));
    let alike = |name| desk.root.save_history(history(name, "Minutes of the meeting")).unwrap();
    let before = alike("history://chats/c1-0123456789ab");
    assert_eq!(desk.others(before.id()), []);
    assert_eq!(desk.bar(&imported), [imported]);
    assert!(alike("history://chats/c1-ba9876543210").created());
}

#[test]
fn a_barred_conversation_gets_in_neither_by_saving_nor_from_a_tree_or_an_archive() {
    for barred in [named("c1", &CARD), chat(&CARD), dated(1, chat(&CARD))] {
        let (desk, other) = (Desk::new(), Desk::new());
        let history = desk.import(barred.clone());
        let turns = desk.root.load_history(&history).unwrap().turns().unwrap();
        desk.bar(&history);
        let longer = [turns.clone(), vec![Turn::new("user", "Thank you", turns[0].timestamp())]].concat();
        for turns in [turns, longer] {
            let copy = History::from_turns(&id("history://mine/copy"), &turns, &HistoryOptions::new()).unwrap();
            assert_eq!(kind(desk.root.save_history(copy)), ErrorKind::Erased, "{barred}");
        }

        other.import_as("theirs", "theirs.json", &barred).unwrap();
        other.import_as("theirs", "theirs.json", &chat(&["I am Bob"])).unwrap();
        let (tree, options) = (other.site.path("tree"), ImportOptions::new());
        let _ = other.root.export(&tree, "history://theirs/", |_| Ok(())).unwrap();
        let from_tree = desk.root.import(&tree, &options, |_| Ok(())).unwrap();
        let copied = desk.root.import_archive(&other.root, &options.prefix("history://theirs/"), |_| Ok(())).unwrap();
        // The archive has both the history and the stream of its original.
        assert_eq!([from_tree.created, from_tree.skipped, copied.unchanged, copied.skipped], [1, 1, 1, 2], "{barred}");
    }
}

#[test]
fn versions_are_found_from_one_that_is_erased_already() {
    for make in [chat, |texts: &[&str]| named("a/b", texts)] {
        for [first, second] in [[1, 3], [3, 1]] {
            let desk = Desk::new();
            let (gone, kept) = (desk.import(make(&CARD[..first])), desk.import(make(&CARD[..second])));
            desk.import(chat(&["I am Bob"]));
            desk.import(named("a:b", &["I am Carol"]));
            desk.root.erase([&gone], &reason().this_name(true)).unwrap();
            assert_eq!(desk.bar(&gone), [kept]);
            assert!(desk.is_barred(make(&CARD)) && !desk.is_barred(chat(&["I am Dan"])));
        }
    }
}

/// romdb 0.1.0 made this archive. It erased every version of `ticket-17`, and of Alice's chat from `alice.json`, which
/// has no id. It holds Bob's and Carol's chats, each from a `chat.json`.
#[test]
fn bars_that_the_first_release_wrote_keep_out_their_conversations_and_no_others() {
    let site = Site::new();
    site.restore(include_bytes!("../data/bars-0.1.0.romdb"));
    let desk = Desk { root: site.open(Who::Root), site };
    let roms = desk.root.list("").count();
    let [bob, _] = ["I am Bob", "I am Carol"].map(|text| desk.import(chat(&[text])));
    assert_eq!(desk.root.list("").count(), roms);

    assert!(desk.is_barred(named("ticket-17", &["edited since"])));
    assert!(desk.is_barred(chat(&["I am Alice", "Hello"])) && desk.is_barred(chat(&["I am Alice", "Hello", "More"])));
    assert!(desk.import_as("chats", "alice.json", &chat(&["I am Allie", "Hello"])).is_some());
    assert_eq!(desk.bar(&bob), [bob]);
    assert!(desk.root.verify().unwrap().is_ok());
}
