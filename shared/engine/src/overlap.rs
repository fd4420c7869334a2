//! Under a backlog, folds many batches for each write, and lets the sink work on one write while the next is folded.
//!
//! Every write has a fixed cost, and streams share rows of sums. States are far smaller than their events, so gathering
//! after the fold makes large writes in little memory.

use std::time::Duration;

use foldline_projection::{CompactString, Lane, Timestamp};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::step::{Wanted, write_once};
use crate::timing::Timing;
use crate::{Batch, Change, Class, Error, Fold, Mark, Progress, Result, Step, Worker, follow};

/// A batch this large is part of a backlog, and so is one whose events have waited this long.
const BACKLOG_BYTES: usize = 128 << 10;
const BACKLOG_SECONDS: i64 = 1;
/// While batches keep coming, an idle sink waits this long for a fuller write.
const GATHER_LIMIT: Duration = Duration::from_millis(400);
/// What a stream costs in a write, apart from its events.
const STREAM_BYTES: usize = 1000;

/// What a step has begun and not finished.
#[derive(Default)]
pub(crate) struct Begun {
    /// The size of the events whose folds are in hand.
    bytes: usize,
    /// `Some` while any are.
    timing: Option<Timing>,
    write: Option<Write>,
    sent_at: Option<Instant>,
}

/// Dropping it cancels it.
struct Write {
    task: AbortOnDropHandle<Result<()>>,
    /// The versions that it writes. Their folds are back in the cache already.
    streams: Vec<(CompactString, u64)>,
}

impl Step {
    /// Returns whether anything is left unfinished.
    pub(crate) async fn gather(&mut self, batch: Batch) -> Result<bool> {
        let bytes = batch.size_bytes();
        let is_old = batch.stored_at.is_some_and(|at| Timestamp::now().duration_since(at).as_secs() >= BACKLOG_SECONDS);
        // A large write of the low lane would hold rows of sums that the high lane needs.
        let is_high =
            matches!(batch.progress, Some(Progress::Position(Lane::High, _) | Progress::Offsets(Lane::High, _)));
        if !(is_high && (is_old || bytes >= BACKLOG_BYTES)) {
            self.finish_gathered().await?;
            return follow::apply(self, batch).await.map(|()| false);
        }
        let mut timing = self.begun.timing.take().unwrap_or_default();
        timing.cover(self, &batch);
        timing.count_now(|| self.fold(batch));
        (self.begun.timing, self.begun.bytes) = (Some(timing), self.begun.bytes + bytes);
        // About half of an event is its data, which is what a state may keep.
        self.cache.expect(self.begun.bytes / 2);

        let is_full = self.begun.bytes + STREAM_BYTES * self.in_hand.len() >= self.wiring.sink.batch_bytes();
        let sink_is_busy = self.begun.write.as_ref().is_some_and(|write| !write.task.is_finished());
        let can_wait = is_old && self.begun.sent_at.is_some_and(|at| at.elapsed() < GATHER_LIMIT);
        if is_full || !(sink_is_busy || can_wait) {
            self.write_ahead().await?;
        }
        Ok(true)
    }

    /// Returns once all that was gathered is written.
    pub(crate) async fn finish_gathered(&mut self) -> Result<()> {
        self.write_ahead().await?;
        self.land().await.map(drop)
    }

    /// Anything out of the ordinary is left to [`Step::finish`], with no write under way.
    async fn write_ahead(&mut self) -> Result<()> {
        let Some(mut timing) = self.begun.timing.take() else { return Ok(()) };
        let (mut ready, mut wanted) = self.sort_out();
        let mut changes = timing.count_now(|| wanted.is_empty().then(|| changes_of(&ready)).flatten());
        if !self.land().await? {
            // Some may have been parked just now, and only a cure releases them.
            wanted.extend(ready.drain(..).map(|fold| (fold.version(), fold)).map(|(at, fold)| (fold, Some(at))));
            changes = None;
        }
        self.begun = Begun { sent_at: Some(Instant::now()), ..Begun::default() };
        let Some(changes) = changes else {
            return timing.count(self.finish(ready, wanted)).await.map(|()| timing.end(self.name()));
        };
        let (wiring, monitor) = (self.wiring.clone(), self.monitor.clone());
        let mark = Mark { count: self.mark.count + 1, ..self.mark };
        let task = tokio::spawn(async move {
            let written = timing.count(write_once(&wiring, &monitor, &changes, &mark)).await;
            // The streams of a refused write are cured when it lands, so their events count too.
            if written.as_ref().err().is_none_or(|error| error.class == Class::Poison) {
                timing.end(&wiring.generation.projection);
            }
            written
        });
        let streams = ready.iter().map(|fold| (fold.stream().clone(), fold.version())).collect();
        self.begun.write = Some(Write { task: AbortOnDropHandle::new(task), streams });
        ready.into_iter().for_each(|fold| self.cache.put(fold));
        // A new task waits for its spawner's thread, and folding a backlog would never give that up.
        tokio::task::yield_now().await;
        Ok(())
    }

    /// Waits for the write that is under way, if any. False means that the sink refused it, and that its streams have
    /// been written or parked from the store instead.
    async fn land(&mut self) -> Result<bool> {
        let Some(Write { task, streams }) = self.begun.write.take() else { return Ok(true) };
        match task.await.map_err(|panic| Error::fatal(format!("the sink crashed: {panic}")))? {
            Ok(()) => self.mark.count += 1,
            Err(error) if error.class == Class::Poison => {
                let afresh = |(stream, version): (CompactString, u64)| -> Wanted {
                    self.cache.take(&stream);
                    (self.wiring.definition.start(stream), Some(version))
                };
                let wanted = streams.into_iter().map(afresh).collect();
                return self.finish(Vec::new(), wanted).await.map(|()| false);
            }
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}

/// `None` if there are none, or a view cannot be made.
fn changes_of(folds: &[Fold]) -> Option<Vec<Change>> {
    folds.iter().map(|fold| fold.change().ok()).collect::<Option<Vec<_>>>().filter(|changes| !changes.is_empty())
}
