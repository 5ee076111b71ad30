//! Saving, loading, listing and searching ROMs.

use pyo3::prelude::*;
use romdb::{Digest, Error, ErrorCause, History, HistoryOptions, Result, Rom, RomId, RomRef, Search, Timestamp, Turn};
use serde_json::json;

use crate::arguments::{Conditions, Parsed, unwrapped};
use crate::call::{json, released, released_json};
use crate::handle::Handle;
use crate::items::Items;

#[pymethods]
impl Handle {
    fn save_material(&self, py: Python<'_>, id: Parsed<RomId>, data: &[u8]) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.save_material(&id.0, data))
    }

    fn save_turns(
        &self,
        py: Python<'_>,
        id: Parsed<RomId>,
        turns: Vec<(String, String, Parsed<Timestamp>)>,
        generated_at: Option<Parsed<Timestamp>>,
    ) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || {
            let turns = Vec::from_iter(turns.into_iter().map(|(role, content, time)| Turn::new(role, content, time.0)));
            archive.save_history(History::from_turns(&id.0, &turns, &history_options(generated_at))?)
        })
    }

    fn save_history(
        &self,
        py: Python<'_>,
        id: Parsed<RomId>,
        data: &[u8],
        generated_at: Option<Parsed<Timestamp>>,
    ) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.save_history(History::from_bytes(&id.0, data, &history_options(generated_at))?))
    }

    fn load(&self, py: Python<'_>, rom: Parsed<RomRef>, expect: Option<Parsed<Digest>>) -> PyResult<Vec<u8>> {
        let reader = self.reader(py)?;
        let advise = |error: Error| match error.known_cause() {
            Some(ErrorCause::TooLargeToLoad) => error.with_help("read it in parts with open_rom()"),
            _ => error,
        };
        let load = || match expect {
            Some(digest) => reader.load_expecting(rom.0, digest.0),
            None => reader.load(rom.0),
        };
        released(py, || load().map(Rom::into_bytes).map_err(advise))
    }

    fn info(&self, py: Python<'_>, rom: Parsed<RomRef>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.info(rom.0))
    }

    fn load_history(&self, py: Python<'_>, rom: Parsed<RomRef>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released(py, || {
            let history = reader.load_history(rom.0)?;
            json(&json!({
                "id": history.id(),
                "title": history.title(),
                "rom_hash": history.rom_hash(),
                "markdown": history.markdown(),
                "turns": history.turns()?,
                "turns_are_inferred": history.turns_are_inferred(),
            }))
        })
    }

    fn original(&self, py: Python<'_>, rom: Parsed<RomRef>) -> PyResult<Vec<u8>> {
        let reader = self.reader(py)?;
        released(py, || Ok(reader.original(rom.0)?.collect::<Result<Vec<_>>>()?.concat()))
    }

    fn list(&self, py: Python<'_>, prefix: &str, conditions: Conditions) -> PyResult<Items> {
        let reader = self.reader(py)?;
        released(py, || Ok(Items::new(reader.list(prefix).matching(conditions.filter()?))))
    }

    fn look_up(&self, py: Python<'_>, digests: Vec<Parsed<Digest>>) -> PyResult<Items> {
        let reader = self.reader(py)?;
        released(py, || Ok(Items::new(reader.look_up(Vec::from_iter(unwrapped(digests))))))
    }

    fn grep_all(&self, py: Python<'_>, pattern: &str, prefix: &str, regex: bool, ignore_case: bool) -> PyResult<Items> {
        let reader = self.reader(py)?;
        released(py, || {
            let search = if regex { Search::regex(pattern) } else { Search::literal(pattern) };
            reader.grep_all(&search.prefix(prefix).ignore_case(ignore_case)).map(Items::new)
        })
    }
}

fn history_options(generated_at: Option<Parsed<Timestamp>>) -> HistoryOptions {
    unwrapped(generated_at).fold(HistoryOptions::new(), HistoryOptions::generated_at)
}
