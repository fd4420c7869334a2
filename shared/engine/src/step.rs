//! The one batch step: group by stream, drop what is already applied, fold, and write each stream once.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::fast::RandomState;
use foldline_projection::{CompactString, Event, Uuid};
use indexmap::IndexMap;

use crate::cache::Cache;
use crate::overlap::Begun;
use crate::{
    Batch, Change, Checkpoint, Class, Definition, Fold, Generation, History, Ledger, Mark, Monitor, Parked, Progress,
    Result, Sink, Skips, Span, Worker, metrics,
};

pub(crate) const STORE: &str = "the event store";
pub(crate) const SINK: &str = "the sink";

/// Streams are read from the store about this many events at a time, which bounds the states in hand.
const LOAD_EVENTS: u64 = 50_000;
/// What a stream of unknown length counts for against that.
const ASSUMED_EVENTS: u64 = 100;

/// A projection, and all that one generation of it reads and writes.
#[derive(Clone)]
pub struct Wiring {
    /// The fold.
    pub definition: Definition,
    /// Which of the sink's generations is written.
    pub generation: Generation,
    /// The cure for a cache miss, a gap and an unreadable record.
    pub history: Arc<dyn History>,
    /// Where checkpoints and parked streams go.
    pub ledger: Arc<dyn Ledger>,
    /// Where views and sums go.
    pub sink: Arc<dyn Sink>,
    /// The bound on each writer's cache of states.
    pub cache_bytes: usize,
}

/// One writer of a generation. After any error, drop it and start another from the checkpoint.
pub struct Step {
    pub(crate) wiring: Wiring,
    pub(crate) monitor: Monitor,
    pub(crate) skips: Skips,
    pub(crate) mark: Mark,
    pub(crate) cache: Cache,
    /// Folded, and not yet written.
    pub(crate) in_hand: IndexMap<CompactString, InHand, RandomState>,
    pub(crate) begun: Begun,
}

/// A fold, and the version that it must be brought to. `None` is the stream's last.
pub(crate) type Wanted = (Fold, Option<u64>);

pub(crate) struct InHand {
    fold: Fold,
    written: u64,
    latest: Option<u64>,
}

impl Step {
    /// Enrols a new writer, with an empty cache.
    pub async fn start(wiring: Wiring, monitor: Monitor) -> Result<Self> {
        let writer = Uuid::new_v4();
        monitor.retry(STORE, || wiring.ledger.enrol(writer)).await?;
        let skips = monitor.retry(STORE, || wiring.ledger.skips()).await?;
        let (mark, cache) = (Mark { writer, count: 0, witness: None }, Cache::new(wiring.cache_bytes));
        Ok(Self { wiring, monitor, skips, mark, cache, in_hand: IndexMap::default(), begun: Begun::default() })
    }

    /// Folds a batch into the streams in hand.
    pub(crate) fn fold(&mut self, Batch { events, doubtful, witnesses, .. }: Batch) {
        let Self { wiring: Wiring { definition, .. }, cache, skips, in_hand: streams, mark, .. } = self;
        mark.witness = mark.witness.max(witnesses.into_iter().max());
        let mut take = |stream: &CompactString| {
            let fold = cache.take(stream).unwrap_or_else(|| definition.start(stream.clone()));
            InHand { written: fold.version(), latest: Some(0), fold }
        };
        for run in events.chunk_by(|one, next| one.stream == next.stream) {
            if run[0].category() == definition.category {
                let in_hand = streams.entry(run[0].stream.clone()).or_insert_with_key(&mut take);
                for event in run {
                    in_hand.fold.offer(event, skips);
                    in_hand.latest = in_hand.latest.map(|latest| latest.max(event.version));
                }
            }
        }
        for stream in doubtful {
            if foldline_projection::split_stream(&stream).0 == definition.category {
                streams.entry(stream).or_insert_with_key(&mut take).latest = None;
            }
        }
    }

