//! The console over plain HTTP: signing in, forged requests, rights and downloads. `tests/console` drives it in a browser.

use romdb::{CallError, Digest, ServerConfig, Status};
use serde_json::json;
use wip_http::http::Response;

use crate::support::*;
use crate::wire::Connection;

/// Sends a request with these header lines and no token.
fn send(served: &Served, line: &str, headers: &str, body: &str) -> Response<Vec<u8>> {
    let mut connection = Connection::open(served.0.address(), "");
    connection.send(format!("{line} HTTP/1.1\r\nhost: here\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()));
    connection.receive()
}

fn body(response: &Response<Vec<u8>>) -> &str {
    str::from_utf8(response.body()).unwrap()
}

fn header<'a>(response: &'a Response<Vec<u8>>, name: &str) -> &'a str {
    response.headers()[name].to_str().unwrap()
}

/// The value of the first field with this name in a page.
fn field(page: &str, name: &str) -> String {
    page.split_once(&format!("name=\"{name}\" value=\"")).unwrap().1.split('"').next().unwrap().to_owned()
}

struct Browser<'a> {
    served: &'a Served,
    cookie: String,
}

impl<'a> Browser<'a> {
    fn of(served: &'a Served, token: &str) -> Self {
        let signed_in = send(served, "POST /ui/sign-in", "", &format!("token=+{token}%0A"));
        Self { served, cookie: format!("cookie: {}\r\n", header(&signed_in, "set-cookie").split(';').next().unwrap()) }
    }

    fn get(&self, address: &str) -> Response<Vec<u8>> {
        send(self.served, &format!("GET {address}"), &self.cookie, "")
    }

    fn page(&self, address: &str) -> String {
        body(&self.get(address)).to_owned()
    }

    fn form_key(&self) -> String {
        field(&self.page("/ui/nothing"), "form_key")
    }

    fn post(&self, address: &str, form: &str) -> Response<Vec<u8>> {
        send(self.served, &format!("POST {address}"), &self.cookie, &format!("{form}&form_key={}", self.form_key()))
    }
}

/// A world in which the run `r` waits at a gate.
fn waiting() -> World {
    let world = World::new();
    world.plan("dsl://shop/p", &["gate", "Send"]);
    world.run("dsl://shop/p", "r");
    world
}

const APPROVE: &str = "id=r&gate=r:1&action=approve";

#[test]
fn signing_in_sets_a_guarded_cookie_that_is_no_token_and_leads_only_to_the_console() {
    let world = waiting();
    let served = world.serve("");
    let asked = send(&served, "GET /ui/run?id=r", "", "");
    assert_eq!((asked.status().as_u16(), &*field(body(&asked), "next")), (401, "/ui/run?id=r"));
    assert!(!body(&asked).contains("review"));
    assert!(header(&asked, "content-security-policy").starts_with("default-src 'none'"));
    assert!(header(&asked, "content-security-policy").contains("frame-ancestors 'none'"));
    assert_eq!(send(&served, "POST /ui/sign-in", "", "token=guess").status(), 403);
    assert_eq!(send(&served, "GET /ui/sign-in?token=admin", "", "").headers().get("set-cookie"), None);

    for (next, goes_to) in
        [("/ui/runs", "/ui/runs"), ("//evil.invalid", "/ui"), ("https://evil.invalid", "/ui"), ("/ui/%0D", "/ui")]
    {
        let signed_in = send(&served, "POST /ui/sign-in", "", &format!("token=admin&next={next}"));
        let cookie = header(&signed_in, "set-cookie");
        assert!(cookie.ends_with("HttpOnly; SameSite=Strict") && !cookie.contains("admin"), "{cookie}");
        assert_eq!(header(&signed_in, "location"), goes_to);
    }
    let behind_tls = send(&served, "POST /ui/sign-in", "origin: https://here\r\n", "token=admin");
    assert!(header(&behind_tls, "set-cookie").ends_with("; Secure"));

    let link = served.0.sign_in_link(Digest::of("admin")).unwrap();
    let path = link.strip_prefix(&served.0.url()).unwrap();
    assert!(send(&served, &format!("GET {path}"), "", "").headers().contains_key("set-cookie"));
    assert_eq!(send(&served, &format!("GET {path}0"), "", "").status(), 403);

    let admin = Browser::of(&served, "admin");
    assert_eq!(send(&served, "POST /v1/observe", &admin.cookie, "").status(), 401);
    admin.post("/ui/sign-out", "");
    assert_eq!(admin.get("/ui").status(), 401);
}

