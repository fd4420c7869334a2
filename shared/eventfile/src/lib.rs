//! Reads event files in the forms that people have them, and writes them as JSON Lines.
//!
//! Whatever [`Reader`] yields, the store can hold without changing it. Memory does not grow with the file.

mod error;
mod reader;
mod record;
mod spelling;
mod storable;

pub use error::{BadLine, Place};
pub use reader::Reader;
pub use record::Record;

#[cfg(test)]
mod tests;
