//! HistoryROM Markdown.
