//! Feeds arbitrary bytes to `romdb::fuzzing::bundle`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::bundle(bytes);
});
