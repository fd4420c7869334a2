//! Keeps a projection's views as hashes in Redis 7 or later, or Valkey, and its ids in sets.
//!
//! Describe the [`Hashes`], and give them to a [`CacheSink`]. Beside those keys, the pattern `order:{id}` gets:
//!
//! | Key | What |
//! | --- | --- |
//! | `foldline:streams:order:{id}` | For each stream: the generation and version written, and the sets that it joined. |
//! | `foldline:marks:order:{id}` | How far each writer has got, which shows a server that lost data. |
//! | `foldline:owner:order:{id}` | Which installation and projection all these belong to. |
//!
//! One script changes a hash, its sets and its version together, so the server must not be a cluster. It need not
//! persist anything, since a loss is noticed and refilled, but it must not evict.

mod audit;
mod claims;
mod client;
mod error;
mod hashes;
mod pattern;
mod scripts;
mod settings;
mod sink;
mod view;
mod write;

pub use client::Client;
pub use hashes::Hashes;
pub use settings::Settings;
pub use sink::{CacheSink, Cached};
