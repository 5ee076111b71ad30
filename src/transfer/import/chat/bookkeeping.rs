//! The keys and lines that are left out with no marker, because nobody said them: ids, clocks, counters, settings
//! and copies.
//!
//! `docs/chat-formats.md` has the same lists, and a test keeps the two alike.

/// In every format.
pub(super) const COMMON: &[&str] = &[
    "id", "type", "index", "status", "model", "usage", "timestamp", "created_at", "updated_at", "stop_reason",
    "stop_sequence", "finish_reason", "signature", "thoughtSignature", "cache_control", "caller", "mime_type",
    "media_type", "logprobs",
];

/// In the citations of every format.
pub(super) const CITATION: &[&str] = &[
    "start_index", "end_index", "start_idx", "end_idx", "start_ix", "end_ix", "start_char_index", "end_char_index",
    "start_page_number", "end_page_number", "document_index", "encrypted_index", "encrypted_content", "matched_text",
    "citation_format", "citation_format_type", "ref_id", "refs", "uuid", "attribution", "domain", "pub_date",
    "page_age", "safe_urls",
];

pub(super) const CHATGPT: &[&str] = &[
    "children", "update_time", "weight", "channel", "recipient", "language", "content_type", "model_slug",
    "default_model_slug", "requested_model_slug", "resolved_model_slug", "request_id", "parent_id", "turn_exchange_id",
    "message_type", "message_source", "timestamp_", "finish_details", "serialization_metadata", "reasoning_status",
    "finished_duration_sec", "gizmo_id", "gizmo_type", "conversation_template_id", "conversation_origin",
    "memory_scope", "async_status", "voice", "plugin_ids", "disabled_tool_ids", "safe_urls", "blocked_urls",
    "end_turn", "finished",
];

/// In ChatGPT's record of a code run. Its `code` repeats the tool call that came before.
pub(super) const CHATGPT_RUN: &[&str] = &[
    "run_id", "start_time", "end_time", "time", "timeout_triggered", "code", "jupyter_messages", "sender",
    "stream_name", "image_payload", "width", "height",
];

pub(super) const CLAUDE_AI: &[&str] = &[
    "uuid", "account", "start_timestamp", "stop_timestamp", "file_uuid", "file_size", "file_type", "flags", "cut_off",
    "truncated", "icon_name", "integration_name", "integration_icon_url",
];

pub(super) const OPENAI: &[&str] = &[
    "object", "created", "weight", "phase", "execution", "temperature", "top_p", "top_k", "max_tokens",
    "max_completion_tokens", "max_output_tokens", "stream", "store", "seed", "tool_choice", "parallel_tool_calls",
    "service_tier", "system_fingerprint", "previous_response_id", "finishReason", "modelVersion", "usageMetadata",
    "custom_id", "method", "status_code", "request_id",
];

pub(super) const SHAREGPT: &[&str] = &["weight"];

pub(super) const CLAUDE_CODE: &[&str] = &[
    "uuid", "parentUuid", "logicalParentUuid", "leafUuid", "sessionId", "session_id", "agentId", "promptId",
    "requestId", "messageId", "toolUseID", "parentToolUseID", "sourceToolUseID", "sourceToolAssistantUUID",
    "source_uuid", "cwd", "gitBranch", "version", "slug", "userType", "entrypoint", "permissionMode", "mode",
    "agentColor", "thinkingMetadata", "imagePasteIds", "isSidechain", "isVisibleInTranscriptOnly", "isMeta", "subtype",
    "level", "compactMetadata", "durationMs", "messageCount", "commandMode", "context_management", "snapshot",
    "isSnapshotUpdate", "normalizedMessages", "origin", "promptSource", "hookCount", "hookInfos", "hasOutput",
    "preventedContinuation", "retryInMs", "retryAttempt", "maxRetries", "prNumber", "prRepository",
];

