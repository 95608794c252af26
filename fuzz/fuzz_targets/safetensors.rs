#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| logitdiff_fuzz::read_if(5, b"\0\0\0{", bytes));
