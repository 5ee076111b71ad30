//! Replay dumps.
