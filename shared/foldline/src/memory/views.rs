//! A projection's views, in maps that share what a batch leaves alone with the snapshot before it.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use foldline_engine::{Parked, panic_message};
use foldline_postgres::Recorded;
use foldline_projection::{CompactString, Event, Folded, Projection};
use rpds::RedBlackTreeMapSync;

/// What a projection shows of each stream, by the stream's id.
#[derive(Debug)]
pub struct Views<V> {
    shown: RedBlackTreeMapSync<CompactString, V>,
    parked: RedBlackTreeMapSync<CompactString, Parked>,
}

impl<V> Views<V> {
    /// `None` if the stream shows nothing, or does not exist.
    pub fn get(&self, id: &str) -> Option<&V> {
        self.shown.get(id)
    }

    /// Each id that has a view, with that view, in order of id.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.shown.iter().map(|(id, view)| (id.as_str(), view))
    }

    /// How many streams have a view.
    pub fn len(&self) -> usize {
        self.shown.size()
    }

    /// Whether no stream has a view.
    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    /// The streams that have stopped, and why. One with an unreadable event shows the version before it. One whose
    /// fold panicked keeps the view that it had in the snapshot before.
    pub fn parked(&self) -> impl Iterator<Item = &Parked> {
        self.parked.values()
    }
}

/// The writer's side: every stream's state, and the views so far.
pub(super) struct Folds<P: Projection> {
    states: HashMap<CompactString, Folded<P>>,
    views: Views<P::View>,
}

impl<P: Projection> Default for Folds<P> {
    fn default() -> Self {
        Self { states: HashMap::new(), views: Views { shown: <_>::default(), parked: <_>::default() } }
    }
}

impl<P: Projection> Folds<P> {
    /// Makes each stream's view once, however many of the events are its own.
    pub fn apply(&mut self, events: &[Recorded]) -> Views<P::View> {
        let mut runs = HashMap::<&str, Vec<&Event>>::new();
        for Recorded { event, .. } in events {
            runs.entry(event.stream_id()).or_default().push(event);
        }
        for (id, run) in runs {
            if !self.views.parked.contains_key(id) {
                self.apply_run(id, &run);
            }
        }
        Views { shown: self.views.shown.clone(), parked: self.views.parked.clone() }
    }

    fn apply_run(&mut self, id: &str, run: &[&Event]) {
        let folded = self.states.entry(id.into()).or_insert_with(|| Folded::new(id));
        let mut version = folded.version;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let applied = run.iter().try_for_each(|event| {
                version = event.version;
                folded.apply(event)
            });
            (applied, (folded.version > 0).then(|| folded.view()).flatten())
        }));
        let reason = match outcome {
            Ok((applied, view)) => {
                match view {
                    Some(view) => self.views.shown.insert_mut(id.into(), view),
                    None => drop(self.views.shown.remove_mut(id)),
                }
                let Err(unreadable) = applied else { return };
                unreadable.to_string()
            }
            Err(panic) => panic_message(&*panic),
        };
        let stream = run[0].stream.clone();
        tracing::warn!(stream = stream.as_str(), version, reason, "parked in memory");
        self.states.remove(id);
        self.views.parked.insert_mut(id.into(), Parked { stream, version, reason });
    }
}
