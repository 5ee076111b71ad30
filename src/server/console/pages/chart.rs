//! The charts of an archive's growth, and of its space by kind.

use maud::{Markup, html};

use super::{ARCHIVE, wording};
use crate::archive::Stats;
use crate::base::error::Result;
use crate::server::console::Visit;
use crate::worldspace::browse::Growth;

/// The width and the height of the growth chart, in its own units. The page stretches it.
const SIDE: f64 = 1000.0;

pub(super) fn part(visit: &Visit) -> Result<Markup> {
    let state = visit.view.survey()?;
    Ok(html! {
        div #size data-refresh=[state.progress.map(|_| ARCHIVE)] {
            @if let Some((done, total)) = state.progress {
                label { "Counting what the archive holds." progress value=(done) max=(total.max(1)) {} }
            }
            @if let Some(survey) = state.latest {
                p.dim { "The file takes " (wording::size(survey.stats.disk_bytes)) " on disk." }
                div.charts { (growth(&survey.growth)) (by_kind(&survey.stats)) }
            }
        }
    })
}

fn growth(points: &[Growth]) -> Markup {
    let (Some(first), Some(last)) = (points.iter().map(|it| it.at).min(), points.iter().map(|it| it.at).max()) else {
        return html! {};
    };
    let (span, most) =
        ((last.unix_ticks() - first.unix_ticks()).max(1), points.iter().map(|it| it.stored_bytes).max().unwrap_or(0));
    // Each step is to the right and then up. A writer whose clock is behind cannot take the line back.
    let mut x = 0.0_f64;
    let step = |point: &Growth| {
        x = x.max(SIDE * (point.at.unix_ticks() - first.unix_ticks()) as f64 / span as f64);
        format!("H{x:.1}V{:.1}", SIDE - SIDE * point.stored_bytes as f64 / most.max(1) as f64)
    };
    let line = format!("M0 {SIDE}{}H{SIDE}", points.iter().map(step).collect::<String>());
    html! {
        figure {
            figcaption { "Growth of the stored content" }
            p.axis { span { (wording::size(most)) } }
            svg.growth viewBox={ "0 0 " (SIDE) " " (SIDE) } preserveAspectRatio="none" role="img"
                aria-label={ "It grew to " (wording::size(most)) " by " (wording::clock(last)) } {
                path.area d={ (line) "V" (SIDE) "Z" } {}
                path.line d=(line) {}
            }
            p.axis { span { (wording::clock(first)) } span { (wording::clock(last)) } }
        }
    }
}

fn by_kind(stats: &Stats) -> Markup {
    let kinds = [
        ("Plans", stats.plans),
        ("Histories", stats.histories),
        ("Files", stats.materials),
        ("Dumps", stats.dumps),
        ("Runs", stats.runs),
        ("Events", stats.events),
        ("Ledger", stats.leaves),
    ];
    let most = kinds.iter().map(|(_, usage)| usage.stored_bytes).max().unwrap_or(0).max(1);
    html! {
        figure {
            figcaption { "Space by kind" }
            table.bars {
                @for (name, usage) in kinds {
                    tr {
                        th scope="row" { (name) " " span.dim { (wording::number(usage.count)) } }
                        td { svg aria-hidden="true" { rect width={ (format!("{:.1}", 100.0 * usage.stored_bytes as f64 / most as f64)) "%" } height="100%" rx="2" {} } }
                        td { (wording::size(usage.stored_bytes)) }
                    }
                }
            }
        }
    }
}
