//! Consumers that act on events instead of projecting them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use foldline_projection::{CompactString, Event, Events, Unreadable, Uuid};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::step::STORE;
use crate::{
    Batch, Checkpoint, Class, Error, Ledger, Mark, Monitor, Parked, Progress, Result, Skips, Witness, Worker, metrics,
};

/// How many streams one process acts on at once.
const CONCURRENT_STREAMS: usize = 8;

/// Acts on each new event of a category, at least once and in its stream's order.
///
/// A new reaction starts at the head of the store. No rebuild or repair ever runs one.
pub trait Reaction: Send + Sync + 'static {
    /// The events that it acts on, which also name its category. Other types are passed over.
    type Event: Events + Send;

    /// Does the work. After a crash it may see an event again, so use `stored.id` as the idempotency key.
    /// A call that takes more than 30 s is cancelled and tried again.
    fn handle(&self, event: Self::Event, stored: &Event) -> impl Future<Output = Result<(), Outcome>> + Send;
}

/// How a handler failed. `?` on any ordinary error gives [`Outcome::Retry`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Try the event again, for ever, with a back-off.
    Retry(String),
    /// It will never work: park this stream, and let the others go on.
    Park(String),
}

impl<E: std::error::Error + Display> From<E> for Outcome {
    fn from(error: E) -> Self {
        Self::Retry(error.to_string())
    }
}

/// Remembers how far a reaction has got in each stream.
#[async_trait]
pub trait Handled: Send + Sync {
    /// The next events that are owed in each of these streams, in order. It may return only the first few.
    async fn owed(&self, streams: &[CompactString]) -> Result<Vec<Event>>;

    /// Notes that the stream's events up to this version are done.
    async fn record(&self, stream: &str, version: u64) -> Result<()>;
}

/// Runs a reaction. A batch only tells it which streams to look at: the store says what is owed in them.
pub struct Reactor<R> {
    reaction: Arc<R>,
    name: String,
    ledger: Arc<dyn Ledger>,
    handled: Arc<dyn Handled>,
    monitor: Monitor,
    writer: Uuid,
}

impl<R: Reaction> Reactor<R> {
    /// Enrols a new writer. After any error, drop it and start another from the checkpoint.
    pub async fn start(
        reaction: Arc<R>,
        name: String,
        ledger: Arc<dyn Ledger>,
        handled: Arc<dyn Handled>,
        monitor: Monitor,
    ) -> Result<Self> {
        let writer = Uuid::new_v4();
        monitor.retry(STORE, || ledger.enrol(writer)).await?;
        Ok(Self { reaction, name, ledger, handled, monitor, writer })
    }

    /// Handles a run of one stream's events. Returns the stream, unless it had to be parked.
    async fn handle_run(&self, stream: CompactString, run: Vec<Event>, skips: &Skips) -> Result<Option<CompactString>> {
        let monitor = Monitor::new(&self.name);
        let mut version = 0;
        for (index, event) in run.iter().enumerate() {
            version = event.version;
            let skipped = skips.get(&stream).is_some_and(|versions| versions.contains(&version));
            let acted = match skipped {
                true => Ok(true),
                false => monitor.retry("the handler", || self.handle(event)).await,
            };
            if index == 0 && acted.is_ok() {
                // Only the first event owed can be parked. Once it is recorded, nothing would come back to release it.
                let passed = [(stream.clone(), version)];
                monitor.retry(STORE, || self.ledger.park(&[], &passed)).await?;
            }
            match acted {
                Ok(false) => {}
                Ok(true) => monitor.retry(STORE, || self.handled.record(&stream, version)).await?,
                Err(Error { class: Class::Poison, message }) => {
                    tracing::warn!(reaction = self.name, ?stream, version, reason = ?message, "parked a stream");
                    let parked = [Parked { stream: stream.clone(), version, reason: message }];
                    monitor.retry(STORE, || self.handled.record(&stream, version - 1)).await?;
                    return monitor.retry(STORE, || self.ledger.park(&parked, &[])).await.map(|()| None);
                }
                Err(error) => return Err(error),
            }
        }
        monitor.retry(STORE, || self.handled.record(&stream, version)).await?;
        Ok(Some(stream))
    }

    /// Whether the event was of a type that the reaction knows.
    async fn handle(&self, stored: &Event) -> Result<bool> {
        let act = async {
            let event = stored.decode().map_err(|Unreadable(reason)| Outcome::Park(reason))?;
            let Some(event) = event else { return Ok(false) };
            self.reaction.handle(event, stored).await.map(|()| true)
        };
        let outcome = AssertUnwindSafe(act).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(Outcome::Park("the handler panicked".into()))).map_err(|outcome| {
            metrics::SINK_ERRORS.with_label_values(&[&self.name]).inc();
            match outcome {
                Outcome::Retry(reason) => Error::transient(reason),
                Outcome::Park(reason) => Error::poison(reason),
            }
        })
    }
}

#[async_trait]
impl<R: Reaction> Worker for Reactor<R> {
    fn name(&self) -> &str {
        &self.name
    }

    fn verb(&self) -> &'static str {
        "react"
    }

    fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    async fn apply(&mut self, batch: Batch) -> Result<()> {
        let named = batch.events.into_iter().map(|event| event.stream).chain(batch.doubtful);
        let ours = |stream: &CompactString| foldline_projection::split_stream(stream).0 == R::Event::CATEGORY;
        let mut streams = Vec::from_iter(named.filter(ours).collect::<BTreeSet<_>>());
        while !streams.is_empty() {
            let some = streams.split_off(streams.len().saturating_sub(8 * CONCURRENT_STREAMS));
            let skips = self.monitor.retry(STORE, || self.ledger.skips()).await?;
            let mut runs = BTreeMap::<_, Vec<_>>::new();
            for event in self.monitor.retry(STORE, || self.handled.owed(&some)).await? {
                runs.entry(event.stream.clone()).or_default().push(event);
            }
            let work = stream::iter(runs).map(|(stream, run)| self.handle_run(stream, run, &skips));
            let unparked: Vec<_> =
                self.monitor.patiently(work.buffer_unordered(CONCURRENT_STREAMS).try_collect()).await?;
            streams.extend(unparked.into_iter().flatten());
        }
        Ok(())
    }

    async fn save(&mut self, progress: Option<Progress>, witnesses: Vec<Witness>) -> Result<()> {
        let checkpoint =
            Checkpoint { mark: Mark { writer: self.writer, count: 0, witness: None }, progress, witnesses };
        self.monitor.retry(STORE, || self.ledger.save(&checkpoint)).await
    }
}
