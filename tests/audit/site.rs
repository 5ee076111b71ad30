//! An archive with some of everything, of which each test gets its own copy.

use std::sync::LazyLock;

use romdb::{
    Archive, Call, EraseOptions, ErrorKind, History, HistoryOptions, Host, Key, OpenOptions, Reader, Role, RomId, Run,
    RunId, Timestamp, Turn, VerifierKey, VerifyOptions, VerifyReport,
};

use crate::common::Scratch;

pub const ORIGIN: &str = "example.com/agents";

pub const PLAN: &str = "dsl://t/refund";
pub const PLAN_JSON: &str = r#"{"type": "Pipeline", "steps": [
    {"type": "CallCapability", "name": "Observe"},
    {"type": "Suspend", "reason": "check"},
    {"type": "CallCapability", "name": "Refund"}]}"#;
pub const POLICY: &str = "material://t/policy";
pub const POLICY_TEXT: &str = "Refunds need an approval.";
pub const NOTES: &str = "material://t/notes";
pub const NOTES_TEXT: &str = "Refunds are for everyone.";
pub const CHAT: &str = "history://t/chat";
pub const CHAT_TEXT: &str = "My card ends in 4242.";
/// What `Observe` returns.
pub const OBSERVED: &str = "balance 100";

/// The keys, named for their part.
#[derive(Clone, Copy, Debug)]
pub enum Who {
    Root = 1,
    /// `build-bot`, who may write.
    Writer,
    /// `reviewer`, who may approve.
    Approver,
    /// `retired`, who could write until a rotation.
    Retired,
    Stranger,
}

impl Who {
    pub fn key(self) -> Key {
        Key::from_seed(&[self as u8; 32])
    }
}

pub fn id(text: &str) -> RomId {
    text.parse().unwrap()
}

pub fn run_id(text: &str) -> RunId {
    text.parse().unwrap()
}

pub fn trust() -> VerifierKey {
    VerifierKey::new(ORIGIN, Who::Root.key().public_key()).unwrap()
}

pub fn host(archive: &Archive) -> Host {
    Host::new(archive)
        .capability("Observe", |call: &Call| Ok(call.input().with("seen", OBSERVED)))
        .capability("Refund", |call: &Call| Ok(call.input().with("refunded", "yes")))
}

/// Starts [`PLAN`] with a material, and so reaches its gate.
pub fn start(archive: &Archive, run: &str, material: &str) -> romdb::Result<Run> {
    host(archive).run(id(PLAN)).id(run_id(run)).material(id(material)).start()
}

pub fn history(name: &str, text: &str) -> History {
    let turns = [Turn::new("user", text, Timestamp::UNIX_EPOCH)];
    History::from_turns(&id(name), &turns, &HistoryOptions::new().tags(["secret"])).unwrap()
}

#[track_caller]
pub fn kind<T: std::fmt::Debug>(outcome: romdb::Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

/// Every id that the findings name, sorted.
pub fn affected(findings: &[romdb::Finding]) -> Vec<&str> {
    let ids: std::collections::BTreeSet<_> = findings.iter().flat_map(|finding| &finding.affects).collect();
    ids.into_iter().map(String::as_str).collect()
}

pub fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

/// A scratch folder whose default key is the root's. Dereferences to the folder, to run commands in.
pub struct Site(Scratch);

impl Site {
    /// The root has erased `material://t/gone` and rotated `retired` out, which had saved [`NOTES`]. `build-bot` has
    /// saved [`PLAN`], [`POLICY`] and [`CHAT`], and started two runs: `done`, with the policy, which `reviewer` approved
    /// and which succeeded; and `waiting`, with the notes, which is at its gate.
    pub fn new() -> Self {
        static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| Site::build().unwrap().bytes());
        let site = Self::without_archive();
        site.restore(&FILE);
        site
    }

    fn without_archive() -> Self {
        let scratch = Scratch::new();
        std::fs::create_dir_all(scratch.key_path().parent().unwrap()).unwrap();
        Who::Root.key().save(scratch.key_path()).unwrap();
        Self(scratch)
    }

    fn build() -> romdb::Result<Self> {
        let site = Self::without_archive();
        let root = OpenOptions::new().origin(ORIGIN).create(site.db(), Who::Root.key())?;
        root.save_material(&id("material://t/gone"), "gone for good")?;
        root.erase([id("material://t/gone")], &EraseOptions::new("request 1"))?;
        root.add_key("build-bot", Who::Writer.key().public_key(), &[Role::Write])?;
        root.add_key("reviewer", Who::Approver.key().public_key(), &[Role::Approve])?;
        root.add_key("retired", Who::Retired.key().public_key(), &[Role::Write])?;
        site.open(Who::Retired).save_material(&id(NOTES), NOTES_TEXT)?;
        root.revoke_key("retired")?;

        let writer = site.open(Who::Writer);
        host(&writer).save_plan(&id(PLAN), PLAN_JSON)?;
        writer.save_material(&id(POLICY), POLICY_TEXT)?;
        writer.save_history(history(CHAT, CHAT_TEXT))?;
        let done = start(&writer, "done", POLICY)?;
        site.open(Who::Approver).approve(done.gate().unwrap(), "within the policy")?;
        host(&writer).resume(done.id())?;
        start(&writer, "waiting", NOTES)?;
        Ok(site)
    }

    pub fn try_open(&self, who: Who) -> romdb::Result<Archive> {
        OpenOptions::new().trust(trust()).open(self.db(), who.key())
    }

    pub fn open(&self, who: Who) -> Archive {
        self.try_open(who).unwrap()
    }

    pub fn reader(&self) -> Reader {
        Reader::open(self.db(), trust()).unwrap()
    }

    /// The archive's file.
    pub fn bytes(&self) -> Vec<u8> {
        std::fs::read(self.db()).unwrap()
    }

    pub fn restore(&self, bytes: &[u8]) {
        std::fs::write(self.db(), bytes).unwrap();
    }

    /// The report of a deep verification, which must find no fault.
    #[track_caller]
    pub fn verified(&self) -> VerifyReport {
        let report = self.reader().verify_with(&VerifyOptions::new().deep(true)).unwrap();
        assert_eq!(report.faults(), []);
        report
    }
}

impl std::ops::Deref for Site {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}
