//! An owner's block of `NAME=value` lines in a file that others edit too.
