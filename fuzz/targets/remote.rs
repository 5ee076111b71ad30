//! Feeds arbitrary bytes to `romdb::fuzzing::remote`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::remote(bytes);
});
