//! Folds a whole category one stream after another, in memory that does not grow with the store.

use std::pin::pin;
use std::sync::Arc;

use foldline_projection::{CompactString, Event};

use crate::step::{STORE, load};
use crate::{Definition, Fold, History, Monitor, Progress, Result, Skips, Step, Worker};

const PAGE_EVENTS: usize = 20_000;

pub(crate) struct Sweep {
    definition: Definition,
    history: Arc<dyn History>,
    skips: Skips,
    monitor: Monitor,
    writer_monitor: Monitor,
    after: (CompactString, u64),
    /// Streams that are read but not yet handed over. The last may have more events.
    folds: Vec<Fold>,
    finished: bool,
}

/// Whole streams in order of name, and how many events were read for them.
pub(crate) type Swept = (Vec<Fold>, u64);

impl Sweep {
    pub fn new(step: &Step, after_stream: &str) -> Self {
        Self {
            definition: step.wiring.definition,
            history: step.wiring.history.clone(),
            skips: step.skips.clone(),
            monitor: Monitor::new(step.name()),
            writer_monitor: step.monitor.clone(),
            after: (after_stream.into(), i64::MAX.unsigned_abs()),
            folds: Vec::new(),
            finished: false,
        }
    }

    pub async fn next_page(&mut self) -> Result<Option<Swept>> {
        let Self { definition, history, skips, monitor, after, folds, finished, .. } = self;
        if *finished {
            return Ok(None);
        }
        let mut events = 0;
        while !*finished && folds.len() < 2 {
            let (stream, version) = after.clone();
            let mut offer = |event: Event| {
                if folds.last().is_none_or(|fold| fold.stream() != event.stream) {
                    folds.push(definition.start(event.stream.clone()));
                }
                folds.last_mut().expect("one was just pushed").offer(&event, skips);
                (*after, events) = ((event.stream, event.version), events + 1);
            };
            let page = history.scan(definition.category, (&stream, version), PAGE_EVENTS, &mut offer);
            *finished = monitor.attempt(STORE, page).await?.is_some_and(|count| count < PAGE_EVENTS);
        }
        let whole = folds.len() - usize::from(!*finished);
        let (panicked, mut page): (Vec<_>, Vec<_>) =
            folds.drain(..whole).partition(|fold| fold.must_refold_to().is_some());
        page.extend(load(&**history, skips, monitor, panicked.into_iter().map(|fold| (fold, None)).collect()).await?);
        page.sort_by(|one, other| one.stream().cmp(other.stream()));
        Ok(Some((page, events)))
    }

    /// Reads the next page while `work` deals with the last one. Whichever ends first waits patiently for the other.
    pub async fn next_page_during(&mut self, work: impl Future<Output = Result<()>>) -> Result<Option<Swept>> {
        let (reader, writer) = (self.monitor.clone(), self.writer_monitor.clone());
        let (mut work, mut reading) = (pin!(work), pin!(self.next_page()));
        tokio::select! {
            biased;
            worked = &mut work => {
                worked?;
                writer.patiently(reading).await
            }
            page = &mut reading => reader.patiently(work).await.and(page),
        }
    }
}

/// Writes every stream whose name sorts after `after_stream`, saving progress so that it can resume.
///
/// Other writers may follow the log meanwhile, since every write is conditional on the stream's version.
pub async fn fill(step: &mut Step, after_stream: &str) -> Result<()> {
    let mut sweep = Sweep::new(step, after_stream);
    let mut page = step.monitor.patiently(sweep.next_page()).await?;
    while let Some((folds, events)) = page {
        let last = folds.last().map_or(after_stream.into(), |fold| fold.stream().clone());
        let write = async {
            step.witness_the_store().await?;
            step.write_and_park(folds).await?;
            step.save(Some(Progress::Filled(Some(last), events)), Vec::new()).await
        };
        page = sweep.next_page_during(write).await?;
    }
    // Even an empty model gets a mark, so that its loss shows.
    step.send(&[]).await?;
    step.save(Some(Progress::Filled(None, 0)), Vec::new()).await
}
