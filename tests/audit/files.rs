//! Proofs, checkpoints and keys as editors, shells and mail programs save them.

use crate::site::*;

fn variants(text: &str) -> Vec<Vec<u8>> {
    let (crlf, marked) = (text.replace('\n', "\r\n"), format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    let wide = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
    let narrow = [crlf, marked, text.trim_end().to_owned(), format!("\n\n{text}\n\n"), text.replace('\n', " \n")];
    narrow.map(String::into_bytes).into_iter().chain(wide).collect()
}

/// The command must print the same for the file `given`, however `text` is saved in it.
#[track_caller]
fn assert_reads_alike(site: &Site, text: &str, command: &[&str]) {
    site.write("given", text);
    let clean = site.json(command);
    for bytes in variants(text) {
        site.write("given", bytes);
        assert_eq!(site.json(command), clean);
    }
}

#[test]
fn proofs_and_checkpoints_read_alike_however_they_are_saved() {
    let site = Site::new();
    let checkpoint = site.ok(&["checkpoint"]);
    site.write("kept", &checkpoint);
    site.ok(&["put", "material://t/new", site.write("policy", POLICY_TEXT)]);
    assert_reads_alike(&site, &site.ok(&["prove", POLICY]), &["check-proof", "given", "policy"]);
    assert_reads_alike(&site, &site.ok(&["prove", "--since", "kept"]), &["check-proof", "given", "kept"]);
    assert_reads_alike(&site, &checkpoint, &["verify", "--since", "given"]);
}

#[test]
fn keys_read_alike_however_they_are_saved() {
    let site = Site::new();
    let (pem, public) = (std::fs::read_to_string(site.key_path()).unwrap(), Who::Stranger.key().public_key());
    assert_reads_alike(&site, &pem, &["key", "show", "--key", "given"]);
    assert_reads_alike(&site, &format!("{}\n", trust()), &["verify", "--trust", "@given"]);
    assert_reads_alike(&site, &format!("{public}\n"), &["key", "add", "@given", "--name", "bot", "--role", "write"]);
}

#[test]
fn the_wrong_kind_of_file_is_named_in_the_error() {
    let site = Site::new();
    let proof = site.ok(&["prove", POLICY]);
    site.write("kept", site.ok(&["checkpoint"]));
    site.write("cut", &proof[..proof.len() / 2]);
    site.write("proof", proof);
    site.write("empty", "");
    site.write("large", "x".repeat(2 << 20));
    for (command, message) in [
        (&["verify", "--since", "proof"][..], "proof: not a checkpoint"),
        (&["verify", "--since", "empty"], "empty: not a checkpoint"),
        (&["verify", "--since", "archive.romdb"], "archive.romdb: the checkpoint is not valid UTF-8"),
        (&["verify", "--since", "large"], "larger than the limit"),
        (&["verify", "--trust", "@kept"], "kept: not a verifier key"),
        (&["check-proof", "kept", "proof"], "kept: not a proof"),
        (&["check-proof", "cut", "kept"], "cut: not a proof"),
        (&["key", "show", "--key", "kept"], "kept: not an unencrypted Ed25519 secret key"),
    ] {
        let error = site.error(command, 5);
        assert!(error["message"].as_str().unwrap().contains(message), "{error}");
    }
}
