use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep_until};

use crate::timing::Timing;
use crate::{Batch, Monitor, Progress, Result, Source, Witness};

/// The least time between checkpoints. A crash repeats this much work, to no effect.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(100);
/// A checkpoint waits for the write that is under way, so a backlog gets fewer.
const BACKLOG_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// The ledger forgets a writer that has long been silent.
const SIGN_OF_LIFE: Duration = Duration::from_secs(120);
const IDLE_TURN: Duration = Duration::from_secs(5);

/// What a source feeds: a projection's [`Step`](crate::Step) or a reaction's [`Reactor`](crate::Reactor).
#[async_trait]
pub trait Worker: Send {
    /// The registered name, for metrics and logs.
    fn name(&self) -> &str;

    /// What it does, as the first word of its spans.
    fn verb(&self) -> &'static str;

    /// The monitor of the loop that drives it.
    fn monitor(&self) -> &Monitor;

    /// Returns once every event in the batch is durably applied, or its stream is parked.
    async fn apply(&mut self, batch: Batch) -> Result<()>;

    /// Like [`Worker::apply`], but records the batch's metrics, and may return true before it is finished. The next
    /// `apply` or `save` finishes it.
    async fn begin(&mut self, batch: Batch) -> Result<bool> {
        apply(self, batch).await.map(|()| false)
    }

    /// Saves a checkpoint that covers all batches so far.
    async fn save(&mut self, progress: Option<Progress>, witnesses: Vec<Witness>) -> Result<()>;
}

/// Applies batches and saves checkpoints, until the source ends or `stop` resolves.
///
/// Every error ends it, and has the same cure: a new worker and a new source, from the saved checkpoint.
pub async fn follow(worker: &mut dyn Worker, source: &mut dyn Source, stop: impl Future<Output = ()>) -> Result<()> {
    let mut stop = pin!(stop);
    let (mut unsaved, mut witnesses) = (None, Vec::new());
    let mut saved_at = Instant::now() - CHECKPOINT_INTERVAL;
    let (mut unfinished, mut ended) = (false, false);
    while !ended {
        worker.monitor().beat();
        let turn_ends = match unsaved {
            // A backlog has ended when its source is silent for this long.
            Some(_) if unfinished => Instant::now() + CHECKPOINT_INTERVAL,
            Some(_) => saved_at + CHECKPOINT_INTERVAL,
            None => Instant::now() + IDLE_TURN,
        };
        let next = tokio::select! {
            biased;
            () = &mut stop => None,
            next = source.next() => next?,
            () = sleep_until(turn_ends) => Some(Batch::default()),
        };
        match next {
            Some(batch) => {
                unsaved = batch.progress.clone().or(unsaved);
                witnesses.extend(&batch.witnesses);
                unfinished = worker.begin(batch).await?;
            }
            None => ended = true,
        }
        let interval = if unfinished { BACKLOG_CHECKPOINT_INTERVAL } else { CHECKPOINT_INTERVAL };
        if let Some(progress) = unsaved.take_if(|_| ended || saved_at.elapsed() >= interval) {
            // The newest witness stays for the next save, where it shows that nothing was rolled back in between.
            let newest = witnesses.last().copied();
            worker.save(Some(progress.clone()), std::mem::replace(&mut witnesses, Vec::from_iter(newest))).await?;
            source.saved(&progress);
            saved_at = Instant::now();
        } else if unsaved.is_none() && saved_at.elapsed() >= SIGN_OF_LIFE {
            worker.save(None, Vec::new()).await?;
            saved_at = Instant::now();
        }
    }
    Ok(())
}

pub(crate) async fn apply(worker: &mut (impl Worker + ?Sized), batch: Batch) -> Result<()> {
    if batch.events.is_empty() && batch.doubtful.is_empty() {
        return Ok(());
    }
    let mut timing = Timing::default();
    timing.cover(worker, &batch);
    timing.count(worker.apply(batch)).await.map(|()| timing.end(worker.name()))
}
