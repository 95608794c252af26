//! The report for a pull request.

use super::outline::{Details, Outline, Table};
use logitdiff_files::printing::printable;

pub fn render(outline: &Outline) -> String {
    let mut blocks = vec![format!(
        "### logitdiff: {}\n\n**{}.**",
        outline.verdict,
        escaped(&outline.title())
    )];
    blocks.push(escaped(&outline.subject));
    blocks.extend(outline.paragraphs.iter().flatten().map(|sentence| escaped(sentence)));
    blocks.extend(outline.figures.iter().map(table));
    if let Some(Details { title, table: rows }) = &outline.details {
        blocks.push(format!(
            "<details><summary>{title}</summary>\n\n{}\n\n</details>",
            table(rows)
        ));
    }
    if !outline.notes.is_empty() {
        blocks.push(
            outline
                .notes
                .iter()
                .map(|note| format!("- {}", escaped(note)))
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }
    blocks.join("\n\n") + "\n"
}

fn table(rows: &Table) -> String {
    let line = |row: &Vec<String>| {
        format!(
            "| {} |",
            row.iter().map(|cell| escaped(cell)).collect::<Vec<_>>().join(" | ")
        )
    };
    let mut lines: Vec<String> = rows.iter().map(line).collect();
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
