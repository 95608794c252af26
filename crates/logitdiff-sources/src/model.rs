//! `hf:MODEL`, which the Python package records in a process of its own.

use std::ffi::OsString;
use std::fmt;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use logitdiff_core::{Error, Precision, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::input::Input;
use crate::prompts::{self, Task};
use crate::scratch::scratch_folder;
use crate::source_options::SourceOptions;

const OPTIONS: [&str; 7] = ["precision", "mode", "layers", "revision", "device", "adapter", "top_k"];
const INSTALL: &str =
    "Run `pip install '.[transformers]'` in logitdiff's repository, or set LOGITDIFF_PYTHON to a Python that has it.";

/// The fields are those of the job that `python/logitdiff/_record` describes.
#[derive(Clone, Serialize)]
pub struct Model {
    #[serde(rename = "model")]
    pub name: String,
    pub precision: Option<String>,
    pub mode: Option<String>,
    pub layers: Option<String>,
    pub top_k: Option<usize>,
    revision: Option<String>,
    device: Option<String>,
    adapter: Option<String>,
    trust_remote_code: bool,
}

impl Model {
    pub fn parse(source: &str, trust_remote_code: bool) -> Result<Self> {
        let (name, options) = SourceOptions::split(source, &OPTIONS)?;
        if name.is_empty() {
            return Err(Error::usage(
                "hf: names no model",
                "Write, for example, hf:HuggingFaceTB/SmolLM2-135M-Instruct.",
            ));
        }
        Ok(Self {
            name: name.into(),
            precision: options.text("precision").as_deref().map(short_precision),
            mode: options.text("mode"),
            layers: options.text("layers"),
            top_k: options.number("top_k", 0..=u32::MAX as usize)?,
            revision: options.text("revision"),
            device: options.text("device"),
            adapter: options.text("adapter"),
            trust_remote_code,
        })
    }

    pub fn precision(&self) -> &str {
        self.precision.as_deref().unwrap_or("fp32")
    }

    /// The mode without its size.
    pub fn mode(&self) -> &str {
        self.mode.as_deref().and_then(|mode| mode.split(':').next()).unwrap_or("eager")
    }

    pub fn record(&self, input: &Input, output: &Path) -> Result<()> {
        let prompts_file = if let Input::Prompts(file) = input { *file } else { None };
        let lengths = input.tasks().map(|tasks| tasks.iter().map(|task| task.generated_from).collect::<Vec<_>>());
        self.run(json!({"tokens": input.prompts(), "prompt_lengths": lengths}), prompts_file, output)
    }

    /// The prompts as this model's tokens. No weights are loaded.
    pub fn tokenize(&self, prompts_file: Option<&Path>) -> Result<Vec<Task>> {
        let folder = scratch_folder()?;
        let path = folder.path().join("tokens.jsonl");
        self.run(json!({"tokenize_only": true}), prompts_file, &path)?;
        prompts::read(Some(&path))
    }

    fn run(&self, mut job: Value, prompts_file: Option<&Path>, output: &Path) -> Result<()> {
        job["output"] = unicode(output)?.into();
        if prompts_file.is_some() {
            job["prompts"] = prompts::read(prompts_file)?.iter().map(|task| json!(task.prompt)).collect();
        }
        for (key, value) in json!(self).as_object().into_iter().flatten() {
            job[key] = value.clone();
        }
        run_recorder(&job).map_err(|error| error.in_file(self))
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hf:{}", self.name)?;
        let options = [
            ("precision", &self.precision),
            ("mode", &self.mode),
            ("revision", &self.revision),
            ("adapter", &self.adapter),
        ];
        options.iter().try_for_each(|(name, value)| value.iter().try_for_each(|value| write!(f, ",{name}={value}")))
    }
}

/// `bf16` for `torch.bfloat16`, and so on. A name that the judge does not know, such as `fp64`, is for the recorder.
fn short_precision(name: &str) -> String {
    name.parse::<Precision>().map_or_else(|_| name.to_owned(), |precision| precision.to_string())
}

fn unicode(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Error::usage("the path is not valid Unicode", "Rename it.").in_file(path.display()))
}

fn run_recorder(job: &Value) -> Result<()> {
    let default = if cfg!(windows) { "python" } else { "python3" };
    let python =
        std::env::var_os("LOGITDIFF_PYTHON").filter(|path| !path.is_empty()).unwrap_or_else(|| OsString::from(default));
    let unusable = |cause: &dyn fmt::Display| {
        Error::of_source(
            format!("an hf: source needs the logitdiff Python package, but {} {cause}", python.display()),
            INSTALL,
        )
    };
    let command = |arguments: [&str; 2]| {
        let mut command = Command::new(&python);
        // A `torch.py` in the current folder must not be imported, and a server's key is none of a model's business.
        command.args(arguments).env("PYTHONSAFEPATH", "1").env_remove("LOGITDIFF_API_KEY").stdout(Stdio::null());
        command
    };
    let found = command(["-c", "import logitdiff._record"]).stdin(Stdio::null()).stderr(Stdio::null()).status();
    if !found.map_err(|error| unusable(&format!("cannot be started: {error}")))?.success() {
        return Err(unusable(&"does not have it"));
    }
    let status = command(["-m", "logitdiff._record"]).stdin(Stdio::piped()).spawn().and_then(|mut child| {
        // A recorder that stops before it has read its job says why itself.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(job.to_string().as_bytes()));
        child.wait()
    });
    let status = status.map_err(|error| unusable(&format!("cannot be started: {error}")))?;
    match status.code() {
        Some(0) => Ok(()),
        Some(_) => Err(Error::of_source("nothing was recorded", "The message above says why.")),
        None => Err(Error::of_source(
            format!("the recorder was killed ({status}), most likely for lack of memory"),
            "Add ,precision=bf16 or ,device=auto to the source, or give shorter prompts.",
        )),
    }
}
