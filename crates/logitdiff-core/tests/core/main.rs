mod judge;
mod read;
