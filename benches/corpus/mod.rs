//! Seeded objects, plans and conversations for the benchmarks.

use fastrand::Rng;
use romdb::{RomId, Timestamp, Turn};

/// An object and the name that it is saved under.
pub struct Object {
    pub id: RomId,
    pub bytes: Vec<u8>,
}

/// Cuts texts of any length out of a few megabytes of invented words, which compress about as prose does.
pub struct Writer {
    random: Rng,
    prose: String,
}

impl Writer {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let words: Vec<String> =
            (0..4000).map(|_| (0..random.usize(2..10)).map(|_| random.lowercase()).collect()).collect();
        let mut prose = String::new();
        while prose.len() < 6 << 20 {
            // Cubing favours the first words, as a language favours its commonest.
            prose += &words[(random.f64().powi(3) * words.len() as f64) as usize];
            prose += match random.u8(..100) {
                0 => ".\n\n",
                1..6 => ". ",
                6..10 => ", ",
                10 => "'s ",
                _ => " ",
            };
        }
        Self { random, prose }
    }

    pub fn text(&mut self, length: usize) -> &str {
        let start = self.random.usize(..self.prose.len() - length);
        &self.prose[start..start + length]
    }

    fn json(&mut self, number: usize, most: usize) -> String {
        let length = self.random.usize(280..most);
        format!(r#"{{"number":{number},"text":"{}"}}"#, self.text(length).replace('\n', " "))
    }

    /// A length from a log-normal distribution with a median of 8 KiB, cut off at 2 MB.
    fn markdown_length(&mut self) -> usize {
        let normal = (-2.0 * (1.0 - self.random.f64()).ln()).sqrt() * (std::f64::consts::TAU * self.random.f64()).cos();
        (8192.0 * (1.41 * normal).exp()).clamp(64.0, 2e6) as usize
    }

    fn object(&mut self, text: String) -> Object {
        let id = format!("material://team-{:02}/{:016x}", self.random.u8(..20), self.random.u64(..));
        Object { id: id.parse().expect("a valid id"), bytes: text.into_bytes() }
    }
}

/// Half JSON of 0.3 to 4 KiB and half Markdown, about 12 KB on average, with names in random order.
pub fn mixed(seed: u64, count: usize) -> Vec<Object> {
    let mut writer = Writer::new(seed);
    let object = |number: usize| {
        let length = writer.markdown_length();
        let text = match number % 2 {
            0 => writer.json(number, 4070),
            _ => format!("# Note {number}\n\n{}", writer.text(length)),
        };
        writer.object(text)
    };
    (0..count).map(object).collect()
}

/// JSON of 0.3 to 1 KiB, with names in random order.
pub fn small(seed: u64, count: usize) -> Vec<Object> {
    endless_small(seed).take(count).collect()
}

/// As [`small`], one object at a time.
pub fn endless_small(seed: u64) -> impl Iterator<Item = Object> {
    let mut writer = Writer::new(seed);
    (0..).map(move |number: usize| {
        let text = writer.json(number, 1000);
        writer.object(text)
    })
}

/// Conversations of 50 turns and about 50 KB each.
pub fn conversations(seed: u64, count: usize) -> Vec<(RomId, Vec<Turn>)> {
    let mut writer = Writer::new(seed);
    let conversation = |number: usize| {
        let turn = |turn: usize| {
            let length = writer.random.usize(100..1900);
            let time =
                Timestamp::from_unix_ticks(17_800_000_000_000_000 + turn as i64 * 12_345_678).expect("a valid time");
            Turn::new(["user", "assistant"][turn % 2], writer.text(length), time)
        };
        (format!("history://chats/{seed}-{number}").parse().expect("a valid id"), (0..50).map(turn).collect())
    };
    (0..count).map(conversation).collect()
}

/// A plan that runs `node` `iterations` times.
pub fn looping_plan(iterations: u64, node: &str) -> String {
    format!(r#"{{"type":"Pipeline","steps":[{{"type":"Loop","maxIterations":{iterations},"body":[{node}]}}]}}"#)
}

pub const STEP: &str = r#"{"type":"Step","name":"s"}"#;
pub const CALL: &str = r#"{"type":"CallCapability","name":"Echo"}"#;