#[test]
fn a_forged_request_changes_nothing() {
    let world = waiting();
    let served = world.serve("[server]\norigins = ['http://app']");
    let (admin, other) = (Browser::of(&served, "admin"), Browser::of(&served, "admin"));
    let form = format!("{APPROVE}&form_key={}", admin.form_key());
    for (headers, form) in [
        ("", APPROVE),
        ("", &format!("{APPROVE}&form_key={}", other.form_key())),
        ("origin: http://here:1\r\n", &form),
        ("origin: http://app\r\n", &form),
        ("origin: null\r\n", &form),
        ("sec-fetch-site: same-site\r\n", &form),
    ] {
        let refused = send(&served, "POST /ui/decide", &format!("{}{headers}", admin.cookie), form);
        assert_eq!((refused.status().as_u16(), refused.headers().get("access-control-allow-origin")), (403, None));
    }
    assert_eq!(admin.get(&format!("/ui/decide?{form}")).status(), 404);
    assert_eq!(send(&served, "POST /ui/decide", "", &form).status(), 401);
    assert!(world.archive.run(&"r".parse().unwrap()).unwrap().gate().is_some());
    assert_eq!(
        send(&served, "POST /ui/decide", &format!("{}origin: http://here\r\n", admin.cookie), &form).status(),
        303
    );
}

#[test]
fn a_subject_gets_only_what_the_api_would_give_it() {
    let world = waiting();
    world.material("material://shop/secret", "hunter2");
    world.archive.append(&stream("shop/log"), "hunter2").unwrap();
    let subjects = [
        subject("outsider", ALL, &["blog"]),
        subject("reader", &["read"], &["*"]),
        subject("blind", &["approve"], &["*"]),
    ];
    let served = world.serve(&subjects.concat());
    let [outsider, reader, blind] = ["outsider", "reader", "blind"].map(|name| Browser::of(&served, name));
    for address in [
        "/ui/run?id=r",
        "/ui/rom?id=material://shop/secret",
        "/ui/stream?id=stream://shop/log",
        "/ui/stream/new?id=stream://shop/log",
        "/ui/download?id=r",
        "/ui/download?id=material://shop/secret",
        "/ui/download?id=stream://shop/log&seq=0&proof=1",
    ] {
        assert_eq!(
            [&reader, &outsider, &blind].map(|it| it.get(address).status().as_u16()),
            [200, 404, 404],
            "{address}"
        );
    }
    for address in ["/ui", "/ui/runs", "/ui/records?prefix=material://", "/ui/records?text=UNTER"] {
        assert_eq!(
            [&reader, &outsider, &blind].map(|it| it.page(address).contains("shop")),
            [true, false, false],
            "{address}"
        );
    }
    assert_eq!([&reader, &outsider].map(|it| it.page("/ui/archive").contains("Verify now")), [true, false]);
    assert_eq!(outsider.post("/ui/verify", "").status(), 403);
    assert!(!reader.page("/ui/run?id=r").contains("name=\"action\""));
    for (browser, status) in [(&outsider, 404), (&reader, 403), (&blind, 404)] {
        for form in [APPROVE, "id=r&gate=r:1&action=reject", "id=r&action=cancel"] {
            assert_eq!(browser.post("/ui/decide", form).status(), status, "{form}");
        }
    }
    assert!(world.archive.run(&"r".parse().unwrap()).unwrap().gate().is_some());
}

#[test]
fn revoking_a_token_ends_its_sessions_at_once() {
    let (world, folder) = (waiting(), tempfile::tempdir().unwrap());
    let path = folder.path().join("romdb.toml");
    std::fs::write(&path, subject("alice", ALL, &["*"])).unwrap();
    let served =
        Served(romdb::Server::start(&world.host, &ServerConfig::load(&path).unwrap().listen("127.0.0.1:0")).unwrap());
    let alice = Browser::of(&served, "alice");
    assert!(alice.page("/ui").contains(">Approve<"));
    std::fs::write(&path, subject("alice", &["read"], &["*"])).unwrap();
    assert_eq!(alice.post("/ui/decide", APPROVE).status(), 403);
    std::fs::write(&path, "").unwrap();
    assert_eq!(alice.get("/ui").status(), 401);
}

#[test]
fn a_request_that_waits_gets_no_event_from_after_its_token_was_revoked() {
    let (world, folder) = (World::new(), tempfile::tempdir().unwrap());
    let path = folder.path().join("romdb.toml");
    std::fs::write(&path, subject("alice", ALL, &["*"])).unwrap();
    world.archive.append(&stream("shop/log"), "before").unwrap();
    let served =
        Served(romdb::Server::start(&world.host, &ServerConfig::load(&path).unwrap().listen("127.0.0.1:0")).unwrap());
    let alice = Browser::of(&served, "alice");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| alice.get("/ui/stream/new?id=stream://shop/log&from=1"));
        // The request is refused whether or not it has begun to wait.
        std::thread::sleep(std::time::Duration::from_millis(300));
        std::fs::write(&path, "").unwrap();
        world.archive.append(&stream("shop/log"), "afterwards").unwrap();
        assert_eq!(waiting.join().unwrap().status(), 401);
    });
}

#[test]
fn a_server_whose_key_cannot_write_offers_only_decisions() {
    let (mut world, key) = (waiting(), romdb::Key::generate().unwrap());
    world.archive.add_key("desk", key.public_key(), &[romdb::Role::Approve]).unwrap();
    let options = romdb::OpenOptions::new().trust(world.archive.verifier_key().clone());
    world.host = romdb::Host::new(&options.open(world.archive.path(), key).unwrap());
    let served = world.serve("");
    let page = Browser::of(&served, "admin").page("/ui/run?id=r");
    assert!(page.contains(">Approve<") && !page.contains("Cancel"), "{page}");
    assert_eq!(header(&send(&served, "GET /", "", ""), "location"), "/ui");
}

