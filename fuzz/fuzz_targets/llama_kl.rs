#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| logitdiff_fuzz::read_if(0, b"_logits_", bytes));
