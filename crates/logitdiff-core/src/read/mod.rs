//! Turns files into runs. Format names stop here.
