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
//!
//! What these pages show is the API. Items that are hidden from them, and the `foldline-*` crates underneath, serve the
//! stock services and may change in any release.

mod destination;
mod memory;
mod persist;
pub mod reading;
#[cfg(feature = "kafka")]
pub mod relay;
mod runner;
pub mod schemas;
mod servers;
mod service;
#[cfg(feature = "kafka")]
mod topic_claims;

pub use destination::Destination;
#[cfg(feature = "elasticsearch")]
pub use foldline_elasticsearch::Index;
pub use foldline_engine::{Error, Outcome, Reaction, Result};
pub use foldline_postgres::{
    Append, AppendError, AsOf, Command, DecideError, Decided, LoadError, Recorded, Store, Tables,
};
pub use foldline_projection::{
    Amounts, CompactString, Decider, Event, Events, Folded, Given, Head, InvalidMoney, InvalidToken, Lane, Money,
    NewEvent, Projection, Sums, Timestamp, Unreadable, Uuid, WriteToken, given, lenient, limits,
};
#[cfg(feature = "redis")]
pub use foldline_redis::Hashes;
pub use foldline_service::Shutdown;
#[cfg(feature = "testkit")]
pub use foldline_testkit as testkit;
pub use memory::{InMemory, Snapshot, Views};
pub use servers::{ServerSettings, Servers};
pub use service::{ProjectorSettings, Service, main_with};
/// For deriving on events and views: `#[serde(crate = "foldline::serde")]`.
pub use {serde, serde_json, tokio};

/// What a sink of your own implements and reports, and what waits out an outage in a loop of your own.
pub mod engine {
    #[doc(hidden)]
    pub use foldline_engine::metrics;
    pub use foldline_engine::{
        Change, Claim, Claims, Class, Difference, DifferenceKind, Entry, Field, Generation, Generations, Mark, Monitor,
        Owned, Owner, Page, Parked, Report, Secret, Sink, Witness, async_trait,
    };
    pub use foldline_projection::Contribution;
}

/// The store's settings, what its feeds and imports return, and the `sqlx` that its pool belongs to.
pub mod postgres {
    pub use foldline_postgres::{Feed, ImportError, Imported, Settings, StorePage, sqlx};
    #[doc(hidden)]
    pub use foldline_postgres::{TableSink, control};
}

/// Reading and writing event files, for [`Store::import`] and [`Store::export`].
pub mod eventfile {
    pub use foldline_eventfile::{BadLine, Place, Reader, Record};
}

/// Tokens, probes and listening sockets, for a service of your own that answers HTTP.
pub mod process {
    pub use foldline_service::{Access, AccessSettings, Role, listen, probes, serve, set_ready};
    #[doc(hidden)]
    pub use foldline_service::{Settings, measure_at_scrape, run};
}

/// How to reach Kafka, for filling in [`ServerSettings`] or [`Servers`] by hand.
#[cfg(feature = "kafka")]
pub mod kafka {
    #[doc(hidden)]
    pub use foldline_kafka::Topics;
    pub use foldline_kafka::{Kafka, Settings};
}

/// How to reach Elasticsearch or OpenSearch, and what a search of an [`Index`] returns.
#[cfg(feature = "elasticsearch")]
pub mod elasticsearch {
    pub use foldline_elasticsearch::{Client, Found, Hit, Settings};
}

/// How to reach Redis or Valkey, for filling in [`ServerSettings`] or [`Servers`] by hand.
#[cfg(feature = "redis")]
pub mod redis {
    pub use foldline_redis::{Client, Settings};
}
