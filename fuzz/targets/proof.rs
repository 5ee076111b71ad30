//! Feeds arbitrary bytes to `romdb::fuzzing::proof`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::proof(bytes);
});
