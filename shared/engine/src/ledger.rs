use std::collections::BTreeMap;

use async_trait::async_trait;
use foldline_projection::{CompactString, Lane, Uuid};

use crate::{Mark, Result, Skips, Witness};

/// How far a writer has got through its input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Every event of the lane up to this position in the store is applied.
    Position(Lane, u64),
    /// The next offset to read in each of the writer's partitions of the lane's topic.
    Offsets(Lane, BTreeMap<i32, i64>),
    /// A fill has written every stream up to this name, which took this many more events. `None` means all streams.
    Filled(Option<CompactString>, u64),
}

/// What a writer saves once its writes are durable.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The mark that the sink must hold from now on.
    pub mark: Mark,
    /// Where to go on from. It never moves an earlier checkpoint back.
    pub progress: Option<Progress>,
    /// Events that the writes presume to be in the store.
    pub witnesses: Vec<Witness>,
}

/// A stream that a projection or reaction cannot take further.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parked {
    /// `<category>-<id>`.
    pub stream: CompactString,
    /// The event that it stopped before.
    pub version: u64,
    /// What was wrong with that event, or with the view after it.
    pub reason: String,
}

/// One generation's bookkeeping. It is kept beside the event store, and so survives the loss of a sink.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// Admits a new writer, with a count of 0. Read the checkpoint to start from after this, not before.
    async fn enrol(&self, writer: Uuid) -> Result<()>;

    /// Saves the mark and progress together. A conflict means that the writer is no longer enrolled, or that a witness
    /// is not in the store.
    async fn save(&self, checkpoint: &Checkpoint) -> Result<()>;

    /// Each enrolled writer's saved count.
    async fn counts(&self) -> Result<Vec<(Uuid, u64)>>;

    /// Fails with a conflict, and stops every projection, unless the store holds all these events.
    async fn check_witnesses(&self, witnesses: &[Witness]) -> Result<()>;

    /// Dismisses every writer, and asks for a fill from the first stream.
    async fn record_loss(&self) -> Result<()>;

    /// The events that an operator told this projection to pass.
    async fn skips(&self) -> Result<Skips>;

    /// Parks streams, and releases any that is parked at or below its version in `passed`. A conflict means that the
    /// limit on parked streams is reached.
    async fn park(&self, parked: &[Parked], passed: &[(CompactString, u64)]) -> Result<()>;

    /// Whether each of these events ought to be in the sink by now: a checkpoint covers it, and its stream is not
    /// parked before it.
    async fn is_due(&self, events: &[(CompactString, u64)]) -> Result<Vec<bool>>;
}
