//! The commands in the README and the manual, run as they are written.

use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::README;
use crate::common::Scratch;

/// The content of each of a page's fenced blocks in this language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Runs a line of shell with `romdb` on the path, and returns its stdout and stderr together.
fn shell(scratch: &Scratch, line: &str) -> String {
    let romdb = scratch.command(&["--help"]);
    let folder = Path::new(romdb.get_program()).parent().unwrap().display();
    let mut shell = Command::new("sh");
    for (name, value) in romdb.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    let output = shell.args(["-c", &format!("exec 2>&1; {line}")]).current_dir(scratch.folder()).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// Whether `printed` matches `shown`, in which `…` stands for any text, line ends included.
fn is_as_shown(printed: &str, shown: &str) -> bool {
    let pattern = shown.trim().split('…').map(regex::escape).collect::<Vec<_>>().join(".*");
    Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(printed.trim())
}

/// Runs the commands in the page's `console` blocks, in order.
fn assert_prints_what_it_shows(scratch: &Scratch, page: &str) {
    let session = format!("\n{}", blocks(page, "console").concat());
    let steps: Vec<_> = session.split("\n$ ").skip(1).map(|step| step.split_once('\n').unwrap_or((step, ""))).collect();
    assert!(steps.len() >= 8);
    for (line, shown) in steps {
        let printed = shell(scratch, line);
        assert!(is_as_shown(&printed, shown), "$ {line}\n{printed}\nbut the page shows\n{shown}");
    }
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    // The Python package's tests run the tutorial's agent, which no `console` block needs.
    let (scratch, tutorial) = (Scratch::new(), include_str!("../../docs/tutorial.md"));
    scratch.write("plan.json", blocks(tutorial, "json")[0]);
    scratch.write("romdb.toml", blocks(tutorial, "toml")[0]);
    assert_prints_what_it_shows(&scratch, tutorial);
}

#[test]
fn the_page_on_streams_prints_what_it_shows() {
    assert_prints_what_it_shows(&Scratch::new(), include_str!("../../docs/streams.md"));
}

#[test]
fn the_recipe_for_an_erasure_request_removes_one_customer_and_keeps_the_other() {
    let scratch = Scratch::new();
    assert_prints_what_it_shows(&scratch, include_str!("../../docs/retention.md"));
    let file = String::from_utf8_lossy(&scratch.read("archive.romdb")).into_owned();
    assert!(!file.contains("4711@example.com") && file.contains("Where is my parcel?"));
}

#[test]
fn the_test_command_is_the_one_that_ci_runs() {
    let command = blocks(README, "sh")[0].lines().find(|line| line.starts_with("cargo test")).unwrap();
    let command = command.split('#').next().unwrap().trim();
    let Ok(script) = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/run")) else {
        // A packaged crate has no CI.
        return assert!(Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml.orig").exists());
    };
    assert!(script.lines().any(|line| line.trim() == command), "{command}");
}
