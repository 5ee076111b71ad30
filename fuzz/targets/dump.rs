//! Feeds arbitrary bytes to `romdb::fuzzing::dump`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::dump(bytes);
});
