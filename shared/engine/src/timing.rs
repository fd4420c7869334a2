use std::time::Duration;

use foldline_projection::Timestamp;
use tokio::time::Instant;

use crate::{Batch, Worker, metrics, traces};

/// The metrics and spans of the batches that are written together. Dropping it records nothing.
#[derive(Default)]
pub(crate) struct Timing {
    events: usize,
    stored_at: Option<Timestamp>,
    spans: Vec<traces::Begun>,
    busy: Duration,
}

impl Timing {
    pub fn cover(&mut self, worker: &(impl Worker + ?Sized), batch: &Batch) {
        self.events += batch.events.len();
        self.stored_at = self.stored_at.into_iter().chain(batch.stored_at).min();
        self.spans.push(traces::begin(|| format!("{} {}", worker.verb(), worker.name()), &batch.events));
    }

    /// Awaits work that is part of these batches' cost. A wait for more events or for an earlier write is not.
    pub async fn count<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (began, done) = (Instant::now(), work.await);
        self.busy += began.elapsed();
        done
    }

    /// Like [`Timing::count`], for work that does not wait.
    pub fn count_now<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (began, done) = (Instant::now(), work());
        self.busy += began.elapsed();
        done
    }

    pub fn end(self, name: &str) {
        self.spans.into_iter().for_each(traces::Begun::end);
        metrics::count_batch(name, self.events, self.busy.as_secs_f64());
        if let Some(stored_at) = self.stored_at {
            let seconds = Timestamp::now().duration_since(stored_at).as_secs_f64();
            metrics::COMMIT_TO_VISIBLE.with_label_values(&[name]).observe(seconds.max(0.0));
        }
    }
}
