//! Feeds one lane of a generation.

use foldline_engine::{Batch, Progress, Result, Source, Worker, async_trait, follow};
use foldline_projection::Lane;
use foldline_service::Shutdown;

use super::Job;
use super::precedence::{Precedence, Turn};

/// How much a source reads ahead. Under a backlog the engine folds several such batches for each write.
pub(super) const BATCH_BYTES: usize = 1 << 20;

impl Job {
    pub(super) async fn tail(&self, generation: u64, lane: Lane, until: Option<u64>, stop: &Shutdown) -> Result<()> {
        let mut worker = self.worker(generation).await?;
        let after = self.control.position(generation, lane).await?;
        let page_bytes = Precedence::batch_bytes(lane, BATCH_BYTES);
        let mut feed = self.servers.store.feed_in_pages(after, until, Some(lane), Some(self.category), page_bytes);
        self.follow(&mut *worker, lane, &mut feed, stop).await
    }

    #[cfg(not(feature = "kafka"))]
    pub(super) async fn consume(&self, _: u64, _: Lane, _: &Shutdown) -> Result<()> {
        Err(crate::Error::fatal("this program was built without the kafka feature"))
    }

    pub(super) async fn follow(
        &self,
        worker: &mut dyn Worker,
        lane: Lane,
        source: &mut dyn Source,
        stop: &Shutdown,
    ) -> Result<()> {
        let mut source = InTurn { source, lane, precedence: &self.precedence, turn: Turn::default() };
        follow(worker, &mut source, stop.cancelled()).await
    }
}

struct InTurn<'a> {
    source: &'a mut dyn Source,
    lane: Lane,
    precedence: &'a Precedence,
    turn: Turn,
}

#[async_trait]
impl Source for InTurn<'_> {
    async fn next(&mut self) -> Result<Option<Batch>> {
        self.turn.comes().await;
        let batch = self.source.next().await?;
        self.turn = self.precedence.after_batch(self.lane, batch.as_ref().map_or(0, Batch::size_bytes));
        Ok(batch)
    }

    fn saved(&mut self, progress: &Progress) {
        self.source.saved(progress);
    }
}
