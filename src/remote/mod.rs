//! Mirrors in object storage.
