mod detokenizer;
mod tokenizers;
