//! Feeds arbitrary bytes to `romdb::fuzzing::leaf`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::leaf(bytes);
});
