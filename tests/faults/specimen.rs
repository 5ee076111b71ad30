//! A cleanly closed archive with something in every table, and the ways in which it is damaged.

use fastrand::Rng;
use romdb::{Archive, Call, EraseOptions, History, HistoryOptions, Host, Key, Result, Role, RomId, Timestamp, Turn};

use crate::common::Scratch;
use crate::root;

const PAGE: usize = 4096;
/// redb's header, with its two commit slots.
const HEADER: usize = 320;
const PAYING: &str = r#"{"type": "Pipeline", "steps": [
    {"type": "CallCapability", "name": "Pay"}, {"type": "Suspend", "reason": "check"}, {"type": "Step", "name": "end"}]}"#;
const PLAIN: &str = r#"{"type": "Pipeline", "steps": [{"type": "Step", "name": "only"}]}"#;

pub struct Specimen {
    pub file: Vec<u8>,
    pub roms: Vec<(RomId, Vec<u8>)>,
    /// From before the runs.
    pub checkpoint: String,
    /// The offsets of the pages that were ever written, and of those among them that begin a node of a tree.
    written: Vec<usize>,
    nodes: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Damage {
    Flip { at: usize, mask: u8 },
    Truncate(usize),
}

impl Specimen {
    pub fn new() -> Result<Self> {
        let scratch = Scratch::new();
        let checkpoint = fill(&Archive::create(scratch.db(), root())?)?;
        // The last commit is a save, so that a file that falls back to the one before reads differently.
        let archive = Archive::open(scratch.db(), root())?;
        archive.save_material(&"material://docs/last".parse()?, "the last word")?;
        let kept = archive.list("").collect::<Result<Vec<_>>>()?.into_iter().filter(|rom| !rom.is_erased());
        let roms = kept.map(|rom| Ok((rom.id().clone(), archive.read(rom.id())?))).collect::<Result<_>>()?;
        drop(archive);

        let file = scratch.read("archive.romdb");
        let pages = (PAGE..file.len()).step_by(PAGE);
        let written: Vec<_> = pages.filter(|&at| file[at..at + PAGE] != [0; PAGE]).collect();
        let nodes = written.iter().copied().filter(|&at| matches!(file[at], 1 | 2)).collect();
        Ok(Self { file, roms, checkpoint, written, nodes })
    }

    /// Most of a file is content or unused, so the header and the starts of nodes get more than their share.
    pub fn damage(&self, seed: u64) -> Damage {
        let mut rng = Rng::with_seed(seed);
        let (page, node) = (*rng.choice(&self.written).unwrap(), *rng.choice(&self.nodes).unwrap());
        let used = self.file[node..node + PAGE].iter().rposition(|byte| *byte != 0).unwrap();
        let mask = if rng.bool() { 1 << rng.u8(..8) } else { rng.u8(1..) };
        let at = match seed % 10 {
            0 => {
                let lengths = [rng.usize(..PAGE), page, page + rng.usize(..PAGE), rng.usize(..self.file.len())];
                return Damage::Truncate(rng.choice(lengths).unwrap());
            }
            1 => rng.usize(..HEADER),
            2 => node + rng.usize(..8),
            3 | 4 => node + rng.usize(..128),
            5..=8 => node + rng.usize(..=used),
            _ => page + rng.usize(..PAGE),
        };
        Damage::Flip { at, mask }
    }

    /// Damage that few seeds hit: to a branch's link and key, to the first name under a prefix, and to the leaves with
    /// one entry, among which are redb's lists of free pages.
    pub fn pointed(&self) -> Vec<Damage> {
        let (file, mut flips) = (&self.file, Vec::new());
        for &node in &self.nodes {
            let keys = usize::from(file[node + 2]);
            let find = |text: &[u8]| file[node..node + PAGE].windows(text.len()).position(|bytes| bytes == text);
            match (file[node], find(b"rom/material/"), find(b"rom/material/docs/last")) {
                (2, Some(key), _) => flips.extend([(node + 8 + 16 * (keys + 1) + 1, 64), (node + key, 128)]),
                (1, _, Some(key)) => flips.push((node + key + 13, 4)),
                (1, ..) if keys == 1 => flips.push((node + 6, 16)),
                _ => {}
            }
        }
        flips.into_iter().map(|(at, mask)| Damage::Flip { at, mask }).collect()
    }

    pub fn with(&self, damage: Damage) -> Vec<u8> {
        let mut file = self.file.clone();
        match damage {
            Damage::Flip { at, mask } => file[at] ^= mask,
            Damage::Truncate(length) => file.truncate(length),
        }
        file
    }
}

fn fill(archive: &Archive) -> Result<String> {
    let mut batch = archive.batch();
    // Enough names that the indexes have branch pages.
    for number in 0..120 {
        batch.add_material(&format!("material://notes/n{number:03}").parse()?, format!("note {}\n", number % 100))?;
    }
    let secret: RomId = "material://docs/secret".parse()?;
    batch.add_material(&secret, "to be erased")?;
    batch
        .add_material(&"material://docs/long".parse()?, (0..7000).map(|n| format!("line {n}\n")).collect::<String>())?;
    batch.commit()?;
    let turns = ["user", "assistant"].map(|role| Turn::new(role, "a note on refunds", Timestamp::UNIX_EPOCH));
    archive.save_history(History::from_turns(&"history://chats/one".parse()?, &turns, &HistoryOptions::new())?)?;
    archive.add_key("build-bot", Key::from_seed(&[2; 32]).public_key(), &[Role::Write])?;
    archive.revoke_key("build-bot")?;
    let checkpoint = archive.checkpoint()?.to_string();

    let host = Host::new(archive).capability("Pay", |call: &Call| Ok(call.input().with("paid", "yes")));
    host.save_plan(&"dsl://agent/plain".parse()?, PLAIN)?;
    let plan = host.save_plan(&"dsl://agent/paying".parse()?, PAYING)?;
    for run in ["done", "refused", "waiting"] {
        let _ = host.run(plan.id()).id(run.parse()?).start()?;
    }
    let _ = archive.approve(&"done:1".parse()?, "fine")?;
    let _ = host.resume(&"done".parse()?)?;
    let _ = archive.reject(&"refused:1".parse()?, "too much")?;
    archive.dump_as(&"done".parse()?, &"dump://runs/done".parse()?)?;
    // Erasing rewrites the file, which leaves few free pages for damage to be wasted on.
    archive.erase([&secret], &EraseOptions::new("asked"))?;
    Ok(checkpoint)
}