/// In the context that the program attaches to a turn.
pub(super) const CLAUDE_CODE_ATTACHMENT: &[&str] = &[
    "hookEvent", "command", "exitCode", "displayPath", "filePath", "planFilePath", "ideName", "lineStart", "lineEnd",
    "startLine", "numLines", "totalLines", "skillCount", "isInitial",
];

/// Types of lines that need no marker themselves. Their keys are accounted for as usual.
pub(super) const CLAUDE_CODE_LINES: &[&str] =
    &["file-history-snapshot", "last-prompt", "permission-mode", "mode", "agent-color"];

/// Types of a `progress` line's `data`, which tells of a tool that is still running.
pub(super) const CLAUDE_CODE_PROGRESS: &[&str] =
    &["hook_progress", "bash_progress", "mcp_progress", "waiting_for_task"];

pub(super) const CODEX: &[&str] = &[
    "ordinal", "record_type", "session_id", "thread_id", "turn_id", "client_id", "realtime_session_id",
    "forked_from_id", "cwd", "git", "originator", "cli_version", "source", "thread_source", "model_provider",
    "history_mode", "memory_mode", "context_window", "multi_agent_version", "agent_nickname", "agent_role",
    "agent_path", "phase", "end_turn", "execution", "internal_chat_message_metadata_passthrough", "started_at",
    "completed_at", "started_at_ms", "completed_at_ms", "duration", "duration_ms", "time_to_first_token_ms",
];

/// In a `turn_context` line.
pub(super) const CODEX_SETTINGS: &[&str] = &[
    "approval_policy", "sandbox_policy", "permission_profile", "file_system_sandbox_policy", "network",
    "workspace_roots", "current_date", "timezone", "trace_id", "personality", "mode", "effort", "reasoning_effort",
    "summary", "truncation_policy",
];

/// In the event that ends a tool's run, when an item has already shown the call.
pub(super) const CODEX_CALL: &[&str] = &[
    "command", "parsed_cmd", "process_id", "exit_code", "changes", "auto_approved", "invocation", "server",
    "namespace", "tool", "arguments", "query", "action",
];

/// Types of lines, and of events, that only count or mark time.
pub(super) const CODEX_LINES: &[&str] = &[
    "token_count", "token_usage_record", "task_started", "turn_started", "context_compacted", "ContextCompaction",
    "inter_agent_communication_metadata",
];

pub(super) const GEMINI: &[&str] = &["projectHash", "lastUpdated", "directories", "tokens", "orderIds", "removeIds"];

/// In a tool call, where the program describes the tool for its screen.
pub(super) const GEMINI_CALL: &[&str] = &["agentId", "displayName", "description", "renderOutputAsMarkdown"];

pub(super) const LIBRECHAT: &[&str] = &[
    "conversationId", "messageId", "parentMessageId", "_id", "__v", "user", "sender", "endpoint", "endpointType",
    "exportAt", "updatedAt", "branches", "recursive", "tokenCount", "iconURL", "thread_id", "agent_id", "depth",
    "siblingIndex", "progress", "tool_call_ids", "temperature", "top_p", "maxContextTokens", "resendFiles",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_the_same_lists() {
        let manual = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/chat-formats.md"));
        let (_, section) = manual.split_once("## Bookkeeping").unwrap();
        let last_cells = section.lines().filter_map(|row| row.strip_suffix("` |")?.rsplit_once("| `"));
        let documented: Vec<Vec<&str>> = last_cells.map(|(_, keys)| keys.split("` `").collect()).collect();
        let lists = [
            COMMON, CITATION, CHATGPT, CHATGPT_RUN, CLAUDE_AI, OPENAI, SHAREGPT, CLAUDE_CODE, CLAUDE_CODE_ATTACHMENT,
            CLAUDE_CODE_LINES, CLAUDE_CODE_PROGRESS, CODEX, CODEX_SETTINGS, CODEX_CALL, CODEX_LINES, GEMINI,
            GEMINI_CALL, LIBRECHAT,
        ];
        assert_eq!(documented, lists);
    }
}
