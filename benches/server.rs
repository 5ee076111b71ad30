//! The server over loopback: what `observe` and a page of `list` cost at 1,000 and at 1,000,000 ROMs, as a ratio, and
//! the rate of 64 clients that read and propose for 30 s.
//!
//! With `--quick`, or under `cargo test`, the large archive has 10,000 ROMs and the clients work for 2 s.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/server/wire.rs"]
mod wire;

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, Instant};

use fastrand::Rng;
use romdb::{Archive, Host, Key, Right, Server, ServerConfig, Subject, Token};
use serde_json::{Value, json};

use crate::wire::Connection;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SMALL: u64 = 1000;
const NAMESPACES: u64 = 5;
const PAGE: u64 = 100;
const BATCH: u64 = 10_000;
const CLIENTS: u64 = 64;

/// A served archive whose materials are spread evenly over the namespaces.
struct Site {
    server: Server,
    archive: Archive,
    token: Token,
    roms: u64,
    _folder: tempfile::TempDir,
}

impl Site {
    fn new(roms: u64) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let archive = Archive::create(folder.path().join("bench.romdb"), Key::generate()?)?;
        for first in (0..roms).step_by(BATCH as usize) {
            let mut batch = archive.batch();
            for number in first..roms.min(first + BATCH) {
                let name = name(number % NAMESPACES, number / NAMESPACES);
                batch.add_material(&format!("material://{name}").parse()?, format!("{name:256}"))?;
            }
            batch.commit()?;
        }
        let (subject, token) = (Subject::new("bench")?.rights([Right::Read, Right::Propose]), Token::generate()?);
        let config = ServerConfig::new().listen("127.0.0.1:0").subject(subject.namespace("*")?, token.hash())?;
        Ok(Self { server: Server::start(&Host::new(&archive), &config)?, archive, token, roms, _folder: folder })
    }

    fn connect(&self) -> Connection {
        Connection::open(self.server.address(), self.token.secret())
    }

    /// A random ROM that has at least `following` after it in its namespace.
    fn pick(&self, random: &mut Rng, following: u64) -> String {
        name(random.u64(..NAMESPACES), random.u64(..self.roms / NAMESPACES - following))
    }
}

fn name(namespace: u64, number: u64) -> String {
    format!("ns{namespace}/{number:07}")
}

fn main() -> Result<()> {
    let has = |flag| std::env::args().any(|argument| argument == flag);
    let (roms, samples, seconds) =
        if has("--bench") && !has("--quick") { (1_000_000, 2000, 30) } else { (10_000, 30, 2) };
    let sites = [Site::new(SMALL)?, Site::new(roms)?];

    println!("median of {samples} requests, at {SMALL} and at {roms} ROMs, taken in turns");
    compare("observe, the whole tree", &sites, samples, |_, connection, _| {
        let (status, tree) = connection.observe("/", 3);
        assert_eq!((status, length(&tree["children"][0]["children"][3]["children"])), (200, NAMESPACES));
    });
    compare("observe, a random ROM", &sites, samples, |site, connection, random| {
        assert_eq!(connection.observe(&format!("/rom/material/{}", site.pick(random, 0)), 0).0, 200);
    });
    compare("list, 100 from a random ROM on", &sites, samples, |site, connection, random| {
        let arguments = json!({"after": format!("material://{}", site.pick(random, PAGE)), "limit": PAGE});
        let (_, page) = connection.call("/rom/material", "collection.list", arguments);
        assert_eq!(length(&page["result"]["value"]["items"]), PAGE);
    });
    load(&sites[1], Duration::from_secs(seconds))
}

fn length(list: &Value) -> u64 {
    list.as_array().map_or(0, Vec::len) as u64
}

fn compare(what: &str, sites: &[Site; 2], samples: usize, request: impl Fn(&Site, &mut Connection, &mut Rng)) {
    let mut sides = sites.each_ref().map(|site| (site, site.connect(), Vec::new()));
    let mut random = Rng::with_seed(1);
    for _ in 0..samples {
        for (site, connection, times) in &mut sides {
            let began = Instant::now();
            request(site, connection, &mut random);
            times.push(began.elapsed());
        }
    }
    let [small, large] = sides.map(|(_, _, times)| quantile(times, 0.5));
    println!("{what:32} {small:>10.1?} {large:>10.1?}   ratio {:.2}", large.div_duration_f64(small));
}

fn quantile(mut times: Vec<Duration>, share: f64) -> Duration {
    times.sort();
    times[(times.len() as f64 * share) as usize]
}

/// Each client proposes a new plan after every three reads, on a connection of its own.
fn load(site: &Site, duration: Duration) -> Result<()> {
    let began = Instant::now();
    let client = |client| {
        let (mut connection, mut random, mut answers) = (site.connect(), Rng::with_seed(client), Vec::new());
        while began.elapsed() < duration || answers.len() < 4 {
            let (asked, turn) = (Instant::now(), answers.len());
            let is_proposal = turn % 4 == 3;
            let (status, body) = if is_proposal {
                let plan = json!({"type": "Pipeline", "steps": [{"type": "Step", "name": format!("{client}-{turn}")}]});
                let arguments = json!({"id": format!("dsl://load/{client}-{turn}"), "plan": plan.to_string()});
                connection.call("/rom/dsl", "plans.propose", arguments)
            } else {
                connection.call(&format!("/rom/material/{}", site.pick(&mut random, 0)), "rom.read", json!({}))
            };
            answers.push((status, body["result"]["$case"] == "ok", is_proposal, asked.elapsed()));
            if status != 200 {
                connection = site.connect();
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
    assert_eq!((server_errors, failed, report.roms()), (0, 0, site.roms + proposals));
    Ok(())
}
