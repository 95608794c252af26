//! SGLang's completions spell a fragment of a character in Latin-1, one letter a byte, so `é` may be the letter or the
//! byte 0xE9. Only the neighbours of a token tell which.

use super::model::{List, Score};

/// Gives each actual token that is a fragment its bytes, and marks the alternatives that may be one.
pub fn read_fragments(list: &mut List, text: Option<&str>) {
    let mut start = 0;
    while start < list.rows.len() {
        let tokens = list.rows[start..]
            .iter()
            .map(|row| row.own.token.as_deref().unwrap_or_default());
        let length = fragments_at_start(tokens, text);
        for row in &mut list.rows[start..start + length] {
            row.own.bytes = row
                .own
                .token
                .as_deref()
                .and_then(as_fragment)
                .as_deref()
                .map(Into::into);
        }
        start += length.max(1);
    }
    for score in list.rows.iter_mut().flat_map(|row| &mut row.top) {
        score.may_be_fragment = may_be_fragment(score);
    }
}

fn may_be_fragment(score: &Score) -> bool {
    score.token.as_deref().and_then(as_fragment).is_some()
}

/// How many of the first tokens are the fragments of whole characters, or of one that the end of the list cuts.
fn fragments_at_start<'a>(tokens: impl Iterator<Item = &'a str>, text: Option<&str>) -> usize {
    let (mut bytes, mut letters, mut count) = (Vec::new(), String::new(), 0);
    for token in tokens {
        let Some(fragment) = as_fragment(token) else { return 0 };
        bytes.extend(fragment);
        letters.push_str(token);
        count += 1;
        match str::from_utf8(&bytes) {
            // Two real letters, as in `É»`, can look like a character's bytes.
            Ok(whole) if text.is_some_and(|text| !text.contains(whole) && text.contains(&letters)) => return 0,
            Ok(_) => return count,
            Err(error) if error.error_len().is_some() => return 0,
            Err(_) => {}
        }
    }
    if text.is_some_and(|text| !text.ends_with(&letters)) {
        count
    } else {
        0
    }
}

/// The bytes that `token` spells in Latin-1, if they are text that starts or ends inside a character.
fn as_fragment(token: &str) -> Option<Vec<u8>> {
    if token.is_ascii() {
        return None;
    }
    let bytes: Vec<u8> = token
        .chars()
        .map(|letter| u8::try_from(letter).ok())
        .collect::<Option<_>>()?;
    let ending = bytes.iter().take_while(|&&byte| byte & 0xc0 == 0x80).count();
    let is_fragment = match str::from_utf8(&bytes[ending..]) {
        Ok(_) => ending > 0,
        Err(error) => error.error_len().is_none(),
    };
    is_fragment.then_some(bytes)
}
