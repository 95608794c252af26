#![no_main]

use logitdiff_core::internal::{parse_reply};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for prompt in [None, Some(&[5, 9, 2][..])] {
        logitdiff_fuzz::read(parse_reply("fuzz", bytes, prompt));
    }
});
