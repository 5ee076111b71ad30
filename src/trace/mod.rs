//! AIKernel's replay log: entries, step ids and log hashes.
