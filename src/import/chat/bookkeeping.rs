//! The keys and lines that are left out with no marker, because nobody said them: ids, clocks, counters and settings.
//!
//! `docs/chat-formats.md` has the same lists, and a test keeps the two alike.

/// In every format.
pub(super) const COMMON: &[&str] = &[
    "id", "type", "index", "status", "model", "usage", "timestamp", "created_at", "updated_at", "stop_reason",
    "stop_sequence", "finish_reason", "signature", "thoughtSignature", "cache_control", "caller", "detail", "mime_type",
    "media_type", "logprobs",
];

/// In the citations of every format.
pub(super) const CITATION: &[&str] = &[
    "start_index", "end_index", "start_idx", "end_idx", "start_ix", "end_ix", "start_char_index", "end_char_index",
    "start_page_number", "end_page_number", "document_index", "encrypted_index", "encrypted_content", "matched_text",
    "citation_format_type", "ref_id", "refs", "uuid", "attribution", "domain", "pub_date", "page_age", "safe_urls",
];

pub(super) const CHATGPT: &[&str] = &[
    "children", "update_time", "weight", "channel", "recipient", "language", "content_type", "model_slug",
    "default_model_slug", "requested_model_slug", "request_id", "parent_id", "turn_exchange_id", "message_type",
    "message_source", "timestamp_", "finish_details", "serialization_metadata", "reasoning_status",
    "finished_duration_sec", "gizmo_id", "gizmo_type", "conversation_template_id", "conversation_origin",
    "memory_scope", "async_status", "voice", "plugin_ids", "disabled_tool_ids", "safe_urls", "blocked_urls",
    "end_turn", "finished",
];

pub(super) const CLAUDE_AI: &[&str] = &[
    "uuid", "account", "start_timestamp", "stop_timestamp", "file_uuid", "file_size", "file_type", "flags", "cut_off",
    "truncated", "icon_name", "integration_name", "integration_icon_url",
];

pub(super) const OPENAI: &[&str] = &[
    "object", "created", "weight", "phase", "execution", "temperature", "top_p", "top_k", "max_tokens",
    "max_completion_tokens", "max_output_tokens", "stream", "store", "seed", "tool_choice", "parallel_tool_calls",
    "service_tier", "system_fingerprint", "previous_response_id",
];

pub(super) const SHAREGPT: &[&str] = &["weight"];

pub(super) const CLAUDE_CODE: &[&str] = &[
    "uuid", "parentUuid", "logicalParentUuid", "sessionId", "session_id", "agentId", "promptId", "requestId",
    "messageId", "toolUseID", "parentToolUseID", "sourceToolUseID", "sourceToolAssistantUUID", "source_uuid", "cwd",
    "gitBranch", "version", "slug", "userType", "entrypoint", "permissionMode", "thinkingMetadata", "imagePasteIds",
    "isVisibleInTranscriptOnly", "isMeta", "subtype", "level", "compactMetadata", "durationMs", "messageCount",
    "commandMode", "context_management",
];

pub(super) const CLAUDE_CODE_LINES: &[&str] =
    &["file-history-snapshot", "last-prompt", "permission-mode", "mode", "agent-color", "attribution-snapshot"];

/// Types of a `progress` line's `data`.
pub(super) const CLAUDE_CODE_PROGRESS: &[&str] = &["hook_progress", "bash_progress", "mcp_progress", "waiting_for_task"];

pub(super) const CODEX: &[&str] = &[
    "ordinal", "record_type", "session_id", "thread_id", "turn_id", "forked_from_id", "cwd", "git", "originator",
    "cli_version", "source", "thread_source", "model_provider", "history_mode", "memory_mode", "context_window",
    "multi_agent_version", "agent_nickname", "agent_role", "agent_path", "phase", "end_turn", "execution",
    "internal_chat_message_metadata_passthrough", "started_at", "completed_at", "started_at_ms", "completed_at_ms",
    "duration_ms", "time_to_first_token_ms",
];

/// Types of lines, and of events.
pub(super) const CODEX_LINES: &[&str] =
    &["token_count", "task_started", "turn_started", "context_compacted", "inter_agent_communication_metadata"];

pub(super) const GEMINI: &[&str] = &[
    "projectHash", "lastUpdated", "directories", "tokens", "agentId", "displayName", "description",
    "renderOutputAsMarkdown", "orderIds", "removeIds",
];

pub(super) const LIBRECHAT: &[&str] = &[
    "conversationId", "messageId", "parentMessageId", "_id", "__v", "user", "sender", "endpoint", "endpointType",
    "exportAt", "updatedAt", "branches", "recursive", "tokenCount", "iconURL", "thread_id", "agent_id", "depth",
    "siblingIndex", "progress", "tool_call_ids", "temperature", "top_p", "maxContextTokens", "resendFiles",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_documented() {
        let (_, documented) = include_str!("../../../docs/chat-formats.md").split_once("## Bookkeeping").unwrap();
        let lists = [
            COMMON, CITATION, CHATGPT, CLAUDE_AI, OPENAI, SHAREGPT, CLAUDE_CODE, CLAUDE_CODE_LINES,
            CLAUDE_CODE_PROGRESS, CODEX, CODEX_LINES, GEMINI, LIBRECHAT,
        ];
        for list in lists {
            let row = format!("`{}`", list.join("` `"));
            assert!(documented.contains(&row), "{row}");
        }
    }
}
