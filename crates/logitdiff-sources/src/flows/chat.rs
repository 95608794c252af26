//! `chat`: read the model's small files, open the candidate, and check one against the other.

use std::path::Path;

use logitdiff_chat::setup::Setup;
use logitdiff_chat::{Candidate, ChatReport, Sides, check};
use logitdiff_core::{Error, Result};

use crate::model::PythonLibrary;
use crate::servers::{Address, Server};
use crate::source::{Context, refuse_missing_prefix};

/// The reference is `hf:MODEL` or a folder. The candidate is one of those, a GGUF file or a server's URL.
pub fn check_chat(reference: &Path, candidate: &Path, context: &Context) -> Result<ChatReport> {
    let is_url = |source: &Path| source.to_str().is_some_and(Address::matches);
    if is_url(reference) || reference.is_file() {
        let next_step = "Give the model first, as hf:MODEL or its folder, and then the server or the file.";
        let name = reference.to_string_lossy();
        let shown = if is_url(reference) {
            Address::parse(&name)?.root
        } else {
            name.into_owned()
        };
        return Err(Error::usage("the reference must be a model's own files", next_step).in_file(shown));
    }
    let library = PythonLibrary::beside(context.worker.as_ref(), &context.observer)?;
    if is_url(candidate) {
        // The server is greeted first, so that a typing error shows before anything is fetched.
        let server = Server::connect(&Address::parse(&candidate.to_string_lossy())?, &context.observer)?;
        let (reference, server) = (setup_of(reference, &library)?, server.for_chat()?);
        return check(&Sides::new(&reference, Candidate::Server(server.as_ref()), &library)?);
    }
    let (candidate, reference) = (setup_of(candidate, &library)?, setup_of(reference, &library)?);
    check(&Sides::new(&reference, Candidate::Files(&candidate), &library)?)
}

fn setup_of(source: &Path, library: &PythonLibrary) -> Result<Setup> {
    let name = source.display().to_string();
    if let Some(model) = name.strip_prefix("hf:") {
        return library.setup_of(model);
    }
    refuse_missing_prefix(source)?;
    match source.is_dir() {
        true => Setup::of_folder(source, &name),
        false => Setup::of_gguf(source, &name),
    }
}
