use foldline_engine::Error;
use foldline_projection::{Lane, NewEvent};
use sqlx::PgConnection;
use sqlx::postgres::PgDatabaseError;

use crate::Store;
use crate::error::{Classify, classify};

/// Events for the end of one stream.
#[derive(Clone, Debug)]
pub struct Append {
    /// `<category>-<id>`.
    pub stream: String,
    /// The version that the stream must be at: 0 for a new one, `None` for any.
    pub expected: Option<u64>,
    /// They are stored together or not at all.
    pub events: Vec<NewEvent>,
    /// Counts only for a stream's first event.
    pub priority: Lane,
}

impl Append {
    /// An append at any version, with high priority.
    pub fn to(stream: impl Into<String>, events: impl IntoIterator<Item = NewEvent>) -> Self {
        Self { stream: stream.into(), expected: None, events: Vec::from_iter(events), priority: Lane::High }
    }

    /// Has it fail with [`AppendError::WrongVersion`] unless the stream is at this version. A new stream is at 0.
    pub fn expecting(self, version: u64) -> Self {
        Self { expected: Some(version), ..self }
    }

    /// Calls `foldline.append`. The events go as text, since `jsonb` would sort their keys and hide a repeated one.
    pub(super) async fn call(&self, connection: &mut PgConnection) -> Result<u64, AppendError> {
        let events = serde_json::to_string(&self.events).map_err(|error| AppendError::Refused(error.to_string()))?;
        let version = sqlx::query_scalar("select foldline.append($1, $2, $3, $4)")
            .bind(&self.stream)
            .bind(self.expected.map(|version| i64::try_from(version).unwrap_or(i64::MAX)))
            .bind(events)
            .bind(self.priority.as_str())
            .fetch_one(connection);
        version.await.map(i64::unsigned_abs).map_err(|error| append_error(&error))
    }
}

/// Why nothing was appended.
#[derive(Debug, thiserror::Error)]
pub enum AppendError {
    /// The stream is not at the expected version.
    #[error("the stream is at version {actual}")]
    WrongVersion {
        /// The version that it is at.
        actual: u64,
    },
    /// An event is malformed, is past a limit or has the id of another, or an inline projection cannot take it.
    #[error("{0}")]
    Refused(String),
    /// Postgres failed. If that was during the commit, the events may be stored: give them ids, and repeat the append.
    #[error(transparent)]
    Store(#[from] Error),
}

impl Store {
    /// Appends in a transaction of its own, and returns the stream's new version. It is `foldline.append` in Rust.
    pub async fn append(&self, append: &Append) -> Result<u64, AppendError> {
        if self.inline.is_empty() {
            return self.append_in(&mut *self.pool.acquire().await.classify()?, append).await;
        }
        let mut transaction = crate::control::begin(&self.pool).await?;
        let version = self.append_in(&mut transaction, append).await?;
        transaction.commit().await.classify()?;
        Ok(version)
    }

    /// Appends inside the caller's transaction, beside its own writes. After an error, roll that transaction back.
    ///
    /// With an inline projection, end the transaction soon. It locks the stream's row, and a batch of the async runner
    /// that holds an earlier event of that stream waits for it.
    pub async fn append_in(&self, transaction: &mut PgConnection, append: &Append) -> Result<u64, AppendError> {
        let version = append.call(transaction).await?;
        for inline in &self.inline {
            inline.update(transaction, &append.stream).await.map_err(|error| match error.class {
                foldline_engine::Class::Poison => AppendError::Refused(error.message),
                _ => AppendError::Store(error),
            })?;
        }
        Ok(version)
    }
}

fn append_error(error: &sqlx::Error) -> AppendError {
    match error.as_database_error().and_then(|refusal| refusal.try_downcast_ref::<PgDatabaseError>()) {
        Some(refusal) if refusal.code() == "FL409" => {
            AppendError::WrongVersion { actual: refusal.detail().and_then(|text| text.parse().ok()).unwrap_or(0) }
        }
        Some(refusal) if refusal.code() == "FL400" || refusal.code().starts_with("22") => {
            AppendError::Refused(refusal.message().into())
        }
        _ => AppendError::Store(classify(error)),
    }
}
