//! What an import and an erasure must both know about the transcripts of coding agents.

/// The `source` of Claude Code's histories. romdb 0.1 stored subagents of this format only, and without id or parent.
pub(crate) const CLAUDE_CODE: &str = "claude-code";
/// The `source` of Codex's histories.
pub(crate) const CODEX: &str = "codex";

/// The id of the thread that started a Codex subagent, from the header of the subagent's rollout.
///
/// `text_in` is given the keys that lead from the header to an object, and the key of a string in that object.
pub(crate) fn codex_parent<T>(text_in: impl Fn(&[&str], &str) -> Option<T>) -> Option<T> {
    const KEY: &str = "parent_thread_id";
    text_in(&[], KEY).or_else(|| text_in(&["source", "subagent", "thread_spawn"], KEY))
}
