//! `check` against a simulated engine, which has the noise of real GPUs and any fault that a test plants in it.
//! tests/test_check.py runs it on real servers.

mod checking;
mod engine;
mod faults;
mod guest;
mod http;
mod model;
mod noise;
mod replies;
