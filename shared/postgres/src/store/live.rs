//! Reading one stream, and folding it on demand.

use foldline_engine::{Error, Result};
use foldline_projection::{Event, Events, Folded, Projection, Timestamp, Unreadable};
use futures_util::{Stream, TryStreamExt};
use sqlx::PgExecutor;

use super::event_from;
use crate::Store;
use crate::error::classify;

/// How much of a stream a live fold takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AsOf {
    /// All of it.
    #[default]
    Now,
    /// Up to and including this version.
    Version(u64),
    /// Up to the first event that occurred after this time.
    Time(Timestamp),
}

/// Why a stream could not be folded.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// One of its events does not fit the event type.
    #[error("version {version} cannot be read: {cause}")]
    Unreadable {
        /// That event's version.
        version: u64,
        /// Which field, and why.
        cause: Unreadable,
    },
    /// Postgres failed.
    #[error(transparent)]
    Store(#[from] Error),
}

impl LoadError {
    pub(crate) fn at(event: &Event) -> impl FnOnce(Unreadable) -> Self {
        let version = event.version;
        move |cause| Self::Unreadable { version, cause }
    }
}

impl Store {
    /// All the events of a stream, in order. A stream that does not exist has none.
    pub async fn read_stream(&self, stream: &str) -> Result<Vec<Event>> {
        events_of(&self.pool, stream, u64::MAX).try_collect().await
    }

    /// Folds the stream with this id, now, from the store. Nothing is kept.
    pub async fn live<P: Projection>(&self, id: &str, as_of: AsOf) -> Result<Folded<P>, LoadError> {
        let until = if let AsOf::Version(version) = as_of { version } else { u64::MAX };
        let mut events = events_of(&self.pool, &format!("{}-{id}", P::Event::CATEGORY), until);
        let mut folded = Folded::<P>::new(id);
        while let Some(event) = events.try_next().await? {
            if matches!(as_of, AsOf::Time(time) if event.occurred_at > time) {
                break;
            }
            folded.apply(&event).map_err(LoadError::at(&event))?;
        }
        Ok(folded)
    }
}

pub(crate) fn events_of<'e, E: PgExecutor<'e> + 'e>(
    executor: E,
    stream: &str,
    until: u64,
) -> impl Stream<Item = Result<Event>> + Unpin + Send + use<'e, E> {
    sqlx::query(
        "select stream, version, id, type, occurred_at, data, metadata from foldline.events
         where stream = $1 and version <= $2 order by version",
    )
    .bind(stream.to_owned())
    .bind(i64::try_from(until).unwrap_or(i64::MAX))
    .try_map(|row| event_from(&row))
    .fetch(executor)
    .map_err(|error| classify(&error))
}
