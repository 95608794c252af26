mod judge;
mod read;
mod released;
