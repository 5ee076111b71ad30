//! The console's lists. Each is timed as a page of the console, and as the operation that gives the same rows.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::site::{LABEL, NAMESPACES, Reach, Site};
use crate::wire::Connection;
use crate::{length, ratio};

struct List {
    name: &'static str,
    page: &'static str,
    /// The object's path, and the operation.
    call: (&'static str, &'static str),
    /// How many rows the first page has, for each [`Reach`]. With 0, that subject has no such list.
    rows: [u64; 2],
    /// The operation's arguments, from which the page's are made.
    arguments: fn(&Site, &mut Rng) -> Value,
}

fn lists() -> Vec<List> {
    let list = |name, page, call, rows, arguments| List { name, page, call, rows, arguments };
    let runs = |name, arguments| list(name, "/ui/runs", ("/runs", "runs.newest"), [50, 50], arguments);
    let records = |name, rows, arguments| list(name, "/ui/records", ("/", "browsing.browse"), rows, arguments);
    let events = ("/streams/ns0/log", "stream.events");
    vec![
        list("waiting", "/ui", ("/runs", "runs.waiting"), [10, 10], |_, _| json!({})),
        runs("runs", |_, _| json!({})),
        runs("runs, failed", |_, _| json!({"status": "failed"})),
        runs("runs, suspended", |_, _| json!({"status": "suspended"})),
        records("records, top level", [3, 3], |_, _| json!({})),
        records("records, namespaces", [NAMESPACES, 1], |_, _| json!({"prefix": "material://"})),
        records("records, a random folder", [50, 50], |site, random| json!({"prefix": site.pick_folder(random)})),
        records("records, by label", [50, 50], |_, _| json!({"labels": [LABEL]})),
        records("records, of the last round", [50, 50], |site, _| json!({"since": site.times[site.times.len() - 2]})),
        records("records, of a random round", [50, 50], |site, random| {
            let round = random.usize(1..site.times.len());
            json!({"since": site.times[round - 1], "until": site.times[round]})
        }),
        records(
            "records, a folder by time",
            [50, 50],
            |site, random| json!({"prefix": site.pick_folder(random), "since": site.times[0]}),
        ),
        records(
            "records, old folders by time",
            [50, 50],
            |site, _| json!({"prefix": "material://ns0/00", "since": site.times[0]}),
        ),
        list("a stream's last events", "/ui/stream?id=stream://ns0/log", events, [50, 50], |_, _| json!({"last": 50})),
        list("erasures", "/ui/archive", ("/ledger", "audit.erasures"), [20, 0], |_, _| json!({})),
    ]
}

pub fn compare(sites: &[Site; 2], samples: usize) {
    for site in sites {
        let (mut connection, began) = (site.connect(Reach::Everything), std::time::Instant::now());
        let mut usage = || connection.call("/ledger", "audit.usage", json!({})).1["result"]["value"].take();
        while usage().get("progress").is_some() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        println!("counted {} leaves in {:.1?}", usage()["latest"]["stats"]["leaves"]["count"], began.elapsed());
    }
    for (reach, who) in [(Reach::Everything, "every namespace"), (Reach::OneNamespace, "one namespace")] {
        println!("{who}: the console's page, and then the operation");
        for List { name, page, call: (path, operation), rows, arguments } in lists() {
            let rows = rows[reach as usize];
            if rows == 0 {
                continue;
            }
            let of_page = ratio(sites, reach, samples, |site, connection, random| {
                let html = get(connection, &address(page, &arguments(site, random)));
                assert_eq!(count_rows(&html), rows, "{name}: {html}");
            });
            let of_call = ratio(sites, reach, samples, |site, connection, random| {
                let mut arguments = arguments(site, random);
                arguments["limit"] = json!(rows);
                let (_, answer) = connection.call(path, operation, arguments);
                assert_eq!(length(&answer["result"]["value"]["items"]), rows, "{name}: {answer}");
            });
            println!("  {name:32} {of_page}   {of_call}");
        }
    }
}

/// The address of `page` with the fields that an operation's `arguments` stand for.
fn address(page: &str, arguments: &Value) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(arguments["labels"][0].as_str().map(|label| ("label", label)));
    for name in ["status", "prefix", "since", "until"] {
        query.extend_pairs(arguments[name].as_str().map(|text| (name, text)));
    }
    let query = query.finish();
    if query.is_empty() { page.to_owned() } else { format!("{page}?{query}") }
}

fn get(connection: &mut Connection, address: &str) -> String {
    connection.send(connection.head(address).replacen("POST", "GET", 1) + "\r\n");
    let response = connection.receive();
    assert_eq!(response.status(), 200, "{address}");
    String::from_utf8(response.into_body()).expect("a page is UTF-8")
}

/// How many elements have the class `row`.
fn count_rows(html: &str) -> u64 {
    let classes = html.split(" class=\"").skip(1).filter_map(|rest| rest.split('"').next());
    classes.filter(|names| names.split(' ').any(|name| name == "row")).count() as u64
}
