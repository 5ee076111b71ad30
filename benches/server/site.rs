//! An archive with a known mix of ROMs, events and runs, and a server in front of it.

use std::ops::Range;

use fastrand::Rng;
use romdb::{
    Archive, Call, CallError, EraseOptions, Host, Key, Right, RomId, Server, ServerConfig, StreamId, Subject,
    Timestamp, Token,
};

use crate::Result;
use crate::wire::Connection;

pub const NAMESPACES: u64 = 2;
/// Half of the materials have this label.
pub const LABEL: &str = "case=open";
const FOLDER_ROMS: u64 = 100;

/// What an archive is made of. It is written in rounds, so that the kinds are mixed along the ledger. The numbers are
/// for one round, and are spread evenly over the namespaces.
pub struct Shape {
    pub rounds: u64,
    /// Runs that stop at a gate.
    pub waiting: u64,
    /// Runs of one call. Half succeed and half fail.
    pub finished: u64,
    pub events: u64,
    pub materials: u64,
    /// How many of the materials are erased at the end. They are all in the first namespace.
    pub erased: u64,
}

impl Shape {
    pub fn records(&self) -> u64 {
        self.rounds * (self.waiting + self.finished + self.events + self.materials)
    }
}

/// Who asks.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Everything,
    OneNamespace,
}

pub struct Site {
    server: Server,
    pub archive: Archive,
    /// A token for each [`Reach`].
    tokens: [Token; 2],
    pub materials: u64,
    pub plans: u64,
    /// When each round began, and then when the last one ended.
    pub times: Vec<Timestamp>,
    _folder: tempfile::TempDir,
}

impl Site {
    pub fn new(shape: &Shape) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let archive = Archive::create(folder.path().join("bench.romdb"), Key::generate()?)?;
        let host = Host::new(&archive)
            .capability("Send", |call: &Call| Ok(call.input().with("sent", "yes")))
            .capability("Fail", |_: &Call| Err(CallError::new("REFUSED", "the benchmark asks for a failure")));
        let gated = save_plans(&host, &[("gate", r#"{"type": "Suspend", "reason": "review"}"#)])?;
        let call = |name| format!(r#"{{"type": "CallCapability", "name": "{name}"}}"#);
        let calling = save_plans(&host, &[("send", &call("Send")), ("fail", &call("Fail"))])?;

        let mut times = vec![Timestamp::now()];
        for round in 0..shape.rounds {
            let waiting = gated.iter().cycle().take(shape.waiting as usize);
            for plan in waiting.chain(calling.iter().cycle().take(shape.finished as usize)) {
                let _ = host.run(plan).start()?;
            }
            for namespace in 0..NAMESPACES {
                let events = (0..shape.events / NAMESPACES).map(|number| format!("{round:128}{number:128}"));
                archive.append_all(&StreamId::new(&format!("ns{namespace}"), "log")?, events)?;
            }
            let (first, half) = (round * shape.materials, shape.materials / 2);
            save_materials(&archive, first..first + half)?;
            save_materials(&archive.labelling([LABEL.parse()?]), first + half..first + shape.materials)?;
            times.push(Timestamp::now());
        }
        let materials = shape.rounds * shape.materials;
        let erased = (0..materials / NAMESPACES).step_by((shape.materials / NAMESPACES / shape.erased) as usize);
        let erased = erased.map(|number| material(number * NAMESPACES));
        archive.erase(erased.collect::<Result<Vec<_>>>()?, &EraseOptions::new("the benchmark lists erasures"))?;

        let (mut config, tokens) =
            (ServerConfig::new().listen("127.0.0.1:0"), [Token::generate()?, Token::generate()?]);
        for ((name, namespace), token) in [("admin", "*"), ("member", "ns0")].into_iter().zip(&tokens) {
            let subject = Subject::new(name)?.rights([Right::Read, Right::Propose, Right::Approve]);
            config = config.subject(subject.namespace(namespace)?, token.hash())?;
        }
        let (server, plans) = (Server::start(&host, &config)?, (gated.len() + calling.len()) as u64);
        Ok(Self { server, archive, tokens, materials, plans, times, _folder: folder })
    }

    pub fn connect(&self, reach: Reach) -> Connection {
        Connection::open(self.server.address(), self.tokens[reach as usize].secret())
    }

    /// The name of a random material that has at least `following` after it in its namespace.
    pub fn pick(&self, random: &mut Rng, following: u64) -> String {
        name(random.u64(..self.materials - NAMESPACES * following))
    }

    /// The name of a random material of the second namespace, in which nothing is erased.
    pub fn pick_unerased(&self, random: &mut Rng) -> String {
        name(random.u64(..self.materials / NAMESPACES) * NAMESPACES + 1)
    }

    /// A random full folder of the first namespace.
    pub fn pick_folder(&self, random: &mut Rng) -> String {
        format!("material://ns0/{:04}/", random.u64(..self.materials / NAMESPACES / FOLDER_ROMS))
    }
}

/// Saves a plan of each named step in each namespace.
fn save_plans(host: &Host, steps: &[(&str, &str)]) -> Result<Vec<RomId>> {
    let mut plans = Vec::new();
    for (name, step) in steps {
        for namespace in 0..NAMESPACES {
            let id = format!("dsl://ns{namespace}/{name}").parse()?;
            host.save_plan(&id, format!(r#"{{"type": "Pipeline", "steps": [{step}]}}"#))?;
            plans.push(id);
        }
    }
    Ok(plans)
}

fn save_materials(archive: &Archive, numbers: Range<u64>) -> Result<()> {
    let mut batch = archive.batch();
    for number in numbers {
        batch.add_material(&material(number)?, format!("{:256}", name(number)))?;
    }
    Ok(batch.commit().map(drop)?)
}

fn material(number: u64) -> Result<RomId> {
    Ok(format!("material://{}", name(number)).parse()?)
}

fn name(number: u64) -> String {
    let (namespace, number) = (number % NAMESPACES, number / NAMESPACES);
    format!("ns{namespace}/{:04}/{:02}", number / FOLDER_ROMS, number % FOLDER_ROMS)
}
