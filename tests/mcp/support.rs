//! A folder with `server.sh`, and a short way to run plans against it.

use serde_json::{Value as Json, json};

use crate::common::Scratch;

/// A folder in which the capabilities `T` and `Twin` are the server's tool `t`, and `U` is its tool `u`.
pub struct Bench(pub Scratch);

impl Bench {
    /// `habits` is shell text that changes what the server does.
    pub fn new(habits: &str) -> Self {
        Self::with(habits, "")
    }

    /// `settings` follows the table of `T` in `romdb.toml`.
    pub fn with(habits: &str, settings: &str) -> Self {
        let scratch = Scratch::new();
        let table =
            |name, tool| format!("[capability.{name}]\nmcp = {{ command = ['sh', 'server.sh'], tool = '{tool}' }}\n");
        scratch.write("romdb.toml", [table("Twin", "t"), table("U", "u"), table("T", "t"), settings.into()].concat());
        scratch.write("server.sh", include_str!("server.sh"));
        scratch.write("habits", habits);
        Self(scratch)
    }

    /// Saves a plan that calls these capabilities, or suspends at `gate`.
    pub fn save(&self, names: &[&str]) {
        let step = |name: &&str| match *name {
            "gate" => json!({"type": "Suspend", "reason": "check"}),
            name => json!({"type": "CallCapability", "name": name}),
        };
        let plan = json!({"type": "Pipeline", "steps": names.iter().map(step).collect::<Vec<_>>()});
        self.0.ok(&["put", "dsl://t/plan", self.0.write("plan.json", plan.to_string())]);
    }

    /// Runs such a plan as `r`, however that ends.
    pub fn run(&self, names: &[&str], input: &str) -> Json {
        self.save(names);
        self.0.run_json(&["run", "dsl://t/plan", "--run-id", "r", "--input", input]).json()
    }

    /// Runs one call to `T`.
    pub fn call(&self) -> Json {
        self.run(&["T"], "{}")
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.0.read(name)).unwrap()
    }

    /// The messages with this method that the server got.
    pub fn heard(&self, method: &str) -> Vec<Json> {
        let messages =
            self.text("heard").lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Json>>();
        messages.into_iter().filter(|message| message["method"] == method).collect()
    }
}

/// Habits of a server whose tool gives `result`.
pub fn giving(result: impl std::fmt::Display) -> String {
    format!("on_call() {{ result '{result}'; }}\n")
}

/// Habits of a server whose tool has this output schema.
pub fn promising(schema: &Json) -> String {
    format!("tool='{}'\n", json!({"name": "t", "inputSchema": {"type": "object"}, "outputSchema": schema}))
}

/// The output of a run that must have succeeded.
#[track_caller]
pub fn output(run: Json) -> Json {
    assert_eq!(run["status"], "succeeded", "{run}");
    run["output"].clone()
}

/// Asserts a run's status, and that its message has `words`.
#[track_caller]
pub fn stands(run: &Json, status: &str, words: &str) {
    assert!(
        run["status"] == status && run["message"].as_str().unwrap().contains(words),
        "not {status}, {words:?}: {run}"
    );
}
