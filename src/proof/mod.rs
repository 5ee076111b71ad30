//! Proofs that need no archive to check.
