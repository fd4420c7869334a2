//! A topic as the engine's source. A thread reads and decodes ahead, while the engine folds and writes.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use foldline_engine::{Batch, Error, Monitor, Progress, Result, Source, async_trait};
use foldline_projection::{Event, Lane, Uuid};
use tokio::sync::{Notify, oneshot};

use crate::client::lock;
use crate::{Kafka, consumer};

/// What a consumer needs from the bookkeeping.
#[async_trait]
pub trait Seat: Send + Sync {
    /// The checkpoint: the next offset in each partition. It is asked for at every assignment.
    async fn offsets(&self) -> Result<BTreeMap<i32, i64>>;

    /// The topic does not hold the records at the checkpoint.
    async fn topic_lost_records(&self) -> Result<()>;

    /// The record schema with this id. With `None`, or an error, the record's stream is read from the store.
    async fn schema(&self, id: u32) -> Result<Option<String>>;
}

/// Who reads what.
#[derive(Clone, Debug)]
pub struct Subscription {
    /// The store whose records count.
    pub installation: Uuid,
    /// The projection or reaction.
    pub name: String,
    /// Each generation has a consumer group of its own for each lane.
    pub generation: u64,
    /// With the lane, it names the topic.
    pub category: String,
    /// Which of the category's two topics.
    pub lane: Lane,
    /// The most bytes of events in a batch.
    pub batch_bytes: usize,
}

/// This process's share of a topic's partitions.
pub struct TopicSource {
    inbox: Arc<Inbox>,
    left: oneshot::Receiver<()>,
}

/// Between the consumer's thread and the engine.
pub(crate) struct Inbox {
    state: Mutex<State>,
    limit_bytes: usize,
    filled: Notify,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    /// The next batch, but for its events.
    batch: Batch,
    /// It is reused. Growing one for each batch would leave the allocator holding every size on the way.
    events: Vec<Event>,
    bytes: usize,
    failure: Option<Error>,
    to_commit: Option<BTreeMap<i32, i64>>,
    closed: bool,
}

impl TopicSource {
    /// Joins the group. Call it on a tokio runtime.
    pub fn join(kafka: &Kafka, subscription: Subscription, seat: Arc<dyn Seat>) -> Result<Self> {
        let limit_bytes = subscription.batch_bytes;
        let inbox =
            Arc::new(Inbox { state: Mutex::default(), limit_bytes, filled: Notify::new(), emptied: Condvar::new() });
        let (has_left, left) = oneshot::channel::<()>();
        let consume = consumer::prepare(kafka, subscription, seat, inbox.clone())?;
        let thread = std::thread::Builder::new().name("consumer".into());
        thread.spawn(move || (consume(), has_left.send(()))).map_err(Error::transient)?;
        Ok(Self { inbox, left })
    }

    /// Commits what is saved and leaves the group, so that the others need not wait to miss this member.
    /// It gives up on a broker that does not answer.
    pub async fn leave(mut self) {
        self.inbox.close();
        let _ = tokio::time::timeout(Duration::from_secs(2), &mut self.left).await;
    }
}

impl Drop for TopicSource {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

#[async_trait]
impl Source for TopicSource {
    async fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(batch) = self.inbox.take()? {
                return Ok(Some(batch));
            }
            self.inbox.filled.notified().await;
        }
    }

    fn saved(&mut self, progress: &Progress) {
        if let Progress::Offsets(_, offsets) = progress {
            lock(&self.inbox.state).to_commit = Some(offsets.clone());
        }
    }
}

impl Inbox {
    /// Adds to the next batch, and then blocks while that is full.
    ///
    /// Nothing is paused meanwhile. A member that is held up past the poll interval drops out of the group, which
    /// gives its partitions to one that can write, and it rejoins at its next poll.
    pub fn deliver(&self, more: &mut Batch, bytes: usize, monitor: &Monitor) {
        let mut state = lock(&self.state);
        state.events.append(&mut more.events);
        state.batch.doubtful.append(&mut more.doubtful);
        state.batch.witnesses.append(&mut more.witnesses);
        state.batch.progress = more.progress.take();
        state.batch.stored_at = state.batch.stored_at.into_iter().chain(more.stored_at.take()).min();
        state.bytes += bytes;
        self.filled.notify_one();
        while state.bytes >= self.limit_bytes && !state.closed {
            // Whatever holds the engine up is the engine's to report.
            monitor.beat();
            state = self.emptied.wait_timeout(state, Duration::from_secs(1)).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn take(&self) -> Result<Option<Batch>> {
        let mut state = lock(&self.state);
        if let Some(error) = &state.failure {
            return Err(error.clone());
        }
        Ok(state.batch.progress.is_some().then(|| {
            state.bytes = 0;
            self.emptied.notify_one();
            Batch { events: Vec::from_iter(state.events.drain(..)), ..std::mem::take(&mut state.batch) }
        }))
    }

    pub fn fail(&self, error: Error) {
        let mut state = lock(&self.state);
        state.failure.get_or_insert(error);
        state.closed = true;
        self.filled.notify_one();
    }

    pub fn take_commit(&self) -> Option<BTreeMap<i32, i64>> {
        lock(&self.state).to_commit.take()
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).closed
    }

    fn close(&self) {
        lock(&self.state).closed = true;
        self.emptied.notify_one();
    }
}
