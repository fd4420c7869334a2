//! A few connections beside the pool, for the statements that loops repeat.
//!
//! The pool hands out its connections in turn and checks each on its return. For a small statement, that costs two more
//! round trips and a backend whose caches have gone cold.

use std::time::Duration;

use foldline_engine::{Class, Monitor, Result};
use serde::de::DeserializeOwned;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{PgConnection, Postgres, Row};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::journal::own_connection;
use crate::Store;
use crate::error::Classify;

/// An older one may have been forgotten by a firewall, or lead to a server that has since been demoted.
const LIFETIME: Duration = Duration::from_secs(180);

/// Each with the time when it was opened. It keeps the buffers of its largest write: growing them anew for each write
/// of a backlog leaves the allocator holding more.
pub(super) type Warm = [Mutex<Option<(PgConnection, Instant)>>; 2];

pub(crate) type Statement<'q> = Query<'q, Postgres, PgArguments>;

impl Store {
    /// Works on the first warm connection that is free, or else on the pool. Work that meets an outage or is cancelled
    /// takes its warm connection with it, so the next finds none in an unknown state.
    pub(crate) async fn on_warm<T>(&self, work: impl AsyncFnOnce(&mut PgConnection) -> Result<T>) -> Result<T> {
        let Some(mut slot) = self.warm.iter().find_map(|slot| slot.try_lock().ok()) else {
            return work(&mut *self.pool.acquire().await.classify()?).await;
        };
        let (mut connection, opened_at) = match slot.take() {
            Some((connection, opened_at)) if opened_at.elapsed() < LIFETIME => (connection, opened_at),
            _ => (own_connection(&self.pool).await?, Instant::now()),
        };
        let done = work(&mut connection).await;
        if !done.as_ref().is_err_and(|error| error.class == Class::Transient) {
            *slot = Some((connection, opened_at));
        }
        done
    }

    /// Returns how many rows it changed.
    pub(crate) async fn run(&self, statement: Statement<'_>) -> Result<u64> {
        let done = self.on_warm(async |connection| statement.execute(connection).await.classify());
        Ok(Monitor::bounded("Postgres", done).await?.rows_affected())
    }

    /// Runs a query that gives one JSON value, or else null or no row.
    pub(crate) async fn json<T: DeserializeOwned>(&self, query: Statement<'_>) -> Result<Option<T>> {
        let row = self.on_warm(async |connection| query.fetch_optional(connection).await.classify());
        let Some(row) = Monitor::bounded("Postgres", row).await? else { return Ok(None) };
        Ok(row.try_get::<Option<Json<T>>, _>(0).classify()?.map(|json| json.0))
    }
}
