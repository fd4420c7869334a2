//! Keeps read models equal to an event store, whatever crashes.
//!
//! Write a [`Projection`]: one pure fold of one stream. Then choose where it runs.
//!
//! | Mode | Call |
//! | --- | --- |
//! | Live | [`Store::live`] |
//! | Inline | [`Store::with_inline`] |
//! | Async, from Kafka or straight from Postgres | [`Service::project`] |
//! | In memory | [`InMemory::project`], or [`InMemory::fold`] for one value over all streams |
//!
//! The features `kafka` (on by default), `elasticsearch`, `redis` and `testkit` each add an adapter.

mod destination;
mod memory;
pub mod reading;
#[cfg(feature = "kafka")]
pub mod relay;
mod runner;
pub mod schemas;
mod servers;
mod service;

pub use destination::Destination;
#[cfg(feature = "elasticsearch")]
pub use foldline_elasticsearch::{self as elasticsearch, Index};
pub use foldline_engine::{self as engine, Error, Outcome, Reaction, Result};
#[cfg(feature = "kafka")]
pub use foldline_kafka as kafka;
pub use foldline_postgres::{
    self as postgres, Append, AppendError, AsOf, Command, DecideError, Decided, LoadError, Recorded, Store, Tables,
};
pub use foldline_projection::{
    Decider, Event, Events, Folded, Given, Head, Lane, Money, NewEvent, Projection, Sums, Timestamp, Unreadable, Uuid,
    WriteToken, given, lenient, limits,
};
#[cfg(feature = "redis")]
pub use foldline_redis::{self as redis, Hashes};
pub use foldline_service::{self as process, Shutdown};
#[cfg(feature = "testkit")]
pub use foldline_testkit as testkit;
pub use memory::{InMemory, Snapshot, Views};
pub use servers::{ServerSettings, Servers};
pub use service::{ProjectorSettings, Service, main_with};
/// For deriving on events and views: `#[serde(crate = "foldline::serde")]`.
pub use {serde, serde_json, tokio};
