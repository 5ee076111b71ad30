//! Feeds arbitrary bytes to `romdb::fuzzing::timeout`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::timeout(bytes);
});
