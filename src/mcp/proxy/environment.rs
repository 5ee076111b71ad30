//! Telling apart two servers that have the same command, by their environment.
//!
//! A client's settings often start one program twice, as for a test database and a live one. An approval for one must
//! not let a call through to the other. So every variable counts, except those that are known to describe only the
//! session in which the client runs. A variable that is missing from that list costs a second approval, never a call
//! to the wrong server.

use std::ffi::{OsStr, OsString};

use crate::base::digest::Digest;

/// The variables that do not count. A `*` at the end stands for any text.
#[rustfmt::skip]
const SESSION_VARIABLES: &[&str] = &[
    // The server does not get these.
    "ROMDB_*",
    // Shells
    "_", "SHLVL", "OLDPWD", "COLUMNS", "LINES", "STARSHIP_SESSION_KEY", "ATUIN_SESSION", "ATUIN_HISTORY_ID",
    // Terminals
    "TERM", "TERM_*", "COLORTERM", "GPG_TTY", "WINDOWID", "TMUX", "TMUX_PANE", "STY", "WINDOW", "ITERM_*", "KITTY_*",
    "WEZTERM_*", "ALACRITTY_*", "KONSOLE_*", "GNOME_TERMINAL_*", "WT_SESSION", "VSCODE_*",
    // Logins and services
    "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "SSH_AUTH_SOCK", "SSH_AGENT_PID", "XDG_SESSION_*", "SECURITYSESSIONID",
    "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID",
    // Agents and their traces
    "CLAUDE_CODE_*", "CODEX_THREAD_ID", "AI_AGENT", "TRACEPARENT", "TRACESTATE",
];

/// A digest of the variables that count, whatever their order.
pub(super) fn digest(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Digest {
    let mut variables: Vec<_> = variables.into_iter().filter(|(name, _)| !describes_session(name)).collect();
    variables.sort();
    // No name or value can hold a zero byte.
    let parts =
        variables.iter().flat_map(|(name, value)| [name.as_encoded_bytes(), b"\0", value.as_encoded_bytes(), b"\0"]);
    Digest::of_parts(&parts.collect::<Vec<_>>())
}

fn describes_session(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    SESSION_VARIABLES
        .iter()
        .any(|known| known.strip_suffix('*').map_or(name == *known, |start| name.starts_with(start)))
}
