//! `romdb serve` and `romdb token`.

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::{Value, json};

use crate::common::{Done, Scratch};
use crate::support::{User, assert_says, plan, subject, text};

/// A `romdb serve`, which is killed if a test fails first.
pub struct Serving {
    child: Option<Child>,
    pub announced: Value,
}

impl Serving {
    pub fn start(scratch: &Scratch) -> Self {
        let mut serving = Self {
            child: Some(scratch.spawn(&["serve", "--listen", "127.0.0.1:0", "--json"])),
            announced: Value::Null,
        };
        let mut line = String::new();
        BufReader::new(serving.child.as_mut().unwrap().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        serving.announced = serde_json::from_str(&line).unwrap();
        serving
    }

    #[cfg(target_os = "linux")]
    pub fn process(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    pub fn user(&self, token: &str) -> User {
        User(text(&self.announced["url"]).strip_prefix("http://").unwrap().parse().unwrap(), token.into())
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

#[cfg(unix)]
#[test]
fn with_no_subject_it_makes_a_token_logs_without_it_and_stops_on_a_signal() {
    use rustix::process::{Pid, Signal, kill_process};
    let scratch = Scratch::new();
    scratch.ok(&["init"]);
    let mut serving = Serving::start(&scratch);
    let token = text(&serving.announced["token"]).to_owned();
    serving.user(&token).ok("/rom/dsl", "plans.propose", json!({"id": "dsl://team/plan", "plan": plan(&[])}));
    let rights = serving.user(&token).ok("/", "archive.about", json!({}))["rights"].take();
    assert_eq!(rights, json!(["read", "propose", "run", "approve", "append", "label"]));
    serving.user(&token).observe("/\u{1b}[2J\nforged", 0);
    assert_eq!(scratch.lines(&["ls"])[0]["saved_by"], "operator");

    let child = serving.child.take().unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let Done { stdout, stderr, .. } = Done::wait(child).exits(0);
    assert!(stdout.is_empty() && stderr.contains("operation=\"propose\"") && stderr.contains("stopped"), "{stderr}");
    assert!(!stderr.contains(&token) && !stderr.contains('\u{1b}') && !stderr.contains("\nforged"), "{stderr}");
    assert_eq!(Serving::start(&scratch).user(&token).observe("/", 0).0, 401);
}

#[test]
fn the_lines_that_token_prints_configure_its_subject() {
    let scratch = Scratch::new();
    scratch.ok(&["init"]);
    let made =
        scratch.run(&["token", "ci \"bot\".1", "--right", "read,run", "--namespace", "a", "--namespace", "b"]).exits(0);
    let token = made.stderr.split_whitespace().last().unwrap();
    assert!(token.starts_with("romdb_") && !made.text().contains(token));
    let other = scratch.json(&["token", "reviewer"]);
    scratch.write("romdb.toml", format!("[environment]\nseed = 1{}{}", made.text(), text(&other["toml"])));

    let serving = Serving::start(&scratch);
    assert_eq!(serving.announced.get("token"), None);
    let about = serving.user(token).ok("/", "archive.about", json!({}));
    assert_eq!(
        json!([about["subject"], about["rights"], about["namespaces"]]),
        json!(["ci \"bot\".1", ["read", "run"], ["a", "b"]])
    );
    assert_eq!(serving.user(text(&other["token"])).ok("/", "archive.about", json!({}))["rights"], json!(["read"]));
    assert_says(&scratch.error(&["token", "bot", "--right", "write"], 5), "not a right");
}

#[test]
fn it_says_why_it_cannot_start() {
    let scratch = Scratch::new();
    assert_says(&scratch.error(&["serve", "--listen", "127.0.0.1:0"], 6), "no archive");
    scratch.ok(&["init"]);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert_says(&scratch.error(&["serve", "--listen", &taken.local_addr().unwrap().to_string()], 1), "cannot listen");
    assert_says(&scratch.error(&["serve", "--listen", "8080"], 5), "cannot listen on 8080");
    // A misspelt table must not leave the server with the token that has every right.
    scratch.write("romdb.toml", "[subjects.bot]");
    assert_says(&scratch.error(&["serve", "--listen", "127.0.0.1:0"], 5), "subjects");
}

#[cfg(unix)]
#[test]
fn each_stop_signal_stops_it_in_good_order() {
    use rustix::process::{Pid, kill_process};
    let scratch = Scratch::new();
    scratch.ok(&["init"]);
    for signal in crate::stop_signals() {
        let child = Serving::start(&scratch).child.take().unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert!(Done::wait(child).exits(0).stderr.contains("stopped"));
    }
}

#[test]
fn what_is_taken_out_of_the_file_stops_working_at_once() {
    let scratch = Scratch::new();
    scratch.ok(&["init"]);
    let staying = subject("staying", &["read", "propose"], &["a", "b"]);
    scratch.write("romdb.toml", subject("leaving", &["read"], &["*"]) + &staying);
    let serving = Serving::start(&scratch);
    let status = |name| serving.user(name).observe("/", 0).0;
    let (mut slow, body) = (serving.user("leaving").connect(), r#"{"path": "/", "depth": 0}"#);
    slow.send(format!("{}content-length: {}\r\n\r\n", slow.head("/v1/observe"), body.len()));
    assert_eq!([status("leaving"), status("staying")], [200, 200]);

    scratch.write("romdb.toml", subject("staying", &["read", "run"], &["b", "c"]) + &subject("new", &["read"], &["*"]));
    slow.send(body);
    assert_ne!(slow.receive().status(), 200);
    assert_eq!([status("leaving"), status("new")], [401, 401]);
    let about = serving.user("staying").ok("/", "archive.about", json!({}));
    assert_eq!(json!([about["rights"], about["namespaces"]]), json!([["read"], ["b"]]));

    scratch.write("romdb.toml", "[subject");
    assert_eq!(status("staying"), 503);
    scratch.write("romdb.toml", staying);
    assert_eq!(status("staying"), 200);
}

#[test]
fn an_archive_that_nothing_pins_is_not_served() {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    scratch.ok(&["init"]);
    other.ok(&["init"]);
    std::fs::copy(other.db(), scratch.db()).unwrap();
    for flags in [&[][..], &["--unpinned"]] {
        scratch.run(&[flags, &["serve", "--listen", "127.0.0.1:0"]].concat()).exits(4);
        if cfg!(feature = "mcp") {
            scratch.run(&[flags, &["mcp"]].concat()).exits(4);
        }
    }
}
