#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| sardonyx_fuzz::data(file));
