//! The mirrors that may hold an archive's content.
