//! A cleanly closed archive with something in every table, and the ways in which it is damaged.

use fastrand::Rng;
use romdb::{Archive, Call, EraseOptions, History, HistoryOptions, Host, Key, Result, Role, RomId, Timestamp, Turn};

use crate::common::Scratch;
use crate::{root, streams};

const PAGE: usize = 4096;
/// How every head and mark begins.
const TAG: &[u8] = b"\xf7romdb";
const PAYING: &str = r#"{"type": "Pipeline", "steps": [
    {"type": "CallCapability", "name": "Pay"}, {"type": "Suspend", "reason": "check"}, {"type": "Step", "name": "end"}]}"#;
const PLAIN: &str = r#"{"type": "Pipeline", "steps": [{"type": "Step", "name": "only"}]}"#;

pub struct Specimen {
    pub file: Vec<u8>,
    pub roms: Vec<(RomId, Vec<u8>)>,
    /// What [`streams::answers`] gives.
    pub of_streams: Vec<String>,
    /// From before the runs.
    pub checkpoint: String,
    /// The offsets of the heads and marks, and of the leaves.
    heads: Vec<usize>,
    leaves: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Damage {
    Flip { at: usize, mask: u8 },
    ZeroPage(usize),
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
        let of_streams = streams::answers(&archive).into_iter().collect::<Result<_>>()?;
        drop(archive);

        let file = scratch.read("archive.romdb");
        let find = |text: &[u8]| Vec::from_iter(memchr::memmem::find_iter(&file, text));
        // A leaf in its compact form has no JSON, only an id.
        let (heads, leaves) = (find(TAG), [find(br#""kind":"#), find(b"material://"), find(b"stream://")].concat());
        Ok(Self { file, roms, of_streams, checkpoint, heads, leaves })
    }

    /// Most of a file is content or index, so the header, the heads and the leaves get more than their share.
    pub fn damage(&self, seed: u64) -> Damage {
        let mut rng = Rng::with_seed(seed);
        let (head, leaf) = (*rng.choice(&self.heads).unwrap(), *rng.choice(&self.leaves).unwrap());
        let (anywhere, mask) = (rng.usize(..self.file.len()), if rng.bool() { 1 << rng.u8(..8) } else { rng.u8(1..) });
        let at = match seed % 10 {
            0 => {
                let lengths = [rng.usize(..PAGE), head, anywhere];
                return Damage::Truncate(rng.choice(lengths).unwrap());
            }
            1 => return Damage::ZeroPage(anywhere / PAGE),
            2 => rng.choice([0, PAGE]).unwrap() + rng.choice([0, 512, 1024]).unwrap() + rng.usize(..128),
            3 | 4 => head + rng.usize(..40),
            5..=7 => leaf + rng.usize(..40) - 20,
            _ => anywhere,
        };
        Damage::Flip { at, mask }
    }

    pub fn with(&self, damage: Damage) -> Vec<u8> {
        let mut file = self.file.clone();
        match damage {
            Damage::Flip { at, mask } => file[at] ^= mask,
            Damage::ZeroPage(page) => file.chunks_mut(PAGE).nth(page).unwrap().fill(0),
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
    archive.erase([&secret], &EraseOptions::new("asked"))?;
    streams::write_older(archive)?;
    // This leaves no free pages for damage to be wasted on.
    archive.compact()?;
    // A compaction leaves no pieces, so these come after it.
    let compressing = archive.compressing(true);
    compressing.save_material(&"material://docs/compressed".parse()?, "a line that repeats\n".repeat(100))?;
    compressing.save_from(&"material://docs/uploaded".parse()?, "0123456789".repeat(420_000).as_bytes())?;
    streams::write_newer(archive).map(|()| checkpoint)
}
