//! One ROM: what the ledger says about it, and its content.

use maud::{Markup, html};

use super::{Page, RECORDS, RUNS, conversation, layout, plan, text, widgets, wording};
use crate::archive::RomInfo;
use crate::base::error::Result;
use crate::base::id::{RomId, RomKind};
use crate::server::console::Visit;
use crate::server::console::fields::{Fields, link};

/// How much of a ROM is shown. The rest is in its download.
const SHOWN_BYTES: usize = 128 << 10;

pub(super) fn page(visit: &Visit) -> Result<Page> {
    let id: RomId = visit.fields.require("id")?;
    let rom = visit.view.rom_info(&id)?;
    let (labels, is_readable) = (visit.view.labels(&(&id).into())?, !rom.is_erased() && rom.is_trusted());
    let content = html! {
        (widgets::trail(id.as_str()))
        h1 { (text::line(id.name().rsplit('/').next().unwrap_or_default())) }
        dl.facts {
            dt { "Id" } dd { (text::line(&id)) }
            dt { "Size" } dd { (wording::size(rom.size())) }
            dt { "Digest" } dd.hash { (rom.digest()) }
            dt { "Saved" } dd { (wording::time(rom.saved_at())) " by " (widgets::actor(rom.saved_by(), rom.signed_by())) }
            @if let Some(run) = &rom.leaf.run { dt { "Run" } dd { (widgets::link_to(run)) } }
            @if !labels.is_empty() { dt { "Labels" } dd { (widgets::labels(&labels, RECORDS)) } }
        }
        @if is_readable {
            div.buttons {
                (widgets::downloads(Fields::default().with("id", &id)))
                @if id.kind() == RomKind::Plan { a.button href=(link(RUNS, "plan", &id)) { "Its runs" } }
            }
        }
        @if rom.is_erased() {
            (widgets::empty("This ROM is erased", html! { (widgets::erasure(visit, visit.view.read_rom(&id, 0, 0).err())) }))
        } @else {
            (widgets::or_problem(visit, content(visit, &rom)))
        }
    };
    Ok(layout::page(visit, RECORDS, id.as_str(), content))
}

fn content(visit: &Visit, rom: &RomInfo) -> Result<Markup> {
    Ok(match rom.id().kind() {
        RomKind::History => conversation::of(visit, rom.id())?,
        RomKind::Plan => html! {
            div.beside {
                section { h2 { "Its text" } (beginning(visit, rom)?) }
                section { h2 { "Its steps" } (plan::picture(&visit.view.plan(rom.id())?, None)) }
            }
        },
        RomKind::Material | RomKind::Dump => beginning(visit, rom)?,
    })
}

fn beginning(visit: &Visit, rom: &RomInfo) -> Result<Markup> {
    let part = visit.view.read_rom(rom.id(), 0, SHOWN_BYTES)?;
    let rest = part.size - part.bytes.len() as u64;
    Ok(html! {
        @if let Ok(shown) = str::from_utf8(&part.bytes) {
            div.boxed.code { (text::prose(shown, SHOWN_BYTES)) }
            @if rest > 0 { p.cut { "Cut here: the download has " (wording::size(rest)) " more." } }
        } @else {
            (widgets::empty("This is not UTF-8 text", html! { "Download it to see what it holds." }))
        }
    })
}
