//! Help, completions and wrong usage.

use crate::assert_says;
use crate::common::Scratch;

/// The commands that a help page lists.
fn commands(help: &str) -> Vec<&str> {
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect()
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
