//! The server over loopback: what each list costs at 1,000 and at 1,000,000 records, as a ratio, and the rate of 64
//! clients that read and propose for 30 s.
//!
//! With `--quick`, or under `cargo test`, the large archive has 5,000 records and the clients work for 2 s.

mod lists;
mod site;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/server/wire.rs"]
mod wire;

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::site::{NAMESPACES, Reach, Shape, Site};
use crate::wire::Connection;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// It has many runs for its size, so that every list fills a page in one namespace.
const SMALL: Shape = Shape { rounds: 2, waiting: 52, finished: 104, events: 64, materials: 280, erased: 10 };
const LARGE: Shape = Shape { rounds: 1000, waiting: 2, finished: 48, events: 190, materials: 760, erased: 1 };
const QUICK: Shape = Shape { rounds: 2, events: 344, materials: 2000, ..SMALL };
const PAGE: u64 = 100;
const CLIENTS: u64 = 64;

fn main() -> Result<()> {
    let has = |flag| std::env::args().any(|argument| argument == flag);
    let (large, samples, seconds) = if has("--bench") && !has("--quick") { (LARGE, 300, 30) } else { (QUICK, 2, 2) };
    let began = Instant::now();
    let sites = [Site::new(&SMALL)?, Site::new(&large)?];
    println!("made archives of {} and of {} records in {:.1?}", SMALL.records(), large.records(), began.elapsed());

    println!("each figure is the median of {samples} requests, taken in turns: small, large, and their ratio");
    lists::compare(&sites, samples);
    println!("other requests");
    let compare = |what, request: &dyn Fn(&Site, &mut Connection, &mut Rng)| {
        println!("  {what:32} {}", ratio(&sites, Reach::Everything, samples, request));
    };
    compare("observe, the whole tree", &|_, connection, _| {
        let (status, tree) = connection.observe("/", 3);
        assert_eq!((status, length(&tree["children"][0]["children"][3]["children"])), (200, NAMESPACES));
    });
    compare("observe, a random ROM", &|site, connection, random| {
        assert_eq!(connection.observe(&format!("/rom/material/{}", site.pick(random, 0)), 0).0, 200);
    });
    compare("list, 100 from a random ROM on", &|site, connection, random| {
        let arguments = json!({"after": format!("material://{}", site.pick(random, PAGE)), "limit": PAGE});
        let (_, page) = connection.call("/rom/material", "collection.list", arguments);
        assert_eq!(length(&page["result"]["value"]["items"]), PAGE);
    });
    load(&sites[1], Duration::from_secs(seconds))
}

fn length(list: &Value) -> u64 {
    list.as_array().map_or(0, Vec::len) as u64
}

/// The median time of `request` at each site, and their ratio.
fn ratio(
    sites: &[Site; 2],
    reach: Reach,
    samples: usize,
    request: impl Fn(&Site, &mut Connection, &mut Rng),
) -> String {
    let mut sides = sites.each_ref().map(|site| (site, site.connect(reach), Vec::new()));
    let mut random = Rng::with_seed(1);
    for _ in 0..samples {
        for (site, connection, times) in &mut sides {
            let began = Instant::now();
            request(site, connection, &mut random);
            times.push(began.elapsed());
        }
    }
    let [small, large] = sides.map(|(_, _, times)| quantile(times, 0.5).as_secs_f64() * 1000.0);
    format!("{small:6.2} ms {large:6.2} ms {:5.2}", large / small)
}

fn quantile(mut times: Vec<Duration>, share: f64) -> Duration {
    times.sort();
    times[(times.len() as f64 * share) as usize]
}

/// Each client proposes a new plan after every three reads, on a connection of its own.
fn load(site: &Site, duration: Duration) -> Result<()> {
    let began = Instant::now();
    let client = |client| {
        let (mut connection, mut random, mut answers) =
            (site.connect(Reach::Everything), Rng::with_seed(client), Vec::new());
        while began.elapsed() < duration || answers.len() < 4 {
            let (asked, turn) = (Instant::now(), answers.len());
            let is_proposal = turn % 4 == 3;
            let (status, body) = if is_proposal {
                let plan = json!({"type": "Pipeline", "steps": [{"type": "Step", "name": format!("{client}-{turn}")}]});
                let arguments = json!({"id": format!("dsl://load/{client}-{turn}"), "plan": plan.to_string()});
                connection.call("/rom/dsl", "plans.propose", arguments)
            } else {
                connection.call(&format!("/rom/material/{}", site.pick_unerased(&mut random)), "rom.read", json!({}))
            };
            answers.push((status, body["result"]["$case"] == "ok", is_proposal, asked.elapsed()));
            if status != 200 {
                connection = site.connect(Reach::Everything);
            }
        }
        answers
    };
    let answers: Vec<_> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|number| scope.spawn(move || client(number))).collect();
        clients.into_iter().flat_map(|client| client.join().expect("a client failed")).collect()
    });
    let seconds = began.elapsed().as_secs_f64();

    let mut statuses = BTreeMap::<u16, u64>::new();
    for &(status, ..) in &answers {
        *statuses.entry(status).or_default() += 1;
    }
    let server_errors: u64 = statuses.range(500..).map(|(_, count)| count).sum();
    let failed = answers.iter().filter(|(_, is_ok, ..)| !is_ok).count();
    println!("{CLIENTS} clients for {seconds:.1} s: {:.0} requests/s", answers.len() as f64 / seconds);
    println!("  statuses {statuses:?}, of which 5xx: {server_errors}; not ok: {failed}");
    let [_, proposals] = [("reads", false), ("proposals", true)].map(|(what, is_proposal)| {
        let times: Vec<_> = answers.iter().filter(|it| it.1 && it.2 == is_proposal).map(|it| it.3).collect();
        let (count, median, tail) = (times.len(), quantile(times.clone(), 0.5), quantile(times, 0.99));
        println!("  {what}: {:.0}/s, median {median:.1?}, 99th percentile {tail:.1?}", count as f64 / seconds);
        count as u64
    });
    let report = site.archive.verify()?.into_result()?;
    println!("  the archive verifies, with {} ROMs", report.roms());
    assert_eq!((server_errors, failed, report.roms()), (0, 0, site.plans + site.materials + proposals));
    Ok(())
}
