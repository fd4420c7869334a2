//! The event store, the projections' bookkeeping, and read models in Postgres.
//!
//! It needs Postgres 14 or later, and no extension, replication slot or superuser.

pub mod control;
mod error;
pub mod outbox;
mod reading;
pub mod schemas;
mod settings;
mod store;
mod tables;
mod transfer;

pub use reading::{Proof, Reads};
pub use settings::Settings;
pub use sqlx;
pub use store::{
    Append, AppendError, AsOf, Command, DecideError, Decided, Feed, LoadError, Recorded, Store, StorePage,
};
pub use tables::{TableSink, Tables};
pub use transfer::{ImportError, Imported};
