//! Runs the program as a user does.

mod audit;
mod compare;
mod field;
mod generation;
mod guards;
mod inspect;
mod program;
mod released;
mod schemas;
mod server_faults;
mod servers;
mod stand_in;
mod tokenizer;
mod waivers;
