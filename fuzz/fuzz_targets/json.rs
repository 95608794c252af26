//! JSON, and all else without a magic number: bare floats, gzip and UTF-16.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| logitdiff_fuzz::read_if(0, b"", bytes));
