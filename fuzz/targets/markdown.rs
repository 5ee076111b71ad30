//! Feeds arbitrary bytes to `romdb::fuzzing::markdown`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::markdown(bytes);
});
