//! Feeds a fold from the store, and publishes a snapshot after each batch.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use foldline_engine::{Class, Error, Monitor, Result};
use foldline_postgres::{Recorded, Store};
use futures_util::FutureExt;
use tokio::sync::watch;

use super::{Latest, Snapshot};

pub(super) struct Subscription<M> {
    pub store: Store,
    pub category: Option<&'static str>,
    pub monitor: Monitor,
    pub sender: watch::Sender<Latest<M>>,
}

impl<M> Subscription<M> {
    pub async fn run<F: FnMut(&[Recorded]) -> M>(self, begin: impl Fn() -> F) {
        let ended = AssertUnwindSafe(self.persist(begin)).catch_unwind().await;
        let failure = ended.unwrap_or_else(|_| Error::fatal("the fold panicked"));
        tracing::error!(name = self.monitor.name(), error = failure.message, "stopped");
        self.sender.send_modify(|latest| latest.failure = Some(failure));
        // The handle keeps the monitor, and a loop that has ended is not stuck.
        self.monitor.patiently(self.sender.closed()).await;
    }

    /// Returns the error that needs a person.
    async fn persist<F: FnMut(&[Recorded]) -> M>(&self, begin: impl Fn() -> F) -> Error {
        let mut shown_from = 0;
        loop {
            let mut fold = begin();
            let mut snapshot = Snapshot::first(fold(&[]));
            shown_from = loop {
                match self.follow(&mut fold, &mut snapshot, shown_from).await {
                    Ok(head) => break head,
                    Err(error) if error.class == Class::Fatal => return error,
                    Err(error) => self.monitor.back_off(&error).await,
                }
            };
            tracing::warn!(name = self.monitor.name(), "the event store was rolled back; folding it again");
        }
    }

    /// Goes on from the snapshot until an error. If the store has lost its past, returns the store's last position.
    async fn follow(
        &self,
        fold: &mut impl FnMut(&[Recorded]) -> M,
        snapshot: &mut Snapshot<M>,
        shown_from: u64,
    ) -> Result<u64> {
        let head = Monitor::bounded("Postgres", self.store.advance()).await?;
        if head < shown_from || !Monitor::bounded("Postgres", snapshot.is_of(&self.store)).await? {
            return Ok(head);
        }
        let mut feed = self.store.feed(snapshot.position, None, None, self.category);
        loop {
            self.monitor.succeeded();
            if snapshot.position >= shown_from {
                // The old snapshot is dropped after the swap, outside the lock that readers take.
                self.sender.send_replace(Latest { snapshot: snapshot.clone(), failure: None });
            }
            let page = self.monitor.patiently(feed.next_page()).await?;
            let page = page.ok_or_else(|| Error::transient("the feed has ended"))?;
            if !page.events.is_empty() {
                snapshot.model = Arc::new(fold(&page.events));
            }
            (snapshot.position, snapshot.witness) = (page.position, page.witness);
        }
    }
}
