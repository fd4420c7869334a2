use jiff::Timestamp;
use serde::Serialize;

use crate::{Event, Events, Sums, Unreadable};

/// A pure fold of one stream, with no I/O, clock or randomness. The same one runs live, inline, async and in memory.
///
/// The implementing type is the fold's state, and may remember what its view leaves out. It derives `Serialize`
/// only so that the cache of states can be bounded in bytes; it is never stored.
pub trait Projection: Default + Serialize + Send + Sync + 'static {
    /// Raise it when the fold, its view or its table changes. Deploying a higher version rebuilds the read model.
    const VERSION: u32 = 1;

    /// The events that it reads, which also name its category.
    type Event: Events;

    /// What readers see of one stream: a struct for a document or row, or a `Vec` of them for several rows.
    type View: Serialize;

    /// Takes the stream's next event, which occurred `at`.
    fn apply(&mut self, event: Self::Event, at: Timestamp);

    /// What to show now. `None` removes the stream from the read model.
    fn view(&self, stream: Head<'_>) -> Option<Self::View>;

    /// All that the stream adds to tables of sums now. What it added before is retracted for you.
    fn sums(&self, _stream: Head<'_>, _sums: &mut Sums) {}
}

/// Which stream a state belongs to, and how far it has been folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head<'a> {
    /// The stream name after its first hyphen.
    pub id: &'a str,
    /// The version of the latest event, whether or not the projection knows its type.
    pub version: u64,
}

/// A projection's state for one stream, at a version.
#[derive(Clone, Debug, Default)]
pub struct Folded<P> {
    /// The stream name after its first hyphen.
    pub id: String,
    /// 0 until the first event.
    pub version: u64,
    /// The fold of the events up to `version`.
    pub state: P,
}

impl<P: Projection> Folded<P> {
    /// The state before any event.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), version: 0, state: P::default() }
    }

    /// Folds in the stream's next event. An unreadable one changes nothing.
    pub fn apply(&mut self, event: &Event) -> Result<(), Unreadable> {
        if let Some(known) = event.decode()? {
            self.state.apply(known, event.occurred_at);
        }
        self.version = event.version;
        Ok(())
    }

    /// What a read model shows for the stream at this version.
    pub fn view(&self) -> Option<P::View> {
        self.state.view(self.head())
    }

    /// What the stream adds to tables of sums at this version.
    pub fn sums(&self) -> Sums {
        let mut sums = Sums::default();
        self.state.sums(self.head(), &mut sums);
        sums
    }

    fn head(&self) -> Head<'_> {
        Head { id: &self.id, version: self.version }
    }
}
