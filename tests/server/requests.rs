//! Requests that are unauthorised, malformed, oversized, slow or too many, and configurations that make no sense.

use romdb::{Digest, ServerConfig};
use serde_json::{Value, json};

use crate::support::{User, World, assert_says, subject};
use crate::wire::{call_body, parsed};

const ROOT: &str = r#"{"path": "/", "depth": 0}"#;

/// Sends a valid request with `from` replaced by `to` in its head.
fn altered(user: &User, from: &str, to: &str) -> wip_http::http::Response<Vec<u8>> {
    let mut connection = user.connect();
    let head = connection.head("/v1/observe").replacen(from, to, 1);
    connection.send(format!("{head}content-length: {}\r\n\r\n{ROOT}", ROOT.len()));
    connection.receive()
}

#[track_caller]
fn assert_refused((status, body): (u16, Value), expected: u16, words: &str) {
    assert_eq!(status, expected, "{body}");
    assert_says(&body["error"]["message"], words);
}

#[test]
fn every_request_needs_a_known_token() {
    let world = World::new();
    let server = world.serve("");
    let user = server.user("admin");
    assert_eq!(altered(&user, "Bearer", "bearer").status(), 200);
    let missing = altered(&user, "authorization", "x-other");
    assert_eq!(missing.headers()["www-authenticate"], "Bearer");
    assert_refused(parsed(missing), 401, "Authorization: Bearer TOKEN");
    for token in ["admin2", &Digest::of("admin").to_string()] {
        for route in ["/v1/observe", "/v1/fetch_interface", "/v1/call_operation", "/other"] {
            assert_refused(parsed(server.user(token).connect().post(route, ROOT.as_bytes())), 401, "no subject");
        }
    }
}

#[test]
fn only_listed_origins_are_answered() {
    let world = World::new();
    let server = world.serve("[server]\norigins = [\"https://App.example:443/\"]");
    let user = server.user("admin");
    let from = |origin: &str| altered(&user, "host:", &format!("origin: {origin}\r\nhost:"));
    let preflight = |origin: &str| {
        let mut connection = user.connect();
        connection.send(format!("OPTIONS /v1/observe HTTP/1.1\r\nhost: localhost\r\norigin: {origin}\r\n\r\n"));
        connection.receive()
    };
    for response in [from("https://app.example"), preflight("https://app.example")] {
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["access-control-allow-origin"], "https://app.example");
    }
    for origin in ["http://app.example", "https://app.example.org", "null"] {
        assert!(!preflight(origin).headers().contains_key("access-control-allow-origin"));
        assert_refused(parsed(from(origin)), 403, "origins");
    }
}

