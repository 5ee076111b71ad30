//! A remote segment's checkpoint is a signed note. It may carry more than the writer's signature.

use base64::prelude::{BASE64_STANDARD, Engine};
use romdb::{Digest, Key, Role, Signer};
use serde_json::Value;

use crate::site::Site;
use crate::{Machine, ORIGIN, follower_of, root};

/// The line with which `key` signs `text` under `name`.
fn signature_line(name: &str, key: &Key, text: &str) -> String {
    let id = Digest::of([name.as_bytes(), b"\n\x01", key.public_key().as_bytes()].concat());
    let signature = key.sign(text.as_bytes()).unwrap();
    format!("— {name} {}\n", BASE64_STANDARD.encode([&id.as_bytes()[..4], &signature].concat()))
}

/// Replaces each remote segment's note with the result of `change`, which receives the note and its text.
fn change_notes(site: &Site, change: impl Fn(&str, &str) -> String) {
    for (name, bytes) in site.objects().into_iter().filter(|(name, _)| name.starts_with("ledger")) {
        let mut segment: Value = serde_json::from_slice(&bytes).unwrap();
        let note = segment["checkpoint"].as_str().unwrap();
        segment["checkpoint"] = change(note, &note[..=note.find("\n\n").unwrap()]).into();
        site.set(&name, Some(segment.to_string().as_bytes()));
    }
}

#[test]
fn witnesses_and_extension_lines_are_accepted_and_kept() {
    let witnessed: fn(&str, &str) -> String =
        |note, text| note.to_owned() + &signature_line("witness.example", &Key::from_seed(&[7; 32]), text);
    let extended: fn(&str, &str) -> String =
        |_, text| format!("{text}more\n\n{}", signature_line(ORIGIN, &root(), &format!("{text}more\n")));
    for change in [witnessed, extended] {
        let (site, writer) = (Site::new(), Machine::writer());
        writer.push(&site);
        writer.save("a", "a");
        writer.push(&site);
        change_notes(&site, change);
        let (objects, follower) = (site.objects(), Machine::empty());
        follower.run(&site, &["pull"]).exits(0);
        writer.save("b", "b");
        writer.run(&site, &["push", "--check-all"]).exits(0);
        follower.run(&site, &["pull"]).exits(0);
        follower.assert_mirrors(&writer);
        let after = site.objects();
        assert!(objects.iter().all(|(name, bytes)| after[name] == *bytes));
    }
}

#[test]
fn a_bad_signature_by_a_known_key_is_refused_beside_a_good_one_and_mended() {
    let (site, writer, bot) = (Site::new(), Machine::writer(), Key::from_seed(&[2; 32]));
    writer.archive().add_key("build-bot", bot.public_key(), &[Role::Write]).unwrap();
    writer.push(&site);
    for key in [root(), bot] {
        change_notes(&site, |note, _| note.to_owned() + &signature_line(ORIGIN, &key, "another text\n"));
        assert!(Machine::empty().run(&site, &["pull"]).exits(4).stderr.contains("not validly signed"));
        assert_eq!(writer.push(&site).mended, site.names("ledger"));
        follower_of(&site).assert_mirrors(&writer);
    }
}
