//! Feeds arbitrary bytes to `romdb::fuzzing::plan`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::plan(bytes);
});
