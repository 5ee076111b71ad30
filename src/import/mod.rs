//! Import, export and search.
