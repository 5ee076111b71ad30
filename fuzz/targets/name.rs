//! Feeds arbitrary bytes to `romdb::fuzzing::name`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::name(bytes);
});
