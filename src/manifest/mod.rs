//! A dump's Markdown.
