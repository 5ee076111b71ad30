//! What a forked child can and cannot do with its parent's handles.
//!
//! A fork copies whatever other threads are in the middle of, so this suite is a program of its own, and its tests take
//! turns.

#![cfg(unix)]

mod handles;
mod runs;
mod support;
