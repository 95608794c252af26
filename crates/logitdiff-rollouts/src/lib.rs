//! Checks batches from RL training: is the trainer's policy the one that sampled?
//!
//! A sampler, such as vLLM, draws tokens and logs their logprobs. The trainer scores the same tokens again. The two
//! always differ a little, since they use other kernels. [`rollouts`] says whether they differ by more than that, and
//! if so why: a temperature on one side, logprobs that are off by one token, a broken rank, or stale weights.
//!
//! It takes a [`Dump`], which is one batch or the folder of a whole job, and returns a [`RolloutReport`].
//!
//! # The flow
//!
//! `flow` shows these steps on one screen. They run for one training step at a time, so only one is in memory.
//!
//! | module | does |
//! | --- | --- |
//! | `read` | finds the two sides' logprobs and the mask in a trainer's dump, and makes a `Batch` of them |
//! | `metrics` | computes the figures that trainers log, such as k3 |
//! | `assess` | gives the batch a verdict, and names its faults |
//! | `history` | keeps a few numbers of each sound step, as the baseline of the later ones |
//! | `report` | puts the result into words, JSON and the other forms |
//!
//! `limits` holds the numbers that decide the verdict. The statistics are those of `logitdiff-core`: its judge, its
//! tests of sampled tokens, its searches for an onset and for a shift, and its screening of millions of logprobs.
//!
//! This crate serves the `logitdiff` command and its Python package. Its API may change in any release.

mod assess;
mod batch;
mod flow;
mod history;
mod limits;
mod metrics;
mod read;
mod report;

pub use flow::{Dump, RolloutOptions, rollouts};
pub use read::Keys;
pub use report::RolloutReport;
