#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| logitdiff_fuzz::read_if(2, b"\x8a\x0a\x6c\xfc", bytes));
