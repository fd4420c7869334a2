//! The library as a user calls it: one fold, in every mode and into every sink.

mod agreement;
mod deciding;
mod guide;
mod inline;
mod memory;
mod running;
pub mod support;
pub mod tables;
