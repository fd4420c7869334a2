use foldline_engine::Error;
use foldline_eventfile::{BadLine, Place, Record};
use foldline_projection::limits;
use serde::Serialize;
use sqlx::postgres::PgArguments;
use sqlx::query::QueryAs;
use sqlx::{Executor, PgConnection, Postgres, query, query_as, query_scalar};

use super::copy;
use crate::Store;
use crate::error::{Classify, classify, sqlstate};
use crate::store::{mend_sequence, own_connection};

const ATTEMPTS: usize = 10;
const MATCHED_BY_RANK: &str = "select count(*) from pg_temp.placed p join pg_temp.streams s using (stream) \
    where p.by_rank_alone and p.version <= s.stored_version";
/// The new lines whose version a writer has taken since they were given it. They would be mistaken for its events.
const OVERTAKEN: &str = "select count(*) from pg_temp.followers f join pg_temp.streams s using (stream) \
    where f.is_new and f.version <= s.stored_version";

/// Where a line that has no version belongs in its stream.
#[derive(Clone, Copy, PartialEq)]
enum Unversioned {
    Ranked,
    Appended,
}

/// What an import did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    /// The events that were missing from the store.
    pub stored: u64,
    /// The events that it held already, just as the file has them.
    pub already_stored: u64,
    /// Those of them that have neither a version nor an id, so that only their rank in the file says they are the same
    /// events. If they are new ones that look alike, [`Store::import_appending`] stores them.
    pub matched_by_rank: u64,
}

/// Why an import stored nothing.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// An event is malformed, past a limit, out of sequence, or contradicts the store.
    #[error(transparent)]
    BadLine(#[from] BadLine),
    /// Postgres failed. If that was during the commit, the file may be stored. Importing it again is safe.
    #[error(transparent)]
    Store(#[from] Error),
}

impl Store {
    /// Stores those of a file's events that the store lacks, in one transaction and in bounded memory.
    ///
    /// `events` is a [`foldline_eventfile::Reader`], or anything made from one. They take their places in the store in
    /// the file's order, except that each waits for its stream's earlier versions. Inline projections do not run.
    pub async fn import(
        &self,
        events: impl Iterator<Item = Result<(Place, Record), BadLine>> + Send + 'static,
    ) -> Result<Imported, ImportError> {
        self.import_with(events, Unversioned::Ranked).await
    }

    /// Like [`Store::import`], but an event with no version goes after its stream's stored events, unless its id is
    /// among them. So doing this twice stores those with neither a version nor an id twice.
    pub async fn import_appending(
        &self,
        events: impl Iterator<Item = Result<(Place, Record), BadLine>> + Send + 'static,
    ) -> Result<Imported, ImportError> {
        self.import_with(events, Unversioned::Appended).await
    }

    async fn import_with(
        &self,
        events: impl Iterator<Item = Result<(Place, Record), BadLine>> + Send + 'static,
        unversioned: Unversioned,
    ) -> Result<Imported, ImportError> {
        // However this ends, the connection closes, and that rolls back whatever is not committed.
        let mut connection = own_connection(self.pool()).await?;
        mend_sequence(&mut connection).await?;
        connection.execute(include_str!("begin.sql")).await.classify()?;
        let given = copy::stage(&mut connection, events).await?;
        for attempt in 0..ATTEMPTS {
            if let Some(stored) = store_missing(&mut connection, unversioned, attempt > 0).await? {
                let matched_by_rank = if stored < given { count(&mut connection, MATCHED_BY_RANK).await? } else { 0 };
                connection.execute("commit").await.classify()?;
                return Ok(Imported { stored, already_stored: given - stored, matched_by_rank });
            }
            connection.execute("rollback to savepoint attempt").await.classify()?;
        }
        Err(Error::transient(format!("other writers got to the file's streams first, {ATTEMPTS} times")).into())
    }
}

/// `None` means a collision with another writer, or on an event id. The next attempt sees which.
async fn store_missing(
    connection: &mut PgConnection,
    unversioned: Unversioned,
    collided: bool,
) -> Result<Option<u64>, ImportError> {
    // Imports run side by side, but one that has collided waits to run alone, or two could deadlock again and again.
    let lock = if collided {
        "savepoint attempt; select pg_advisory_xact_lock(hashtext('foldline.import'))"
    } else {
        "savepoint attempt; select pg_advisory_xact_lock_shared(hashtext('foldline.import'))"
    };
    connection.execute(lock).await.classify()?;
    if unversioned == Unversioned::Appended {
        connection.execute(include_str!("follow.sql")).await.classify()?;
    }
    connection.execute(include_str!("place.sql")).await.classify()?;
    connection.execute(include_str!("streams.sql")).await.classify()?;
    if unversioned == Unversioned::Appended && count(connection, OVERTAKEN).await? > 0 {
        return Ok(None);
    }
    refuse(connection, query_as(include_str!("faults.sql")).bind(limits::CATEGORIES as i64)).await?;
    if collided {
        connection.execute(include_str!("unkeyed.sql")).await.classify()?;
        refuse(connection, query_as(include_str!("reused_id.sql"))).await?;
    }
    connection.execute("select foldline.admit_category(name) from pg_temp.new_categories").await.classify()?;
    match query(include_str!("insert.sql")).execute(connection).await {
        Ok(done) => Ok(Some(done.rows_affected())),
        // A unique violation or a deadlock.
        Err(error) if matches!(sqlstate(&error).as_deref(), Some("23505" | "40P01")) => Ok(None),
        Err(error) => Err(classify(&error).into()),
    }
}

async fn count(connection: &mut PgConnection, rows: &'static str) -> Result<u64, Error> {
    query_scalar(rows).fetch_one(connection).await.map(i64::unsigned_abs).classify()
}

/// Fails with the event, line and cause that the query finds, if it finds any.
async fn refuse(
    connection: &mut PgConnection,
    fault: QueryAs<'static, Postgres, (i64, i64, String), PgArguments>,
) -> Result<(), ImportError> {
    let Some((event, line, cause)) = fault.fetch_optional(connection).await.classify()? else { return Ok(()) };
    let place = Place { line: line.unsigned_abs(), event: event.unsigned_abs() };
    Err(BadLine { place, cause: cause.replace(char::is_control, " ") }.into())
}
