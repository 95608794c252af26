//! Numbers and lists as they appear in sentences.

use std::fmt::Display;

/// A longer list is cut short.
pub const LISTED_ITEMS: usize = 6;
/// The first word of each note on tensors that a comparison has left out, by which a diagnosis finds those notes.
pub const IGNORED: &str = "Ignored";

/// About three significant digits, with an exponent for very small and very large values.
pub fn number(value: impl Into<f64>) -> String {
    let value: f64 = value.into();
    match value.abs() {
        0.0 => "0".to_owned(),
        size if !(0.01..1e6).contains(&size) => format!("{value:.1e}"),
        size if size < 0.1 => format!("{value:.3}"),
        size if size < 10.0 => format!("{value:.2}"),
        size if size < 100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

/// A limit, with all of its digits.
pub fn exact(value: f64) -> String {
    if value == 0.0 || (1e-3..1e6).contains(&value) {
        value.to_string()
    } else {
        format!("{value:e}")
    }
}

/// "a, b or c".
pub fn either(choices: &[String]) -> String {
    match choices {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => choices.concat(),
    }
}

/// A ratio, as in "33x".
pub fn times(ratio: f32) -> String {
    match ratio {
        ..2.0 => format!("{ratio:.2}x"),
        ..10.0 => format!("{ratio:.1}x"),
        ..1e6 => format!("{ratio:.0}x"),
        _ => format!("{ratio:.1e}x"),
    }
}

pub fn percent(share: impl Into<f64>) -> String {
    let percent = share.into() * 100.0;
    if percent == percent.round() {
        format!("{percent}%")
    } else {
        format!("{}%", number(percent))
    }
}

/// "1 position" or "3 positions".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "sequence 2", "sequences 0 and 1", or the first few and how many more.
pub fn listed<T: Display>(noun: &str, items: &[T]) -> String {
    match items {
        [] => format!("no {noun}"),
        [only] => format!("{noun} {only}"),
        [first @ .., last] if items.len() <= LISTED_ITEMS => format!("{noun}s {} and {last}", joined(first)),
        _ => format!(
            "{noun}s {} and {} more",
            joined(&items[..LISTED_ITEMS]),
            items.len() - LISTED_ITEMS
        ),
    }
}

fn joined<T: Display>(items: &[T]) -> String {
    let items: Vec<String> = items.iter().map(T::to_string).collect();
    items.join(", ")
}

/// A doubt as a report lists it. `reason` is a clause, which may also be the report's headline, and may start with
/// users' text. So it follows a label, and keeps its case.
pub fn doubt_sentence(reason: &str, next_step: Option<&str>) -> String {
    match next_step {
        Some(next_step) => format!("Doubt: {reason}. {next_step}"),
        None => format!("Doubt: {reason}."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(listed("sequence", &[0, 1]), "sequences 0 and 1");
        assert_eq!(
            listed("id", &[1, 2, 3, 4, 5, 6, 7, 8]),
            "ids 1, 2, 3, 4, 5, 6 and 2 more"
        );
    }
}
