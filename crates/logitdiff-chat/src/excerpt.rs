//! Shows where two texts differ.

/// Characters before the difference, and in all.
const LEAD: usize = 24;
const LENGTH: usize = 72;

/// Spells out whatever is invisible or joins the character before it.
pub fn visible(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '"' | '\'' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", cut(text, 0, LENGTH / 2))
}

/// What is left of each text without the start and the end that they share.
pub fn differing_parts(one: &str, other: &str) -> [String; 2] {
    let texts: [Vec<char>; 2] = [one, other].map(|text| text.chars().collect());
    let (start, end) = common_ends(&texts[0], &texts[1]);
    texts.map(|text| text[start..text.len() - end].iter().collect())
}

/// How many items both start with, and how many of the rest both end with.
pub fn common_ends<T: PartialEq>(one: &[T], other: &[T]) -> (usize, usize) {
    let start = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    let from_the_end = one[start..].iter().rev().zip(other[start..].iter().rev());
    (start, from_the_end.take_while(|(a, b)| a == b).count())
}

/// Both texts around their first difference.
pub fn excerpts(one: &str, other: &str) -> [String; 2] {
    let shared = one.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
    [one, other].map(|text| cut(text, shared.saturating_sub(LEAD), LENGTH))
}

fn cut(text: &str, start: usize, length: usize) -> String {
    let kept: String = text.chars().skip(start).take(length).collect();
    let before = if start > 0 { "…" } else { "" };
    let after = if text.chars().count() > start + length {
        "…"
    } else {
        ""
    };
    format!("{before}{}{after}", visible(&kept))
}
