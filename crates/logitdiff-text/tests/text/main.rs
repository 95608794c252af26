mod conventions;
mod detokenizer;
mod faults;
mod field;
mod files;
mod repair;
mod replies;
mod tokenizers;
