//! Feeds arbitrary bytes to `romdb::fuzzing::records`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::records(bytes);
});
