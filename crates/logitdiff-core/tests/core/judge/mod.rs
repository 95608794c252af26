//! A seeded corpus of simulated noise and bugs, put through the public API.

mod alignment;
mod bugs;
mod earned;
mod golden;
mod growth;
mod guards;
mod layers;
mod noise;
mod partial;
mod power;
mod precision;
mod reports;
mod routing;
mod rules;
mod simulation;
mod spoiled;
