//! Links between the pages.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::README;

fn top() -> &'static Path {
    env!("CARGO_MANIFEST_DIR").as_ref()
}

fn pages_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    let files =
        walkdir::WalkDir::new(top().join(folder)).max_depth(2).into_iter().map(|file| file.unwrap().into_path());
    files.filter(|file| file.extension().is_some_and(|ending| ending == "md"))
}

/// A page without its fenced blocks.
fn prose(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap().split("\n```").step_by(2).collect()
}

fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    kept.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (link, mut followed) = (Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap(), 0);
    let front_pages = ["README.md", "CONTRIBUTING.md", "SECURITY.md"].map(|name| top().join(name));
    for page in pages_in("docs").chain(pages_in("examples")).chain(front_pages) {
        for found in link.captures_iter(&prose(&page)) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let is_there = target.exists()
                && found.get(2).is_none_or(|wanted| {
                    prose(&target).lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
                });
            assert!(is_there, "{} has the link {}", page.display(), &found[0]);
            followed += 1;
        }
    }
    assert!(followed > 30);
}

#[test]
fn the_readme_lists_every_page() {
    for page in pages_in("docs") {
        assert!(README.contains(&format!("(docs/{})", page.file_name().unwrap().display())), "{}", page.display());
    }
}