#[test]
fn a_malformed_request_is_told_its_fault() {
    let world = World::new();
    let server = world.serve("");
    let user = server.user("admin");
    assert_refused(parsed(altered(&user, "POST", "PUT")), 405, "POST");
    assert_refused(parsed(altered(&user, "/v1/", "/v2/")), 404, "/v1/observe");
    assert_refused(parsed(altered(&user, "application/json", "text/plain")), 415, "application/json");
    assert_eq!(altered(&user, "HTTP/1.1", "nonsense").status(), 400);

    let post = |route: &str, body: &[u8]| parsed(user.connect().post(route, body));
    for route in ["/v1/observe", "/v1/fetch_interface", "/v1/call_operation"] {
        for body in [&b""[..], b"{", b"\xff", "[".repeat(60_000).as_bytes()] {
            assert_refused(post(route, body), 400, "invalid JSON");
        }
        assert_refused(post(route, br#"{"extra": 1}"#), 400, "extra");
    }
    assert_refused(post("/v1/observe", br#"{"path": "/", "depth": -1}"#), 400, "depth");
    assert_refused(user.observe("/rom/../runs", 0), 400, "InvalidPath");
    assert_refused(user.call("/rom", "collection.lst", json!({})), 404, "`lst`");
    assert_refused(user.call("/rom", "run.log", json!({})), 409, "interface");
    assert_refused(user.call("/rom", "collection.list", json!({"limt": 1})), 422, "limt");
    assert_refused(user.call("/rom", "collection.list", json!({"limit": -1})), 422, "decoded");
    assert_refused(user.call("/rom/dsl", "plans.validate", json!({"plan": {}})), 422, "expected string");
    assert_refused(user.call("/rom/dsl", "plans.validate", json!({})), 422, "arguments.plan");
}

#[test]
fn an_oversized_request_is_refused_without_waiting_for_its_body() {
    let world = World::new();
    let (server, small) = (world.serve(""), world.serve("[server]\nmax_request_bytes = 2048"));
    let mut connection = server.user("admin").connect();
    connection.send(format!("{}content-length: {}\r\n\r\n", connection.head("/v1/call_operation"), (32 << 20) + 1));
    assert_refused(parsed(connection.receive()), 413, "limit of 33554432 bytes");

    let mut connection = small.user("admin").connect();
    let chunks = format!("400\r\n{}\r\n", " ".repeat(1024)).repeat(3);
    connection.send(format!("{}transfer-encoding: chunked\r\n\r\n{chunks}", connection.head("/v1/call_operation")));
    assert_refused(parsed(connection.receive()), 413, "limit of 2048 bytes");
    assert_refused(
        parsed(server.user("admin").connect().post("/v1/observe", &[b' '; 70_000])),
        413,
        "limit of 65536 bytes",
    );
    assert_eq!(altered(&server.user("admin"), "localhost", &"x".repeat(40_000)).status(), 431);

    let large = r#"{"type": "Pipeline", "steps": []}"#.to_owned() + &" ".repeat(1 << 20);
    server.user("admin").ok("/rom/dsl", "plans.validate", json!({"plan": large}));
}

#[test]
fn a_slow_request_is_refused_and_holds_up_no_other() {
    let world = World::new();
    let server = world.serve("[server]\nread_timeout = \"2s\"\nmax_requests = 1");
    let user = server.user("admin");
    let [mut silent, mut headers, mut body] = [(); 3].map(|()| user.connect());
    headers.send(headers.head("/v1/observe"));
    body.send(format!("{}content-length: 100\r\n\r\n{{", body.head("/v1/observe")));

    assert_eq!(user.observe("/", 0).0, 200);
    assert_refused(parsed(headers.receive()), 408, "headers did not arrive within the limit of 2s");
    assert_refused(parsed(body.receive()), 408, "body did not arrive within the limit of 2s");
    assert!(silent.is_closed());
}

#[test]
fn slow_uploads_hold_only_the_room_of_the_bytes_that_they_have_sent() {
    let world = World::new();
    let server = world.serve("[server]\nread_timeout = \"10m\"\nrequest_timeout = \"1m\"");
    let user = server.user("admin");
    let begun = " ".repeat(100_000);
    let chunked = format!("transfer-encoding: chunked\r\n\r\n{:x}\r\n{begun}\r\n", begun.len());
    let announced = format!("content-length: {}\r\n\r\n{begun}", 32 << 20);
    let _slow = [&chunked, &announced]
        .repeat(10)
        .into_iter()
        .map(|rest| {
            let mut connection = user.connect();
            connection.send(connection.head("/v1/call_operation") + rest);
            connection
        })
        .collect::<Vec<_>>();
    let large = r#"{"type": "Pipeline", "steps": []}"#.to_owned() + &" ".repeat(1 << 20);
    user.ok("/rom/dsl", "plans.validate", json!({"plan": large}));
}

#[test]
fn uploads_that_together_overfill_the_room_are_all_answered() {
    let world = World::new();
    let server = world.serve("[server]\nmax_request_bytes = 262144\nread_timeout = \"1m\"\nrequest_timeout = \"2m\"");
    let (body, halfway) = (call_body("/", "archive.about", "{}") + &" ".repeat(250_000), std::sync::Barrier::new(16));
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let (mut connection, (first, rest)) = (server.user("admin").connect(), body.split_at(80_000));
                connection.send(format!(
                    "{}content-length: {}\r\n\r\n{first}",
                    connection.head("/v1/call_operation"),
                    body.len()
                ));
                halfway.wait();
                connection.send(rest);
                assert_eq!(connection.receive().status(), 200);
            });
        }
    });
}

