//! A small projection whose view appears and disappears. The conformance suite stores its view and sums.

use foldline_projection::{Events, Head, Projection, Sums, Timestamp};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

/// The table of sums. Its key is `label` (text), and its summed columns are `streams` and `count` (whole numbers).
pub const TOTALS: &str = "counter_totals";

/// What happens on a stream `counter-<id>`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CounterEvent {
    /// Makes the view appear, or moves it to another label.
    Shown {
        /// The row of [`TOTALS`] that the counter adds to from now on.
        label: String,
    },
    /// Counts whether or not the view shows.
    Added {
        /// May be negative.
        amount: i64,
    },
    /// Makes the view disappear, and retracts its sums.
    Hidden,
}

impl Events for CounterEvent {
    const CATEGORY: &str = "counter";
}

impl CounterEvent {
    /// Any event. There are few labels, so that streams share rows of sums.
    pub fn random(random: &mut impl Rng) -> Self {
        match random.random_range(0..6) {
            0 | 1 => Self::Shown { label: ["red", "green", "blue"][random.random_range(0..3)].into() },
            2 => Self::Hidden,
            _ => Self::Added { amount: random.random_range(-9..100) },
        }
    }
}

/// A running total that shows only while it has a label.
#[derive(Debug, Default, Serialize)]
pub struct Counter {
    label: Option<String>,
    count: i64,
}

/// One row or document: `{"id": text, "label": text, "count": 64-bit integer}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CounterView {
    /// The stream's id, and so the key.
    pub id: String,
    /// The latest label.
    pub label: String,
    /// The sum of every amount, including those added while hidden.
    pub count: i64,
}

impl Projection for Counter {
    type Event = CounterEvent;
    type View = CounterView;

    fn apply(&mut self, event: CounterEvent, _: Timestamp) {
        match event {
            CounterEvent::Shown { label } => self.label = Some(label),
            CounterEvent::Added { amount } => self.count += amount,
            CounterEvent::Hidden => self.label = None,
        }
    }

    fn view(&self, stream: Head<'_>) -> Option<CounterView> {
        Some(CounterView { id: stream.id.into(), label: self.label.clone()?, count: self.count })
    }

    fn sums(&self, _: Head<'_>, sums: &mut Sums) {
        if let Some(label) = &self.label {
            sums.add(TOTALS, [label], (1, self.count));
        }
    }
}
