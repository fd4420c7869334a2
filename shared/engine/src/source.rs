use async_trait::async_trait;
use foldline_projection::{CompactString, Event, Timestamp};

use crate::{Progress, Result, Witness};

/// What a source has delivered since it was last asked.
#[derive(Debug, Default)]
pub struct Batch {
    /// Duplicates, gaps and any order between streams are allowed.
    pub events: Vec<Event>,
    /// Streams with a record that could not be read. The store has what it said.
    pub doubtful: Vec<CompactString>,
    /// The checkpoint to save once the batch is applied. It replaces any earlier one.
    pub progress: Option<Progress>,
    /// Events that the batch presumes to be in the store.
    pub witnesses: Vec<Witness>,
    /// When the oldest event was stored, if the source knows.
    pub stored_at: Option<Timestamp>,
}

impl Batch {
    /// Roughly the memory that its events hold.
    pub fn size_bytes(&self) -> usize {
        self.events.iter().map(Event::size_bytes).sum()
    }
}

/// Delivers one lane of a category's events, from a checkpoint on.
#[async_trait]
pub trait Source: Send {
    /// Waits for events and returns all that are there, up to a bound in bytes. `None` ends a source that has an end.
    /// Cancelling the call loses nothing.
    async fn next(&mut self) -> Result<Option<Batch>>;

    /// Tells the source that the ledger holds this progress.
    fn saved(&mut self, _progress: &Progress) {}
}
