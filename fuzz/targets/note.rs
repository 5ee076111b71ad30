//! Feeds arbitrary bytes to `romdb::fuzzing::note`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::note(bytes);
});
