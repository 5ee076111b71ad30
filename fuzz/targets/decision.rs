//! Feeds arbitrary bytes to `romdb::fuzzing::decision`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::decision(bytes);
});
