//! Does what an operator has asked of the process that holds the fold.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldline_engine::{Batch, Monitor, Report, Result, mend_stream, verify};
use foldline_postgres::control::{Action, Findings, Request};
use foldline_projection::CompactString;

use super::Job;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

impl Job {
    /// `generations` are those of this version, the serving one first.
    pub(super) async fn answer(&self, request: &Request, generations: &[u64]) -> Result<()> {
        let (serving, mut findings) = (generations[0], Findings::default());
        match &request.action {
            Action::Verify { .. } | Action::Confirm
                if Monitor::bounded("the sink", self.notice_loss(serving)).await? =>
            {
                // It is asked again once the refill is over.
                return Ok(());
            }
            Action::Verify { repair } => {
                self.control.settle(serving).await?;
                findings = self
                    .verify(serving, *repair, |events| self.control.note_request_progress(request.id, events))
                    .await?;
            }
            Action::RebuildStream(stream) => {
                findings.found = mend_stream(&mut self.step(serving).await?, stream.into()).await?
            }
            Action::Retry(only) => {
                for &generation in generations {
                    let parked = self.control.parked_in(generation).await?.into_iter().map(|(stream, _)| stream);
                    let chosen = parked.filter(|stream| only.as_ref().is_none_or(|only| only == stream));
                    self.retry(generation, chosen.collect()).await?;
                }
                self.control.end_halt(&self.name).await?;
            }
            Action::Confirm => {}
        }
        if let Some(sink) = self.sink() {
            Monitor::bounded("the sink", sink.flush(&self.generation(serving))).await?;
        }
        self.control.answer(request.id, &findings).await
    }

    /// Folds streams again from the store, which releases each or parks it anew.
    pub(super) async fn retry(&self, generation: u64, streams: Vec<CompactString>) -> Result<()> {
        let mut worker = self.worker(generation).await?;
        worker.apply(Batch { doubtful: streams, ..Batch::default() }).await?;
        worker.save(None, Vec::new()).await
    }

    /// After a repair it looks again, since only that shows what remains.
    pub(super) async fn verify<F: Future<Output = Result<()>>>(
        &self,
        generation: u64,
        repair: bool,
        note_progress: impl Fn(u64) -> F,
    ) -> Result<Findings> {
        let found = self.verify_once(generation, repair, &note_progress).await?;
        let remaining = match repair && found.count > 0 {
            true => self.verify_once(generation, false, &note_progress).await?,
            false => found.clone(),
        };
        Ok(Findings { found, remaining })
    }

    async fn verify_once<F: Future<Output = Result<()>>>(
        &self,
        generation: u64,
        repair: bool,
        note_progress: &impl Fn(u64) -> F,
    ) -> Result<Report> {
        let (mut step, events) = (self.step(generation).await?, AtomicU64::new(0));
        let count = |more| {
            events.fetch_add(more, Ordering::Relaxed);
        };
        let reporting = async {
            loop {
                tokio::time::sleep(PROGRESS_INTERVAL).await;
                // The work does not depend on anyone hearing of it.
                let _ = note_progress(events.load(Ordering::Relaxed)).await;
            }
        };
        tokio::select! {
            report = verify(&mut step, repair, &count) => report,
            never = reporting => never,
        }
    }
}
