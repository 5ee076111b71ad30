//! Help, completions and wrong usage.

use crate::assert_says;
use crate::common::Scratch;

/// The commands that the first help page lists, in all its groups.
fn commands(help: &str) -> Vec<&str> {
    let groups = help.lines().skip_while(|line| !line.starts_with("Usage:")).take_while(|line| *line != "Options:");
    groups.filter_map(|line| line.strip_prefix("  ")?.split_whitespace().next()).collect()
}

#[test]
fn every_way_to_ask_for_help_gives_the_commands_in_groups() {
    let scratch = Scratch::new();
    let help = scratch.ok(&["--help"]);
    assert!(help.contains("\nStreams:\n  append ") && help.contains("--db <FILE>"), "{help}");
    assert_eq!(scratch.ok(&["-h"]), help);
    assert_eq!(scratch.ok(&["help"]), help);
    assert_eq!(scratch.run(&[]).exits(2).stderr, help);
}

#[test]
fn a_command_has_its_detail_in_its_own_help() {
    let (scratch, detail) = (Scratch::new(), "Names, digests and proofs stay");
    assert!(scratch.ok(&["help", "erase"]).contains(detail) && !scratch.ok(&["help"]).contains(detail));
    assert!(scratch.ok(&["help", "key"]).contains("\nCommands:\n  new "));
}

#[test]
fn every_command_has_an_example_a_completion_and_a_line_in_the_manual() {
    let scratch = Scratch::new();
    let (help, completions) = (scratch.ok(&["--help"]), scratch.ok(&["completions", "fish"]));
    let manual = include_str!("../../docs/cli.md");
    assert!(commands(&help).contains(&"put"));
    for name in commands(&help) {
        assert!(scratch.ok(&[name, "--help"]).contains("\nExample"), "{name} has no example");
        assert!(completions.contains(&format!("-a \"{name}\"")), "{name} is not completed");
        assert!(manual.contains(&format!("`{name}")), "docs/cli.md does not have {name}");
    }
}

#[test]
fn wrong_usage_exits_2_and_is_json_when_asked() {
    let scratch = Scratch::new();
    assert!(scratch.run(&[]).exits(2).stderr.contains("Usage: romdb"));
    assert_says(&scratch.error(&["put", "dsl://t/p"], 2), "<FILE>");
    assert_says(&scratch.error(&["runs", "--status", "done"], 2), "succeeded");
    assert_says(&scratch.run(&["ls", "--lung", "--json"]).exits(2).error(), "--lung");
}

#[cfg(not(feature = "s3"))]
#[test]
fn a_command_that_was_left_out_names_its_feature() {
    assert!(Scratch::new().run(&["pull", "--take-over", "file:///x"]).exits(2).stderr.contains("--features s3"));
}