#[test]
fn what_would_take_memory_out_of_proportion_is_refused_with_its_limit() {
    let world = World::new();
    world.plan("dsl://team/gated", &["gate"]);
    world.run("dsl://team/gated", "a");
    let server = world.serve("");
    let user = server.user("admin");
    let many = json!({"path": vec![0; 3000]}).to_string();
    for route in ["/v1/observe", "/v1/fetch_interface", "/v1/call_operation"] {
        assert_refused(parsed(user.connect().post(route, many.as_bytes())), 400, "limit of 2048 JSON values");
    }
    let repeated = user.connect().call_as_written("/rom", "collection.list", r#"{"limit": 1, "limit": 2}"#);
    assert_refused(parsed(repeated), 400, "`limit` is repeated");

    let keys = |count: usize| Value::from_iter((0..count).map(|number| (number.to_string(), "")));
    user.ok("/rom/dsl/team/gated", "launch.start", json!({"input": keys(10_000)}));
    let decision = json!({"details": {"input": keys(10_001)}}).to_string();
    assert_says(&user.problem("/runs/a", "approval.submit", json!({"decision": decision})), "limit of 10000 keys");
    let markdown = json!({"id": "history://team/a", "content": format!("---\na: [{}]\n---\n", "b,".repeat(40_000))});
    assert_says(&user.problem("/rom/history", "histories.save", markdown), "limit of 65536 bytes");
}

#[test]
fn a_connection_past_the_limit_is_told_to_try_again() {
    let world = World::new();
    let server = world.serve("[server]\nmax_connections = 1\nread_timeout = \"1m\"");
    let mut first = server.user("admin").connect();
    assert_eq!(first.observe("/", 0).0, 200);
    assert_refused(parsed(server.user("admin").connect().receive()), 429, "limit of 1 connections");
    assert_eq!(first.observe("/", 0).0, 200);
}

#[test]
fn work_that_outlasts_its_request_keeps_its_place_and_others_are_told_to_try_again() {
    let mut world = World::new();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    // A provider is probed inside the request that starts a run.
    world.host = world.host.provider(romdb::Provider::new("local", "model").probe(move || {
        _ = released.lock().unwrap().recv();
        Ok(String::new())
    }));
    world.plan("dsl://team/empty", &[]);
    let server = world.serve("[server]\nmax_requests = 1\nrequest_timeout = \"2s\"");
    let user = server.user("admin");
    let answers = [user.call("/rom/dsl/team/empty", "launch.start", json!({})), user.observe("/", 0)];
    drop(release);
    let [late, waiting] = answers;
    assert_refused(late, 504, "may still take effect");
    assert_refused(waiting, 429, "nothing was done");
}

#[test]
fn a_configuration_that_makes_no_sense_is_refused_with_its_line() {
    let good = subject("bot", &["read"], &["team"]);
    for (toml, line, words) in [
        ("[server]\nlisen = \"x\"".into(), 2, "did you mean `listen`?"),
        ("[server]\norigins = [\"*\"]".into(), 2, "not an origin"),
        ("[server]\norigins = [\"localhost:3000\"]".into(), 2, "not an origin"),
        ("[server]\nmax_requests = 0".into(), 2, "from 1 to"),
        ("[server]\nrequest_timeout = 30".into(), 2, "a unit"),
        (good.replace("read", "raed"), 3, "expected one of `read`"),
        (good.replace("team", "team-*"), 4, "looks like a pattern"),
        (good.replace("namespaces = [\"team\"]", ""), 1, "missing field `namespaces`"),
        (good.replace("sha256:", "romdb_"), 2, "never the token"),
        (good.clone() + &good.replace("subject.bot", "subject.other"), 6, "have the same token"),
    ] {
        let error = ServerConfig::parse(&toml).unwrap_err();
        assert!(format!("{error} {:?}", error.help()).contains(words), "{toml}: {error}");
        assert_eq!((error.code(), error.location().unwrap().line), ("INVALID_CONFIG", line), "{toml}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{}", good.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(ServerConfig::parse(utf16).unwrap().has_subjects());
}
