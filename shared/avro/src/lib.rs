//! The format of Foldline's topics: a zero byte, a four-byte schema id, then the event as an Avro record.
//!
//! An event's `data` is typed if it fits a schema of its type whole and exactly, and a string of JSON otherwise.
//! Either way the [`Decoder`] gives back the JSON value that the [`Encoder`] was given.
//!
//! apache-avro keeps its limits for the whole process. This crate sets them when it first reads a schema, unless the
//! program already has: 2 MiB for one value, and enough recursion for 64 levels of JSON.

mod compatible;
mod datum;
mod decode;
mod encode;
mod fit;
mod layout;
mod number;
pub mod registry;
mod schema;
mod shape;
mod transcribe;

pub use compatible::check_compatible;
pub use decode::{DecodeError, Decoder};
pub use encode::{Encoded, Encoder};
pub use schema::{SchemaError, record_schema, same_schema, stub_schema, subject, untyped_schema};

/// The first byte of Confluent's framing.
const MAGIC: u8 = 0;
/// The most text that one record may decode to. The largest stored event is well within it.
const TEXT_BYTES: usize = 4 * foldline_projection::limits::EVENT_BYTES;
