//! A counter with every way for a projection to fail.

use std::panic::resume_unwind;

use foldline_engine::{Change, Error};
use foldline_projection::{Events, Head, NewEvent, Projection, Sums, Timestamp};
use foldline_testkit::counter::{Counter, CounterEvent, CounterView};
use foldline_testkit::{Call, Fault};
use serde::{Deserialize, Serialize};

const REFUSED_LABEL: &str = "refused";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Touch {
    Counted(CounterEvent),
    /// The fold changes its state, and then panics.
    Exploded,
    /// Until it is mended, the view panics or is one that the sink refuses.
    Spoiled {
        panics: bool,
    },
    Mended,
    /// Stored as a `Spoiled` whose data does not fit.
    Unreadable,
    /// Stored under a type that the projection does not know.
    Unknown,
}

impl Events for Touch {
    const CATEGORY: &str = "counter";
}

impl Touch {
    pub fn stored(&self) -> NewEvent {
        match self {
            Self::Unreadable => NewEvent::new("Spoiled", &serde_json::json!({"panics": "many"})),
            Self::Unknown => NewEvent::new("Painted", &serde_json::json!({})),
            known => NewEvent::of(known),
        }
        .unwrap()
    }
}

#[derive(Default, Serialize)]
pub struct Touchy {
    counter: Counter,
    spoiled: Option<bool>,
}

/// Panics without printing.
fn explode() -> ! {
    resume_unwind(Box::new("boom"))
}

impl Projection for Touchy {
    type Event = Touch;
    type View = CounterView;

    fn apply(&mut self, event: Touch, at: Timestamp) {
        match event {
            Touch::Counted(event) => self.counter.apply(event, at),
            Touch::Spoiled { panics } => self.spoiled = Some(panics),
            Touch::Mended => self.spoiled = None,
            Touch::Exploded | Touch::Unreadable | Touch::Unknown => {
                self.counter.apply(CounterEvent::Added { amount: 1_000_000 }, at);
                explode()
            }
        }
    }

    fn view(&self, stream: Head<'_>) -> Option<CounterView> {
        match self.spoiled {
            None => self.counter.view(stream),
            Some(false) => Some(CounterView { id: stream.id.into(), label: REFUSED_LABEL.into(), count: 0 }),
            Some(true) => explode(),
        }
    }

    fn sums(&self, stream: Head<'_>, sums: &mut Sums) {
        self.counter.sums(stream, sums);
    }
}

/// The script of a sink that will never take a spoiled view.
pub fn refuse_spoiled(call: Call<'_>) -> Option<Fault> {
    let spoiled = |change: &Change| change.view.as_ref().is_some_and(|view| view.contains(REFUSED_LABEL));
    matches!(call, Call::Write(changes) if changes.iter().any(spoiled))
        .then(|| Fault::Refuse(Error::poison("the label is refused")))
}
