//! Requests as commands for a shell.

use logitdiff_sources::live::{LiveServer, Wire};

use crate::trials::Sent;

pub fn script(sent: &[Sent], server: &LiveServer) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, own) in sent.iter().enumerate() {
        let hang_up = if own.hangs_up { " | head -c 1" } else { "" };
        let ending = match index > 0 && sent[index - 1].overlaps_next {
            _ if own.overlaps_next => " &",
            true => "; wait",
            false => "",
        };
        lines.push(format!("{}{hang_up}{ending}", command(&own.wire, server)));
    }
    lines
}

pub fn command(wire: &Wire, server: &LiveServer) -> String {
    let key = server
        .key_variable()
        .map(|name| format!(" -H \"Authorization: Bearer ${name}\""));
    // Single quotes keep JSON as it is, where `quoted` would escape each of its double quotes.
    let body = wire.body.to_string().replace('\'', r"'\''");
    let url = quoted(&format!("{}{}", server.root(), wire.path));
    format!(
        "curl -s {url}{} -H 'Content-Type: application/json' -d '{body}'",
        key.unwrap_or_default()
    )
}

pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into)
}
