//! The event store: appending, and reading by stream or in the store's order.

mod append;
mod decide;
mod feed;
mod history;
mod journal;
mod live;
mod row;
mod setup;
mod warm;

use std::sync::{Arc, Mutex};

pub use append::{Append, AppendError};
pub use decide::{Command, DecideError, Decided};
pub use feed::{Feed, StorePage};
use foldline_engine::{Error, Result};
pub(crate) use journal::{mend_sequence, own_connection};
pub(crate) use live::events_of;
pub use live::{AsOf, LoadError};
pub use row::Recorded;
pub(crate) use row::{YEAR_2000_MICROS, event_from, recorded_from, storable};
use sqlx::{ConnectOptions, Connection, PgPool};
pub(crate) use warm::Statement;

use crate::control::Sightings;
use crate::error::{Classify, classify};
use crate::tables::Inline;

/// A handle on the event store. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    poller: Arc<journal::Poller>,
    warm: Arc<warm::Warm>,
    turns: Arc<decide::Turns>,
    pub(crate) sightings: Arc<Sightings>,
    /// The quoted name of the schema that holds the models' views, once it has been looked up.
    pub(crate) view_schema: Arc<Mutex<Option<String>>>,
    pub(crate) inline: Vec<Arc<Inline>>,
}

impl Store {
    /// A store at a `postgres://` URL, with the default settings. It connects when it is first used.
    pub fn at(url: &str) -> Result<Self> {
        crate::Settings::at(url).store()
    }

    /// A store on a pool that the application already has.
    pub fn on(pool: PgPool) -> Self {
        Self {
            pool,
            poller: Arc::default(),
            warm: Arc::default(),
            turns: Arc::default(),
            sightings: Arc::default(),
            view_schema: Arc::default(),
            inline: Vec::new(),
        }
    }

    /// For queries on read models, and for transactions to pass to [`Store::append_in`].
    pub fn pool(&self) -> &PgPool {
        &self.pool
    }

    /// Fails at once, with the address and the cause, if the server cannot be reached. The pool would keep trying.
    pub async fn ping(&self) -> Result<()> {
        let options = self.pool.connect_options();
        let unreachable = |cause: &dyn std::fmt::Display| {
            Error::transient(format!("cannot reach Postgres at {}:{}: {cause}", options.get_host(), options.get_port()))
        };
        match tokio::time::timeout(std::time::Duration::from_secs(5), options.connect()).await {
            Ok(Ok(connection)) => connection.close().await.classify(),
            Ok(Err(refusal @ sqlx::Error::Database(_))) => Err(classify(&refusal)),
            Ok(Err(error)) => Err(unreachable(&error)),
            Err(_) => Err(unreachable(&"no answer in 5 s")),
        }
    }
}
