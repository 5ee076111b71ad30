//! The headline measures as an SVG bar chart.

use crate::measures::*;
use crate::results::{Results, figure};
use crate::stores::{NAMES, ROMDB};

const PANELS: [Measure; 10] = [
    VERIFY_1,
    COLD_VERIFY,
    FIRST_READ,
    FIRST_READ_BATCHED,
    SAVE,
    SAVE_THREADS,
    INGEST,
    SMALL_INGEST,
    SMALL_VERIFY,
    SMALL_READ,
];
const PANEL_WIDTH: usize = 380;
const ROW_HEIGHT: usize = 23;
const PANEL_HEIGHT: usize = NAMES.len() * ROW_HEIGHT + 38;
const LONGEST_BAR: f64 = 215.0;

/// `None` if the run had none of the measures.
pub fn draw(results: &Results, caption: &str) -> Option<String> {
    let panels = Vec::from_iter(PANELS.into_iter().filter(|measure| results.median(*measure, ROMDB).is_some()));
    if panels.is_empty() {
        return None;
    }
    let (width, height) = (2 * PANEL_WIDTH + 20, panels.len().div_ceil(2) * PANEL_HEIGHT + 40);
    let mut svg = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13">"#
        ),
        format!(r#"<rect width="{width}" height="{height}" fill="white"/>"#),
    ];
    for (number, measure) in panels.into_iter().enumerate() {
        let (left, top) = (20 + number % 2 * PANEL_WIDTH, 26 + number / 2 * PANEL_HEIGHT);
        svg.push(format!(
            r#"<text x="{left}" y="{top}" font-weight="bold">{} ({})</text>"#,
            measure.name, measure.unit
        ));
        let medians: Vec<_> = NAMES.iter().filter_map(|name| Some((*name, results.median(measure, name)?))).collect();
        let most = medians.iter().map(|(_, median)| *median).fold(0.0, f64::max);
        for (row, (name, median)) in medians.into_iter().enumerate() {
            let (x, y, bar) = (left + 92, top + 10 + row * ROW_HEIGHT, (median / most * LONGEST_BAR).round() as usize);
            let colour = if name == ROMDB { "#1f6feb" } else { "#b6bec8" };
            svg.push(format!(r#"<text x="{left}" y="{}">{name}</text>"#, y + 14));
            svg.push(format!(r#"<rect x="{x}" y="{y}" width="{bar}" height="18" fill="{colour}"/>"#));
            svg.push(format!(r#"<text x="{}" y="{}">{}</text>"#, x + bar + 6, y + 14, figure(median)));
        }
    }
    svg.push(format!(r##"<text x="20" y="{}" fill="#57606a">{caption}. Longer is faster.</text>"##, height - 14));
    Some(svg.join("\n") + "\n</svg>\n")
}
