use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard};

use foldline_engine::{History, Result, Span, Witness, async_trait};
use foldline_projection::{CompactString, Event, NewEvent, Uuid, limits};
use serde::Serialize;
use tokio::sync::Notify;

use crate::lock;

/// An event store and its topic in one. Clones share their events.
///
/// An event's offset in its partition is its place in the whole log, from 0, so a partition's offsets have gaps.
#[derive(Clone, Default)]
pub struct MemoryLog {
    stored: Arc<Mutex<Stored>>,
    /// Not a `watch` channel, which wakes its readers in a random order and so would spoil a seeded run.
    pub(crate) grown: Arc<Notify>,
}

#[derive(Default)]
pub(crate) struct Stored {
    pub events: Vec<Event>,
    offsets: BTreeMap<CompactString, Vec<usize>>,
    /// Counts events that were rolled back too, so that no id comes twice.
    appended: u128,
}

impl Stored {
    pub fn witness(&self, offset: usize) -> Option<Witness> {
        Some(Witness { position: offset as u64 + 1, id: self.events.get(offset)?.id })
    }

    fn stream(&self, name: &str, after: u64) -> impl Iterator<Item = &Event> {
        let offsets = self.offsets.get(name).and_then(|offsets| offsets.get(after as usize..));
        offsets.into_iter().flatten().map(|offset| &self.events[*offset])
    }
}

impl MemoryLog {
    /// The partitions that streams are spread over.
    pub const PARTITIONS: [i32; 4] = [0, 1, 2, 3];

    /// Appends variants of an event enum, and returns the stream's new version.
    ///
    /// # Panics
    /// If the store would refuse the stream's name, or an event is not a variant of an enum.
    pub fn append(&self, stream: &str, events: impl IntoIterator<Item = impl Serialize>) -> u64 {
        self.append_raw(stream, events.into_iter().map(|event| NewEvent::of(&event).expect("an event")))
    }

    /// As [`MemoryLog::append`], for events with a time, metadata, or data that no enum would write.
    pub fn append_raw(&self, stream: &str, events: impl IntoIterator<Item = NewEvent>) -> u64 {
        limits::check_stream(stream).expect("a stream name");
        let stored = &mut *self.stored();
        let offsets = stored.offsets.entry(stream.into()).or_default();
        for mut event in events {
            stored.appended += 1;
            event.id.get_or_insert(Uuid::from_u128(stored.appended));
            offsets.push(stored.events.len());
            stored.events.push(event.stored_at(stream, offsets.len() as u64));
        }
        self.grown.notify_waiters();
        offsets.len() as u64
    }

    /// Every event, in the store's order.
    pub fn events(&self) -> Vec<Event> {
        self.stored().events.clone()
    }

    /// Forgets all but the first `kept` events, as a restore from a backup does.
    pub fn roll_back(&self, kept: usize) {
        let mut stored = self.stored();
        stored.events.truncate(kept);
        stored.offsets.values_mut().for_each(|offsets| offsets.retain(|offset| *offset < kept));
    }

    /// The one of [`MemoryLog::PARTITIONS`] that carries all of a stream's events.
    pub fn partition_of(stream: &str) -> i32 {
        Self::PARTITIONS[stream.bytes().map(usize::from).sum::<usize>() % Self::PARTITIONS.len()]
    }

    pub(crate) fn stored(&self) -> MutexGuard<'_, Stored> {
        lock(&self.stored)
    }

    pub(crate) fn offset_of(&self, stream: &str, version: u64) -> Option<i64> {
        self.stored().offsets.get(stream)?.get(version.checked_sub(1)? as usize).map(|offset| *offset as i64)
    }

    pub(crate) fn holds(&self, witness: &Witness) -> bool {
        self.stored().witness((witness.position as usize).wrapping_sub(1)) == Some(*witness)
    }
}

#[async_trait]
impl History for MemoryLog {
    async fn read_spans(&self, spans: &[Span], each: &mut (dyn FnMut(usize, Event) + Send)) -> Result<()> {
        let stored = self.stored();
        for (index, Span { stream, after, until }) in spans.iter().enumerate() {
            let wanted = |event: &&Event| until.is_none_or(|until| event.version <= until);
            stored.stream(stream, *after).take_while(wanted).for_each(|event| each(index, event.clone()));
        }
        Ok(())
    }

    async fn scan(
        &self,
        category: &str,
        (first, after): (&str, u64),
        limit: usize,
        each: &mut (dyn FnMut(Event) + Send),
    ) -> Result<usize> {
        let stored = self.stored();
        let later = stored.offsets.range::<str, _>((Bound::Excluded(first), Bound::Unbounded));
        let events = stored.stream(first, after).chain(later.flat_map(|(name, _)| stored.stream(name, 0)));
        let mut count = 0;
        for event in events.filter(|event| event.category() == category).take(limit) {
            each(event.clone());
            count += 1;
        }
        Ok(count)
    }

    async fn last(&self) -> Result<Option<Witness>> {
        let stored = self.stored();
        Ok(stored.witness(stored.events.len().wrapping_sub(1)))
    }
}
