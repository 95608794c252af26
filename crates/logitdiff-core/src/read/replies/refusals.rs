//! Why a reply is not read.

use logitdiff_files::Error;
use logitdiff_files::storage::cut_short;

pub fn bad_layout(cause: String) -> Error {
    Error::new(cause, "Check it against the layouts in docs/reference/formats.md.")
}

pub fn server_error(message: &str) -> Error {
    let message: String = message.chars().take(500).collect();
    Error::new(
        format!("this is a server's error reply: {message:?}"),
        "Mend the request and ask again.",
    )
}

pub fn cut_off() -> Error {
    cut_short("the stream ends before its last event")
}
