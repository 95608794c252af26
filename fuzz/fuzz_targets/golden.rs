#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| logitdiff_fuzz::judge_golden(bytes));
