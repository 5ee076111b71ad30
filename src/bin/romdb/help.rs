//! The first help page, which lists the commands by task.
//!
//! clap has no headings for commands, so this file lays the list out. Each description still comes from the command.

use clap::Command;

/// Each heading, and the names of the commands under it. A build without some feature has the same names, from `missing`.
const GROUPS: [(&str, &[&str]); 10] = [
    ("Start", &["demo", "init", "key", "completions"]),
    ("Store", &["put", "get", "ls", "show", "grep", "diff", "has"]),
    ("Streams", &["append", "events", "streams", "hook"]),
    ("Import and export", &["import", "export"]),
    ("Plans and runs", &["check", "schema", "run", "runs", "log", "resume", "cancel", "dump", "replay"]),
    ("Approve", &["gate", "approve", "reject", "submit"]),
    ("Verify and prove", &["verify", "checkpoint", "prove", "check-proof", "ledger"]),
    ("Erase and retain", &["erase", "label", "hold", "release", "holds", "acknowledge"]),
    ("Upkeep", &["stats", "backup", "push", "pull", "repair", "compact", "bench"]),
    ("Serve", &["serve", "token", "mcp", "proxy"]),
];

/// Gives `romdb` a help page that lists its commands in groups. The commands' own pages stay as clap makes them.
pub fn with_grouped_commands(romdb: Command) -> Command {
    let (groups, heading) = (groups(&romdb), *romdb.get_styles().get_header());
    romdb.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}

/// Each group's heading, a line for each of its commands, and an empty line.
fn groups(romdb: &Command) -> String {
    let (heading, literal) = (romdb.get_styles().get_header(), romdb.get_styles().get_literal());
    let width = romdb.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let line = |name: &&str| {
        let description = romdb.find_subcommand(name)?.get_about()?;
        Some(format!("  {literal}{name:width$}{literal:#}  {description}\n"))
    };
    let group = |(title, names): (&str, &[&str])| {
        format!("{heading}{title}:{heading:#}\n{}\n", String::from_iter(names.iter().filter_map(line)))
    };
    GROUPS.map(group).concat()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::Cli;

    #[test]
    fn every_command_is_in_exactly_one_group() {
        let romdb = Cli::command();
        let mut declared = Vec::from_iter(romdb.get_subcommands().map(Command::get_name));
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        declared.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, declared);
    }

    #[test]
    fn every_command_has_a_line_that_fits_in_100_columns() {
        let page = with_grouped_commands(Cli::command()).render_help().to_string();
        for command in Cli::command().get_subcommands() {
            let start = format!("  {} ", command.get_name());
            let line = page.lines().find(|line| line.starts_with(&start)).unwrap();
            assert!(line.ends_with(&command.get_about().unwrap().to_string()) && line.len() <= 100, "{line}");
        }
    }
}
