//! Feeds arbitrary bytes to `romdb::fuzzing::segment`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::segment(bytes);
});
