#![no_main]

use std::sync::LazyLock;

use logitdiff_text::{Reply, Vocabulary};

/// Single bytes and pairs of them, so that most ids are parts of characters.
static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    Vocabulary::from_token_bytes((0..=u16::MAX).map(|id| id.to_be_bytes()[usize::from(id < 256)..].to_vec()))
});

// The input is a reply, and perhaps a zero byte and a request.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(2, |&byte| byte == 0);
    let Ok(alone) = Reply::parse(parts.next().unwrap_or_default()) else {
        return;
    };
    let reply = parts
        .next()
        .and_then(|request| alone.clone().with_request(request).ok())
        .unwrap_or(alone);
    reply.audit(None);
    reply.audit(Some(&VOCABULARY));
    if let Ok(Ok(repaired)) = reply.repair(&VOCABULARY).map(|repaired| Reply::parse(&repaired)) {
        reply.differences(&repaired);
    }
});
