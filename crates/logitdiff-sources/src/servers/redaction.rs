//! Takes a key out of what a server sent, however each of its characters was escaped.

const NAMED_ENTITIES: [(char, &str); 9] = [
    ('&', "amp"),
    ('<', "lt"),
    ('>', "gt"),
    ('"', "quot"),
    ('\'', "apos"),
    ('/', "sol"),
    ('+', "plus"),
    ('=', "equals"),
    ('_', "lowbar"),
];

/// None where `text` does not hold the key.
pub fn redacted(text: &[u8], key: &str) -> Option<Vec<u8>> {
    let spellings: Vec<(char, Vec<String>)> = key.chars().map(|letter| (letter, escapes(letter))).collect();
    let first = *key.as_bytes().first()?;
    let (mut clean, mut copied, mut at) = (Vec::new(), 0, 0);
    while at < text.len() {
        let may_start = [first, b'\\', b'%', b'&'].contains(&text[at]);
        match may_start.then(|| after_key(&text[at..], &spellings)).flatten() {
            Some(rest) => {
                clean.extend_from_slice(&text[copied..at]);
                clean.extend_from_slice(b"[key]");
                at = text.len() - rest.len();
                copied = at;
            }
            None => at += 1,
        }
    }
    (copied > 0).then(|| [&clean, &text[copied..]].concat())
}

/// As JSON, Python, URLs (once and twice) and HTML write it. Backslashes before them are skipped apart.
fn escapes(letter: char) -> Vec<String> {
    let code = u32::from(letter);
    let mut escapes = vec![
        format!("\\u{code:04x}"),
        format!("\\x{code:02x}"),
        format!("%25{code:02x}"),
        format!("%{code:02x}"),
        format!("&#{code};"),
        format!("&#{code:03};"),
        format!("&#x{code:x};"),
    ];
    escapes.extend(
        NAMED_ENTITIES
            .iter()
            .filter(|(named, _)| *named == letter)
            .map(|(_, name)| format!("&{name};")),
    );
    escapes
}

fn after_key<'a>(mut text: &'a [u8], spellings: &[(char, Vec<String>)]) -> Option<&'a [u8]> {
    for (letter, escapes) in spellings {
        text = after_letter(text, *letter, escapes)?;
    }
    Some(text)
}

fn after_letter<'a>(mut text: &'a [u8], letter: char, escapes: &[String]) -> Option<&'a [u8]> {
    /// Each time that JSON is put inside JSON, its backslashes double.
    const MOST_BACKSLASHES: usize = 8;
    let backslashes = text
        .iter()
        .take(MOST_BACKSLASHES)
        .take_while(|&&byte| byte == b'\\')
        .count();
    text = &text[backslashes.saturating_sub(1)..];
    let starts_with = |escape: &&String| {
        text.get(..escape.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(escape.as_bytes()))
    };
    if let Some(escape) = escapes.iter().find(starts_with) {
        return Some(&text[escape.len()..]);
    }
    let plain = text.strip_prefix(b"\\").filter(|_| letter != '\\').unwrap_or(text);
    plain.strip_prefix(letter.encode_utf8(&mut [0; 4]).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::redacted;

    #[test]
    fn every_spelling_goes() {
        for spelling in [
            r#"sk-a/b+c&"d"#,
            r#"sk-a\/b\u002Bc\u0026\"d"#,
            r#"\u0073k-a\\\/b+c&\\\"d"#,
            "sk-a%2Fb%2bc%26%22d",
            "sk-a%252Fb%252Bc%2526%2522d",
            "sk-a&#x2F;b&#43;c&amp;&quot;d",
        ] {
            let text = format!("bad key {spelling}, twice: {spelling}.");
            assert_eq!(
                redacted(text.as_bytes(), r#"sk-a/b+c&"d"#).unwrap(),
                b"bad key [key], twice: [key].",
                "{spelling}"
            );
        }
        assert_eq!(redacted(b"sk-a/b", "sk-a/c"), None);
    }
}