    /// Empties the hand. Returns the folds that are ready to be written, and those that need the store.
    pub(crate) fn sort_out(&mut self) -> (Vec<Fold>, Vec<Wanted>) {
        let (mut ready, mut wanted) = (Vec::new(), Vec::new());
        for (_, InHand { fold, written, latest }) in self.in_hand.drain(..) {
            if fold.stuck().is_some() {
                // Only the stored event can park a stream, and an operator may have skipped it since.
                wanted.push((self.wiring.definition.start(fold.stream().clone()), latest));
            } else if latest.is_none_or(|latest| fold.version() < latest) {
                wanted.push((fold, latest));
            } else if fold.version() > written {
                ready.push(fold);
            } else {
                self.cache.put(fold);
            }
        }
        (ready, wanted)
    }

    pub(crate) async fn finish(&mut self, ready: Vec<Fold>, wanted: Vec<Wanted>) -> Result<()> {
        for fold in self.write_and_park(ready).await? {
            self.cache.put(fold);
        }
        self.cure(wanted).await
    }

    /// Brings streams up to date from the store, a bounded number of events at a time.
    async fn cure(&mut self, mut wanted: Vec<Wanted>) -> Result<()> {
        metrics::STORE_READS.with_label_values(&[self.name()]).inc_by(wanted.len() as u64);
        while !wanted.is_empty() {
            let mut events = 0;
            let fits = |(_, until): &&Wanted| {
                let before = events;
                events = until.unwrap_or(ASSUMED_EVENTS).saturating_add(events);
                before < LOAD_EVENTS
            };
            let count = wanted.iter().rev().take_while(fits).count();
            self.refresh_skips().await?;
            let mut some = wanted.split_off(wanted.len() - count);
            // Checkpoints passed these streams' later events while they were parked, so a release must cover them.
            for (_, until) in some.iter_mut().filter(|(fold, _)| self.skips.contains_key(fold.stream())) {
                *until = None;
            }
            let folds = self.load(some).await?;
            self.witness_the_store().await?;
            let written = self.write_and_park(folds).await?;
            let passed: Vec<_> = written.iter().map(|fold| (fold.stream().clone(), fold.version())).collect();
            self.monitor.retry(STORE, || self.wiring.ledger.park(&[], &passed)).await?;
            written.into_iter().for_each(|fold| self.cache.put(fold));
        }
        Ok(())
    }

    pub(crate) async fn refresh_skips(&mut self) -> Result<()> {
        self.skips = self.monitor.retry(STORE, || self.wiring.ledger.skips()).await?;
        Ok(())
    }

    pub(crate) async fn load(&self, wanted: Vec<Wanted>) -> Result<Vec<Fold>> {
        load(&*self.wiring.history, &self.skips, &self.monitor, wanted).await
    }

    /// Call it between reading from the store and writing what was read.
    pub(crate) async fn witness_the_store(&mut self) -> Result<()> {
        let last = self.monitor.retry(STORE, || self.wiring.history.last()).await?;
        self.mark.witness = self.mark.witness.max(last);
        Ok(())
    }

    /// Writes the folds, parks those that are stuck or refused, and returns the rest.
    pub(crate) async fn write_and_park(&mut self, mut folds: Vec<Fold>) -> Result<Vec<Fold>> {
        let mut parked: Vec<_> = folds.iter().filter_map(Fold::stuck).cloned().collect();
        // In falling order, so that removing one moves none that is still to come.
        for (index, reason) in self.write(&folds).await?.into_iter().rev() {
            let refused = folds.swap_remove(index);
            parked.retain(|stuck| stuck.stream != refused.stream());
            parked.push(self.write_last_good_version(refused, reason).await?);
        }
        if !parked.is_empty() {
            for Parked { stream, version, reason } in &parked {
                tracing::warn!(projection = self.name(), ?stream, version, ?reason, "parked a stream");
            }
            self.monitor.retry(STORE, || self.wiring.ledger.park(&parked, &[])).await?;
        }
        folds.retain(|fold| fold.stuck().is_none());
        Ok(folds)
    }

    /// Returns the index of each fold whose view cannot be made or stored, and why, in order.
    async fn write(&mut self, folds: &[Fold]) -> Result<Vec<(usize, String)>> {
        let (mut changes, mut origins, mut refused) = (Vec::with_capacity(folds.len()), Vec::new(), Vec::new());
        for (index, fold) in folds.iter().enumerate().filter(|(_, fold)| fold.version() > 0) {
            match fold.change() {
                Ok(change) => {
                    changes.push(change);
                    origins.push(index);
                }
                Err(reason) => refused.push((index, reason)),
            }
        }
        if !changes.is_empty() {
            refused.extend(self.send(&changes).await?.into_iter().map(|(index, reason)| (origins[index], reason)));
        }
        refused.sort();
        Ok(refused)
    }

