//! Verifying the archive: the button, the progress, and the findings in plain words.

use maud::{Markup, html};

use super::{ARCHIVE, text, widgets, wording};
use crate::archive::check::{Finding, FindingKind};
use crate::audit::VerifyReport;
use crate::base::error::Result;
use crate::base::stream_id::AnyId;
use crate::base::time::Timestamp;
use crate::server::console::Visit;
use crate::server::console::actions::VERIFY;
use crate::worldspace::browse::VerificationState;

/// The most findings that are shown, and the most ids for each.
const SHOWN: usize = 20;

pub(super) fn part(visit: &Visit) -> Result<Markup> {
    let state = visit.view.verification()?;
    let is_running = matches!(state, VerificationState::Running { .. });
    Ok(html! {
        div #verification data-refresh=[is_running.then_some(ARCHIVE)] aria-live="polite" {
            @match state {
                VerificationState::Idle => p.dim { "Verifying reads every record, and checks it against the signed ledger." },
                VerificationState::Running { done, total } => label {
                    "Verifying: " (wording::number(done)) " of " (wording::number(total)) " ledger entries are checked."
                    progress value=(done) max=(total.max(1)) {}
                },
                VerificationState::Finished { report, at } => (widgets::or_problem(visit, report.map(|it| outcome(&it, at)))),
            }
            @if !is_running {
                form.buttons method="post" action=(VERIFY) {
                    (widgets::form_key(visit))
                    button.primary { "Verify now" }
                    label.check { input type="checkbox" name="deep" value="1"; "Also check every run against its plan" }
                }
            }
        }
    })
}

fn outcome(report: &VerifyReport, at: Timestamp) -> Markup {
    let findings: Vec<_> = report.faults().iter().chain(report.distrusted()).collect();
    html! {
        div.banner.(if report.is_ok() { "good" } else { "bad" }) {
            p { strong { @if report.is_ok() { "Everything is as it was signed." } @else { "The archive has " (wording::count(findings.len() as u64, "problem")) "." } } }
            p {
                (wording::count(report.roms(), "ROM")) ", " (wording::count(report.runs(), "run")) " and "
                (wording::count(report.events(), "event")) " were checked, " (wording::relative(at)) "."
            }
            @if !report.unfinished_erasures().is_empty() { p { "An erasure was not finished. The next write finishes it." } }
        }
        ol.hits { @for finding in findings.iter().take(SHOWN) { (entry(finding)) } }
        @if findings.len() > SHOWN { p.cut { "Cut here: " code { "romdb verify" } " lists them all." } }
    }
}

fn entry(finding: &Finding) -> Markup {
    let (meaning, advice) = in_plain_words(finding.kind);
    html! {
        li {
            p { strong { (meaning) } " " (advice) }
            @if !finding.affects.is_empty() {
                p {
                    "It affects "
                    @for (number, id) in finding.affects.iter().take(SHOWN).enumerate() {
                        @if number > 0 { ", " }
                        @if let Ok(id) = id.parse::<AnyId>() { (widgets::link_to(id)) } @else { (text::line(id)) }
                    }
                    @if finding.affects.len() > SHOWN { " and " (wording::number((finding.affects.len() - SHOWN) as u64)) " more" }
                    "."
                }
            }
            p.dim { (text::line(&finding.message)) }
        }
    }
}

/// What a kind of finding means, and what to do about it.
fn in_plain_words(kind: FindingKind) -> (&'static str, &'static str) {
    const RESTORE: &str = "Whoever runs the server can restore it from a backup, with “romdb repair --from”.";
    const TELL: &str = "Do not rely on what it affects, and tell whoever holds the root key.";
    match kind {
        FindingKind::Content => ("Stored content is not what was signed.", RESTORE),
        FindingKind::Leaf => ("An entry of the ledger is damaged or missing.", RESTORE),
        FindingKind::Tree => ("The hashes that tie the ledger together do not match it.", RESTORE),
        FindingKind::File => ("The file's own structure is damaged.", RESTORE),
        FindingKind::Signature => ("A signature is missing, or does not match what it signs.", TELL),
        FindingKind::Role => ("A key signed something that it had no right to.", TELL),
        FindingKind::Revoked => ("A key signed something after it was reported stolen.", TELL),
        FindingKind::Erasure => {
            ("Something was erased that should have been kept.", "Tell whoever holds the root key.")
        }
        FindingKind::Run => ("A run's records are not what its plan and its rules would give.", TELL),
        FindingKind::InvalidRom => ("A plan, a history or a dump is not a valid one.", TELL),
        FindingKind::Index => ("The index is wrong, so lists may miss something.", "“romdb repair” makes it anew."),
        FindingKind::Checkpoint => ("This is an older copy of the archive, or one that went its own way.", TELL),
        FindingKind::TooMany => ("There were too many problems to go on checking.", "Use a backup."),
    }
}
