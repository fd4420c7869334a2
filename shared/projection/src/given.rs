use jiff::Timestamp;

use crate::{Decider, Folded, Projection};

/// Starts a test from the history of one stream, whose id is `1`.
///
/// `given(events).fold::<MyProjection>().view()` tests a projection, and
/// `given(events).when::<MyDecider>(command)` tests a decider.
pub fn given<E>(events: impl IntoIterator<Item = E>) -> Given<E> {
    Given { events: Vec::new() }.at(Timestamp::UNIX_EPOCH, events)
}

/// A stream's history in a test. See [`given`].
#[derive(Clone, Debug)]
pub struct Given<E> {
    events: Vec<(E, Timestamp)>,
}

impl<E> Given<E> {
    /// Adds events that occurred at a time. Those passed to [`given`] occurred at the Unix epoch.
    pub fn at(mut self, time: Timestamp, events: impl IntoIterator<Item = E>) -> Self {
        self.events.extend(events.into_iter().map(|event| (event, time)));
        self
    }

    /// Folds the history, for its view and sums to be checked.
    pub fn fold<P: Projection<Event = E>>(self) -> Folded<P> {
        let mut folded = Folded::<P>::new("1");
        for (event, at) in self.events {
            folded.state.apply(event, at);
            folded.version += 1;
        }
        folded
    }

    /// What a decider makes of a command after this history.
    pub fn when<D: Decider<Event = E>>(self, command: D::Command) -> Result<Vec<E>, D::Rejection> {
        let mut state = D::default();
        self.events.into_iter().for_each(|(event, _)| state.evolve(event));
        state.decide(&command)
    }
}
