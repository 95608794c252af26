//! The report for a pull request.

use super::outline::{Details, Outline, Table};
use logitdiff_files::printing::printable;

pub fn render(outline: &Outline) -> String {
    let mut blocks = vec![
        format!("### logitdiff: {}", outline.verdict),
        format!("**{}**", escaped(&outline.summary)),
        escaped(&outline.subject),
    ];
    for sentence in outline.paragraphs.iter().flatten() {
        blocks.push(escaped(sentence));
    }
    if let Some(figures) = &outline.figures {
        blocks.push(table(figures));
    }
    if let Some(Details { title, table: rows }) = &outline.details {
        let rows = table(rows);
        blocks.push(format!("<details><summary>{title}</summary>\n\n{rows}\n\n</details>"));
    }
    let mut notes = Vec::new();
    for note in &outline.notes {
        notes.push(format!("- {}", escaped(note)));
    }
    if !notes.is_empty() {
        blocks.push(notes.join("\n"));
    }
    blocks.join("\n\n") + "\n"
}

fn table(rows: &Table) -> String {
    let mut lines = Vec::new();
    for row in rows {
        let mut line = "|".to_owned();
        for cell in row {
            line += &format!(" {} |", escaped(cell));
        }
        lines.push(line);
    }
    lines.insert(1, format!("|{}", " --- |".repeat(rows[0].len())));
    lines.join("\n")
}

/// Text that stays text: no markup, HTML, link, mention or reference to an issue.
fn escaped(text: &str) -> String {
    let mut out = String::new();
    let text = printable(text)
        .replace("://", ":\u{2060}//")
        .replace("www.", "www\u{2060}.");
    for character in text.chars() {
        match character {
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '&' => out.push_str("&amp;"),
            // Forges link these after they have read escapes, so a word joiner has to part them from what follows.
            '@' => out.push_str("@&#8288;"),
            '#' => out.push_str("\\#&#8288;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    out
}
