//! Moves whole files of events into the store and out of it.

mod copy;
mod import;

use foldline_engine::Result;
use foldline_eventfile::Record;
use futures_util::{Stream, StreamExt};
pub use import::{ImportError, Imported};

use crate::Store;
use crate::error::Classify;
use crate::store::recorded_from;

impl Store {
    /// Every event that was committed before the call, in the store's order, and no part of a later transaction.
    /// Importing them into an empty store gives the same events in the same order and lanes.
    pub async fn export(&self) -> Result<impl Stream<Item = Result<Record>> + Send + Unpin + '_> {
        let last = self.advance().await?.cast_signed();
        let rows = sqlx::query("select * from foldline.events_between(0, $1, null)").bind(last).fetch(self.pool());
        Ok(rows.map(|row| {
            let recorded = row.and_then(|row| recorded_from(&row)).classify()?;
            Ok(Record::exact(recorded.event, recorded.lane))
        }))
    }
}