    /// Halves a batch that the sink calls poison, until only the changes that it refuses alone are left.
    pub(crate) async fn send(&mut self, changes: &[Change]) -> Result<Vec<(usize, String)>> {
        let (mut pending, mut refused) = (vec![(0, changes)], Vec::new());
        while let Some((first, part)) = pending.pop() {
            let mark = Mark { count: self.mark.count + 1, ..self.mark };
            match write_once(&self.wiring, &self.monitor, part, &mark).await {
                Ok(()) => self.mark = mark,
                Err(error) if error.class != Class::Poison || part.is_empty() => return Err(error),
                Err(error) if part.len() == 1 => refused.push((first, error.message)),
                Err(_) => {
                    let (front, back) = part.split_at(part.len() / 2);
                    pending.extend([(first + front.len(), back), (first, front)]);
                }
            }
        }
        Ok(refused)
    }

    /// Bisects the stream for the event that spoiled its view, writing the good versions on the way.
    async fn write_last_good_version(&mut self, refused: Fold, reason: String) -> Result<Parked> {
        let mut parked = Parked { stream: refused.stream().clone(), version: refused.version(), reason };
        let (mut good, mut guess) = (0, parked.version - 1);
        while guess > good {
            let fresh = self.wiring.definition.start(parked.stream.clone());
            let folds = self.load(vec![(fresh, Some(guess))]).await?;
            match self.write(&folds).await?.pop() {
                Some((_, reason)) => (parked.version, parked.reason) = (guess, reason),
                None => good = guess,
            }
            guess = good.midpoint(parked.version);
        }
        Ok(parked)
    }
}

/// One write, however many attempts it takes.
pub(crate) async fn write_once(wiring: &Wiring, monitor: &Monitor, changes: &[Change], mark: &Mark) -> Result<()> {
    let count = |_: &_| metrics::SINK_ERRORS.with_label_values(&[&wiring.generation.projection]).inc();
    monitor
        .retry(SINK, || async { wiring.sink.write(&wiring.generation, changes, mark).await.inspect_err(count) })
        .await
}

/// Offers each fold its missing events from the store. An attempt that fails keeps what it folded.
pub(crate) async fn load(
    history: &dyn History,
    skips: &Skips,
    monitor: &Monitor,
    mut wanted: Vec<Wanted>,
) -> Result<Vec<Fold>> {
    let mut read_to_the_end = false;
    loop {
        let span = |(index, (fold, until)): (usize, &Wanted)| {
            let until = match fold.stuck() {
                Some(_) => Some(fold.must_refold_to()?),
                None if read_to_the_end => return None,
                None => *until,
            };
            Some((index, Span { stream: fold.stream().clone(), after: fold.version(), until }))
        };
        let (places, spans): (Vec<_>, Vec<_>) = wanted.iter().enumerate().filter_map(span).unzip();
        if spans.is_empty() {
            return Ok(wanted.into_iter().map(|(fold, _)| fold).collect());
        }
        let mut offer = |span: usize, event: Event| wanted[places[span]].0.offer(&event, skips);
        read_to_the_end |= monitor.attempt(STORE, history.read_spans(&spans, &mut offer)).await?.is_some();
    }
}

#[async_trait]
impl Worker for Step {
    fn name(&self) -> &str {
        &self.wiring.generation.projection
    }

    fn verb(&self) -> &'static str {
        "project"
    }

    fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    async fn apply(&mut self, batch: Batch) -> Result<()> {
        self.finish_gathered().await?;
        self.fold(batch);
        let (ready, wanted) = self.sort_out();
        self.finish(ready, wanted).await
    }

    async fn begin(&mut self, batch: Batch) -> Result<bool> {
        self.gather(batch).await
    }

    async fn save(&mut self, progress: Option<Progress>, mut witnesses: Vec<crate::Witness>) -> Result<()> {
        self.finish_gathered().await?;
        witnesses.extend(self.mark.witness);
        let checkpoint = Checkpoint { mark: self.mark.clone(), progress, witnesses };
        self.monitor.retry(STORE, || self.wiring.ledger.save(&checkpoint)).await
    }
}
