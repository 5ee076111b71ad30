//! Feeds arbitrary bytes to `romdb::fuzzing::frames`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::frames(bytes);
});
