use async_trait::async_trait;
use foldline_projection::{CompactString, Event, Uuid};
use serde::{Deserialize, Serialize};

use crate::Result;

/// An event and its place in the store's order. It shows later whether the store still has the same past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Witness {
    /// Counts from 1 over the whole store.
    pub position: u64,
    /// The id of the event at that position.
    pub id: Uuid,
}

/// Some consecutive events of one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// `<category>-<id>`.
    pub stream: CompactString,
    /// The version before the first one wanted.
    pub after: u64,
    /// The last version wanted. `None` is the last that has a position, and so can no longer be lost in a crash.
    pub until: Option<u64>,
}

/// The event store, as the engine reads it. Events are handed over one at a time, so that none pile up.
#[async_trait]
pub trait History: Send + Sync {
    /// Passes each event to `each`, with the index of its span. Within a span they come in order.
    async fn read_spans(&self, spans: &[Span], each: &mut (dyn FnMut(usize, Event) + Send)) -> Result<()>;

    /// Passes up to `limit` events of a category that have a position, in order of stream name and version, starting
    /// after the given stream and version. Returns how many.
    async fn scan(
        &self,
        category: &str,
        after: (&str, u64),
        limit: usize,
        each: &mut (dyn FnMut(Event) + Send),
    ) -> Result<usize>;

    /// The last event that has a position.
    async fn last(&self) -> Result<Option<Witness>>;
}
