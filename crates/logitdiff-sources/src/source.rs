//! Turns what the user wrote (a path, `hf:MODEL` or a server's URL) into a run or a scorer.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use logitdiff_core::{Error, Result, Run};

use crate::model::{ModelScorer, Worker, WorkerProcess};
use crate::observer::Observer;
use crate::scorer::{Scored, Scorer};
use crate::scratch::RunFile;
use crate::servers::{Address, ServerScorer};

/// Every kind of scorer that has a name. Each function returns None for a name of another kind.
const KINDS: [Recogniser; 2] = [model, server];

type Recogniser = fn(&str, &Context) -> Result<Option<Arc<dyn Scorer>>>;

fn model(name: &str, context: &Context) -> Result<Option<Arc<dyn Scorer>>> {
    match name.strip_prefix("hf:") {
        Some(model) => Ok(Some(Arc::new(context.model(model)?))),
        None => Ok(None),
    }
}

/// The server is greeted now, so that a typing error shows before a model is loaded.
fn server(name: &str, context: &Context) -> Result<Option<Arc<dyn Scorer>>> {
    if !Address::matches(name) {
        return Ok(None);
    }
    let address = Address::parse(name)?;
    let tokenizer: Option<Arc<dyn Scorer>> = match &address.tokenizer {
        Some(model) => Some(Arc::new(context.model(model.trim_start_matches("hf:"))?)),
        None => None,
    };
    Ok(Some(Arc::new(ServerScorer::connect(
        &address,
        tokenizer,
        &context.observer,
    )?)))
}

/// What the scorers of one command share.
#[derive(Clone)]
pub struct Context {
    pub observer: Arc<dyn Observer>,
    /// It runs every `hf:` model, so that torch is imported once and a model is loaded once.
    pub worker: Arc<dyn Worker>,
    pub trust_remote_code: bool,
    /// The most bytes that all our processes may hold together. By default it is what is free.
    pub memory: Option<u64>,
}

impl Context {
    /// Models run in a Python process, which starts when the first one is asked.
    pub fn with_worker_process(observer: Arc<dyn Observer>, trust_remote_code: bool) -> Self {
        Self {
            worker: Arc::new(WorkerProcess::from_environment(Arc::clone(&observer))),
            observer,
            trust_remote_code,
            memory: None,
        }
    }

    /// `name` is what follows `hf:`.
    pub(crate) fn model(&self, name: &str) -> Result<ModelScorer> {
        ModelScorer::parse(name, self.trust_remote_code, self.memory, Arc::clone(&self.worker))
    }
}

/// One side of a comparison as the user gave it. Only the Python package has runs in memory and scorers without a name.
#[allow(clippy::large_enum_variant, reason = "a comparison has only a few sides")]
pub enum Given {
    Named(PathBuf),
    InMemory(Run),
    Scorer(Arc<dyn Scorer>),
}

/// One side once its name is understood: a run that exists, or something to ask for one.
#[allow(clippy::large_enum_variant, reason = "a comparison has only a few sides")]
pub enum Source {
    Run(Scored),
    Scorer(Arc<dyn Scorer>),
}

impl Source {
    pub fn open(given: Given, context: &Context) -> Result<Self> {
        let path = match given {
            Given::Named(path) => path,
            Given::InMemory(run) => return Ok(Self::Run(Scored { run, file: None })),
            Given::Scorer(scorer) => return Ok(Self::Scorer(scorer)),
        };
        for recognise in KINDS {
            if let Some(scorer) = recognise(path.to_str().unwrap_or_default(), context)? {
                return Ok(Self::Scorer(scorer));
            }
        }
        refuse_missing_prefix(&path)?;
        Ok(Self::Run(Scored {
            run: Run::open(&path)?,
            file: Some(RunFile::of_the_user(path)),
        }))
    }

    pub fn open_all(sides: Vec<Given>, context: &Context) -> Result<Vec<Self>> {
        sides.into_iter().map(|given| Self::open(given, context)).collect()
    }

    pub fn run(&self) -> Option<&Run> {
        match self {
            Self::Run(scored) => Some(&scored.run),
            Self::Scorer(_) => None,
        }
    }

    pub fn scorer(&self) -> Option<&Arc<dyn Scorer>> {
        match self {
            Self::Run(_) => None,
            Self::Scorer(scorer) => Some(scorer),
        }
    }

    /// The scorer, if it is a model that can be run in other ways.
    pub fn model(&self) -> Option<&Arc<dyn Scorer>> {
        self.scorer().filter(|scorer| scorer.abilities().is_model)
    }

    pub fn name(&self) -> String {
        match self {
            Self::Run(scored) => scored.run.name.clone(),
            Self::Scorer(scorer) => scorer.name(),
        }
    }
}

/// A server's address or a model's name without its prefix would only be reported as a missing file.
pub fn refuse_missing_prefix(source: &Path) -> Result<()> {
    let Some(text) = source.to_str().filter(|text| !source.exists() && !text.contains('#')) else {
        return Ok(());
    };
    let first = text.split('/').next().unwrap_or_default();
    let next_step = if first
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok())
    {
        format!("For a server, write http://{text}.")
    } else if text.matches('/').count() == 1 && !first.is_empty() && !Path::new(first).exists() {
        format!("Check the path. For a model, write hf:{text}.")
    } else {
        return Ok(());
    };
    Err(Error::io("there is no such file", next_step).in_file(text))
}
