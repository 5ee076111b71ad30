//! Feeds arbitrary bytes to `romdb::fuzzing::chat`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    romdb::fuzzing::chat(bytes);
});
