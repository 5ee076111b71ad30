//! URLs, settings and servers that cannot be used are refused with the reason.

use std::io::{BufReader, Read, Write};

use crate::common::Done;
use crate::server::{listen, read_head};
use crate::site::{Site, configure, settings};
use crate::{Machine, follower_of, verifier_key};

/// Pushes to a server on loopback, with one setting changed, and gives the message of the error.
#[track_caller]
fn refusal(port: u16, url: &str, changed: Option<(&str, String)>, exit: i32) -> String {
    let machine = Machine::writer();
    let mut command = machine.0.command(&["push", url, "--timeout", "2", "--trust", &verifier_key().to_string()]);
    Done::wait(configure(&mut command, &settings(port)).envs(changed).spawn().unwrap()).exits(exit).stderr
}

#[test]
fn a_url_that_names_no_remote_is_refused_without_quoting_it() {
    let (_listener, port) = listen();
    for (url, why) in [
        ("mirror", "cannot be read"),
        ("file://relative/folder", "has no absolute path"),
        ("gs://fleet/plans", "neither s3:// nor file://"),
        ("s3:///plans", "names no bucket"),
        ("s3://fleet/a//b", "prefix"),
        ("s3://user:hunter2@fleet/plans", "credentials"),
        ("file:///mirror?hunter2", "credentials"),
    ] {
        let message = refusal(port, url, None, 5);
        assert!(message.contains(why) && !message.contains("hunter2"), "{url}: {message}");
    }
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    let (_listener, port) = listen();
    for (name, value, why) in [
        ("AWS_ALLOW_HTTP", "false".to_owned(), "AWS_ALLOW_HTTP=true"),
        ("AWS_ENDPOINT_URL_S3", format!("127.0.0.1:{port}"), "is not a URL"),
        ("AWS_ENDPOINT_URL_S3", format!("http://127.0.0.1:{port}/<a>"), "is not a URL"),
        ("AWS_ACCESS_KEY_ID", "from-a-windows-file\r".to_owned(), "AWS_ACCESS_KEY_ID has"),
        ("AWS_REGION", "eu west".to_owned(), "AWS_REGION is not"),
    ] {
        let message = refusal(port, "s3://fleet/plans", Some((name, value)), 5);
        assert!(message.contains(why), "{name}: {message}");
    }
}

#[test]
fn a_server_that_never_answers_ends_in_an_error() {
    let (_listener, port) = listen();
    assert!(refusal(port, "s3://fleet/plans", None, 1).contains("no answer in 2s"));
}

#[test]
fn a_server_that_ignores_create_only_is_refused() {
    let (listener, port) = listen();
    let (writes, written) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().map(BufReader::new) {
            let Ok((head, length)) = read_head(&mut client) else { continue };
            client.by_ref().take(length).read_to_end(&mut Vec::new()).unwrap();
            writes.send(length).unwrap();
            let body = if head.starts_with("GET") { "<ListBucketResult></ListBucketResult>" } else { "" };
            let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\netag: \"1\"\r\ncontent-length: {}", body.len());
            write!(client.get_mut(), "{head}\r\n\r\n{body}").unwrap();
        }
    });
    let (machine, remote) = (Machine::writer(), romdb::Remote::new("s3://fleet/plans").unwrap());
    let remote = settings(port).iter().fold(remote, |remote, (name, value)| remote.setting(name, value));
    assert!(!format!("{remote:?}").contains(crate::server::PASSWORD));
    assert!(machine.reader().push(&remote).unwrap_err().message().contains("told only to create"));
    assert_eq!(written.try_iter().sum::<u64>(), 0);
}

#[test]
fn a_folder_may_have_any_name_and_need_not_exist() {
    let (site, writer, follower) = (Site::in_folder(), Machine::writer(), Machine::empty());
    let (url, trust) = (format!("{}/my mirror/café/", site.url()), verifier_key().to_string());
    writer.save("a", "a");
    assert!(writer.0.ok(&["push", &url, "--trust", &trust]).starts_with("pushed 4 leaves"));
    assert!(site.folder().join("my mirror/café/ledger").is_dir());
    assert!(follower.0.run(&["pull", &url]).exits(4).stderr.contains("needs the archive's verifier key"));
    follower.0.run(&["pull", &url, "--trust", &trust, "--db", "no/folder.romdb"]).exits(6);
    assert!(follower.0.ok(&["pull", &url, "--trust", &trust]).starts_with("pulled 4 leaves"));
    assert!(follower.0.ok(&["pull", &url, "--trust", &trust]).starts_with("up to date"));
}

#[test]
#[ignore = "needs MinIO: .ci/checks/s3"]
fn a_wrong_password_or_bucket_is_reported_as_the_server_put_it() {
    let site = Site::new();
    let (port, wrong) = (site.server().port(), Some(("AWS_SECRET_ACCESS_KEY", "wrong".to_owned())));
    assert!(refusal(port, site.url(), wrong, 1).contains("SignatureDoesNotMatch"));
    assert!(refusal(port, "s3://absent/plans", None, 1).contains("NoSuchBucket"));
    Machine::writer().push(&site);
    follower_of(&site);
}
