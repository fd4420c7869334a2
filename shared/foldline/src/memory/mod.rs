//! Read models that live in this process. They are folded from the store's first event at each start, and then follow it.

mod subscription;
mod views;

use std::ops::Deref;
use std::sync::Arc;

use foldline_engine::{Error, Monitor, Result, Witness};
use foldline_postgres::{Recorded, Store};
use foldline_projection::{Events, Projection};
use subscription::Subscription;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use views::Folds;
pub use views::Views;

/// A handle on a model that follows the store in the background, and waits out outages. Dropping it stops that.
///
/// If the store is restored to an earlier point, the model is folded again, and replaced once that has caught up.
pub struct InMemory<M> {
    store: Store,
    monitor: Monitor,
    latest: watch::Receiver<Latest<M>>,
    writer: JoinHandle<()>,
}

/// A model as it was at one position in the store. It derefs to the model, never changes, and delays no writer.
#[derive(Debug)]
pub struct Snapshot<M> {
    model: Arc<M>,
    position: u64,
    witness: Option<Witness>,
}

struct Latest<M> {
    snapshot: Snapshot<M>,
    /// Why no other will follow.
    failure: Option<Error>,
}

impl<V: Send + Sync + 'static> InMemory<Views<V>> {
    /// Keeps a projection's view of each stream, but not its sums. Call it on a tokio runtime.
    pub fn project<P: Projection<View = V>>(store: &Store) -> Self {
        Self::start(store, Some(P::Event::CATEGORY), || {
            let mut folds = Folds::<P>::default();
            move |events: &[Recorded]| folds.apply(events)
        })
    }
}

impl<M: Send + Sync + 'static> InMemory<M> {
    /// Keeps one value, folded from the events of every stream in the store's order. Call it on a tokio runtime.
    ///
    /// The value is cloned for each batch, so a large one should be made of persistent collections.
    pub fn fold(store: &Store, initial: M, apply: impl Fn(&mut M, &Recorded) + Clone + Send + 'static) -> Self
    where
        M: Clone,
    {
        Self::start(store, None, move || {
            let (mut model, apply) = (initial.clone(), apply.clone());
            move |events: &[Recorded]| {
                events.iter().for_each(|recorded| apply(&mut model, recorded));
                model.clone()
            }
        })
    }

    /// `begin` makes a fold of no events, which takes each batch and returns the model after it.
    fn start<F>(store: &Store, category: Option<&'static str>, begin: impl Fn() -> F + Send + 'static) -> Self
    where
        F: FnMut(&[Recorded]) -> M + Send + 'static,
    {
        let monitor = Monitor::new(format!("{} in memory", category.unwrap_or("the store")));
        let (sender, latest) = watch::channel(Latest { snapshot: Snapshot::first(begin()(&[])), failure: None });
        let subscription = Subscription { store: store.clone(), category, monitor: monitor.clone(), sender };
        Self { store: store.clone(), monitor, latest, writer: tokio::spawn(subscription.run(begin)) }
    }

    /// The latest snapshot, at once. Until the first [`InMemory::caught_up`], it may be of any point in the past.
    pub fn snapshot(&self) -> Snapshot<M> {
        self.latest.borrow().snapshot.clone()
    }

    /// Waits for a snapshot that reflects all that was committed before the call.
    ///
    /// It fails only if the model has stopped for good, as on a wrong password or a panic in a plain fold.
    pub async fn caught_up(&self) -> Result<Snapshot<M>> {
        let monitor = Monitor::new(self.monitor.name());
        let head = monitor.retry("Postgres", || self.store.advance()).await?;
        let mut snapshot = monitor.patiently(self.first_where(|latest| latest.position >= head)).await?;
        while !monitor.retry("Postgres", || snapshot.is_of(&self.store)).await? {
            let refolded = |latest: &Snapshot<M>| latest.witness != snapshot.witness && latest.position >= head;
            snapshot = monitor.patiently(self.first_where(refolded)).await?;
        }
        Ok(snapshot)
    }

    /// Waits for a snapshot whose model may differ from this one's. It fails as [`InMemory::caught_up`] does.
    pub async fn changed_since(&self, seen: &Snapshot<M>) -> Result<Snapshot<M>> {
        self.first_where(|latest| !Arc::ptr_eq(&latest.model, &seen.model)).await
    }

    /// The error that it is waiting out, or that has stopped it. Meanwhile, snapshots grow stale.
    pub fn trouble(&self) -> Option<String> {
        self.latest.borrow().failure.as_ref().map(ToString::to_string).or_else(|| self.monitor.trouble())
    }

    /// Stops following, and returns the last snapshot.
    pub async fn stop(mut self) -> Snapshot<M> {
        self.writer.abort();
        let _ = (&mut self.writer).await;
        self.snapshot()
    }

    async fn first_where(&self, wanted: impl Fn(&Snapshot<M>) -> bool) -> Result<Snapshot<M>> {
        let mut receiver = self.latest.clone();
        let latest = receiver.wait_for(|latest| latest.failure.is_some() || wanted(&latest.snapshot)).await;
        let latest = latest.map_err(|_| Error::fatal("the runtime of the in-memory model has shut down"))?;
        latest.failure.clone().map_or_else(|| Ok(latest.snapshot.clone()), Err)
    }
}

impl<M> Drop for InMemory<M> {
    fn drop(&mut self) {
        self.writer.abort();
    }
}

impl<M> Snapshot<M> {
    fn first(model: M) -> Self {
        Self { model: Arc::new(model), position: 0, witness: None }
    }

    /// It reflects every event up to this position in the store, and none after.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether the store still has the past that this was folded from.
    async fn is_of(&self, store: &Store) -> Result<bool> {
        let Some(Witness { position, id }) = self.witness else { return Ok(true) };
        Ok(store.read_all(position - 1, 1).await?.first().is_some_and(|found| found.event.id == id))
    }
}

impl<M> Clone for Snapshot<M> {
    fn clone(&self) -> Self {
        Self { model: self.model.clone(), ..*self }
    }
}

impl<M> Deref for Snapshot<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.model
    }
}
