#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| sardonyx_fuzz::run(file));
sardonyx_fuzz::mutate_fields_too!();