#[test]
fn of_two_people_who_retry_one_call_only_the_first_makes_it() {
    let (mut world, calls) = (World::new(), std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0)));
    let counted = calls.clone();
    world.host = world.host.capability("Send", move |_| {
        counted.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        Err(CallError::unknown("no answer"))
    });
    world.plan("dsl://shop/p", &["Send"]);
    let run = world.run("dsl://shop/p", "r");
    let served = world.serve("");
    let admin = Browser::of(&served, "admin");
    let page = admin.page("/ui");
    let form = format!(
        "id=r&action=retry&reason=not+booked&call={}&updated_at={}",
        field(&page, "call"),
        field(&page, "updated_at")
    );
    assert_eq!(admin.post("/ui/decide", &form).status(), 303);
    served.user("admin").ok("/runs/r", "run.inspect", json!({"wait_ms": 10_000}));
    let stale = Browser::of(&served, "admin").post("/ui/decide", &form);
    assert!(stale.status() == 409 && body(&stale).contains("not booked"), "{}", body(&stale));
    assert_eq!(calls.load(std::sync::atomic::Ordering::Relaxed), 2);

    // A cancelled run's call is settled with its reason too.
    world.archive.cancel(run.id(), "").unwrap();
    let form = format!("id=r&action=fail&code=GONE&reason=never+came&call={}", field(&page, "call"));
    assert_eq!(admin.post("/ui/decide", &form).status(), 303);
    let settled = world.archive.run(run.id()).unwrap();
    assert_eq!((settled.status(), settled.call_in_doubt()), (&Status::Cancelled, None));
    assert!(admin.page("/ui/run?id=r").contains("never came"));
    assert!(world.archive.verify_with(&romdb::VerifyOptions::new().deep(true)).unwrap().is_ok());
}

#[test]
fn a_download_has_the_exact_bytes_under_a_safe_name_and_its_proof_checks() {
    let (world, large) = (World::new(), "<script>é".repeat(1 << 20).into_bytes());
    world.material("material://shop/a\"b;\u{202e}é.html", large.clone());
    world.material("material://shop/empty", "");
    world.archive.append(&stream("shop/log"), &large[1..]).unwrap();
    let served = world.serve("");
    let admin = Browser::of(&served, "admin");
    let address = "/ui/download?id=material://shop/a%22b%3B%E2%80%AE%C3%A9.html";
    let file = admin.get(address);
    assert!(*file.body() == large && header(&file, "content-type") == "application/octet-stream");
    assert_eq!(header(&file, "content-disposition"), "attachment; filename*=UTF-8''a%5Fb%5F%5F%C3%A9%2Ehtml");
    assert!(admin.get("/ui/download?id=stream://shop/log&seq=0").body()[..] == large[1..]);
    assert_eq!(admin.page("/ui/download?id=material://shop/empty"), "");
    let proof: romdb::Proof = admin.page(&format!("{address}&proof=1")).parse().unwrap();
    proof.check(world.archive.verifier_key(), &large).unwrap();
}

#[test]
fn a_bad_address_gets_a_page_that_names_the_cause() {
    let world = waiting();
    let served = world.serve("");
    let admin = Browser::of(&served, "admin");
    for (address, status, words) in [
        ("/ui/run", 400, "`id` is missing"),
        ("/ui/runs?since=yesterday", 400, "neither a date nor a time"),
        ("/ui/runs?status=%3Cb%3E", 400, "&lt;b&gt;"),
        ("/ui/records?label=%FF", 400, "label"),
        ("/ui/stream?id=stream://a/b&from=-1", 404, "no stream stream://a/b"),
        ("/ui/run?id=r&after=x", 200, "`after` is not"),
        ("/ui/a/b", 404, "no such page"),
    ] {
        let page = admin.get(address);
        assert!(page.status() == status && body(&page).contains(words), "{address}: {} {}", page.status(), body(&page));
    }
}

#[test]
fn health_needs_no_token_and_metrics_need_the_right_to_read() {
    let world = waiting();
    let served =
        world.serve(&[subject("writer", &["append"], &["*"]), subject("member", &["read"], &["blog"])].concat());
    assert_eq!(body(&send(&served, "GET /healthz", "", "")), "ok\n");
    let metrics = |token| send(&served, "GET /metrics", &format!("authorization: Bearer {token}\r\n"), "");
    assert_eq!(["guess", "writer"].map(|token| metrics(token).status().as_u16()), [401, 403]);
    let (member, admin) = (metrics("member"), metrics("admin"));
    assert!(body(&member).contains("romdb_requests_total{status=\"403\"} 1\n") && !body(&member).contains("runs"));
    assert!(body(&admin).contains("romdb_unfinished_runs{status=\"suspended\"} 1\n"), "{}", body(&admin));
}
