//! A folder with an archive and shell-script capabilities, whose calls are noted and can be held up.

use std::ops::Deref;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use romdb::Archive;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value as Json;

use crate::common::Scratch;
use crate::support::plan;

/// Notes the call, waits while there is a file `hold-NAME`, and prints `done`.
const SCRIPT: &str = r#"
echo "$1 $(sed 's/.*"call":"\([0-9a-f]*\)".*/\1/')" >> calls
while [ -e "hold-$1" ]; do sleep 0.05; done
printf done
"#;

pub struct Shop(Scratch);

impl Shop {
    /// Each capability is a name and more lines for its table. It puts `done` under its name.
    pub fn new(capabilities: &[(&str, &str)]) -> Self {
        let shop = Self(Scratch::new());
        shop.write("act.sh", SCRIPT);
        shop.write("calls", "");
        shop.configure(capabilities);
        shop.ok(&["init"]);
        shop
    }

    pub fn configure(&self, capabilities: &[(&str, &str)]) {
        let table = |(name, more): &(&str, &str)| {
            format!("[capability.{name}]\ncommand = ['sh', 'act.sh', '{name}']\nstdout = '{name}'\n{more}\n")
        };
        self.write("romdb.toml", capabilities.iter().map(table).collect::<String>());
    }

    /// Saves a plan as `dsl://t/NAME`.
    pub fn save(&self, name: &str, steps: impl Into<Vec<Json>>) {
        self.ok(&["put", &format!("dsl://t/{name}"), self.write("plan.json", plan(steps).to_string())]);
    }

    /// A handle in the test's own process.
    pub fn archive(&self) -> Archive {
        Archive::open(self.db(), self.key()).unwrap()
    }

    /// The JSON of a command that must exit with `code`.
    #[track_caller]
    pub fn exits(&self, code: i32, args: &[&str]) -> Json {
        self.run_json(args).exits(code).json()
    }

    /// As [`Scratch::command`], but started by the program and arguments in `wrapper`.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub fn under(&self, wrapper: &[&str], args: &[&str]) -> Command {
        let (romdb, mut command) = (self.command(args), Command::new(wrapper[0]));
        command.args(&wrapper[1..]).arg(romdb.get_program()).args(args).current_dir(self.folder());
        for (name, value) in romdb.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The name and id of each call so far.
    pub fn calls(&self) -> Vec<(String, String)> {
        let calls = String::from_utf8(self.read("calls")).unwrap();
        calls.lines().filter_map(|line| line.split_once(' ')).map(|(name, id)| (name.into(), id.into())).collect()
    }

    /// The names of the calls so far, joined by spaces.
    pub fn called(&self) -> String {
        self.calls().into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(" ")
    }

    /// Starts a command, and returns once it sits in a call to `name`.
    pub fn held_in(&self, name: &str, args: &[&str]) -> Child {
        let count = || self.calls().iter().filter(|call| call.0 == name).count();
        self.write(&format!("hold-{name}"), "");
        let (before, child) = (count(), self.spawn(&[&["--json"], args].concat()));
        eventually(|| count() > before);
        child
    }

    pub fn release(&self, name: &str) {
        std::fs::remove_file(self.path(&format!("hold-{name}"))).unwrap();
    }

    /// A run, as `runs` lists it.
    pub fn listed(&self, id: &str) -> Json {
        self.lines(&["runs"]).into_iter().find(|run| run["run"] == id).unwrap()
    }

    #[track_caller]
    pub fn verify(&self) {
        self.ok(&["verify", "--deep"]);
    }
}

impl Deref for Shop {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_says(json: &Json, words: &str) {
    assert!(json["message"].as_str().is_some_and(|message| message.contains(words)), "{:.3000}", json.to_string());
}
