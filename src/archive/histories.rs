//! Saving and loading histories.
