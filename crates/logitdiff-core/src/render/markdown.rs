//! The report for a pull request.

use super::outline;
use crate::printing::printable;
use crate::report::Contents;

pub fn render(report: &Contents) -> String {
    let body = &report.body;
    let mut blocks = vec![format!("### logitdiff: {}\n\n**{}.**", body.verdict, escaped(&outline::title(body)))];
    blocks.push(escaped(&outline::runs(body)));
    blocks.extend(outline::explanation(report).iter().flatten().map(|sentence| escaped(sentence)));
    blocks.push(table(outline::figures(body)));
    if !body.worst.is_empty() {
        let rows = body.worst.iter().map(|position| outline::worst(position, 3));
        let table = table([outline::WORST_HEADER.map(str::to_owned)].into_iter().chain(rows).collect());
        blocks.push(format!("<details><summary>Worst positions</summary>\n\n{table}\n\n</details>"));
    }
    if !body.notes.is_empty() {
        blocks.push(body.notes.iter().map(|note| format!("- {}", escaped(note))).collect::<Vec<_>>().join("\n"));
    }
    blocks.join("\n\n") + "\n"
}

fn table<const N: usize>(rows: Vec<[String; N]>) -> String {
    let line =
        |row: &[String; N]| format!("| {} |", row.iter().map(|cell| escaped(cell)).collect::<Vec<_>>().join(" | "));
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    lines.insert(1, format!("|{}", " --- |".repeat(N)));
    lines.join("\n")
}

/// Text that stays text: no markup, HTML, link, mention or reference to an issue.
fn escaped(text: &str) -> String {
    let mut out = String::new();
    let text = printable(text).replace("://", ":\u{2060}//").replace("www.", "www\u{2060}.");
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
