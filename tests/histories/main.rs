//! Histories through the library.

mod archive;
mod conformance;
mod differences;
mod files;
mod turns;

fn id() -> romdb::RomId {
    "history://t/chat".parse().unwrap()
}

fn time(text: &str) -> romdb::Timestamp {
    text.parse().unwrap()
}
