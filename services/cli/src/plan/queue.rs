//! One replica as a queue: Poisson arrivals, and a server that takes all that waits as one batch, up to a limit.
//! docs/sizing.md derives the formulas.

use serde::Serialize;

/// A batch of `n` events takes `fixed + n × per_event` seconds, give or take `jitter` (a standard deviation).
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    pub fixed_seconds: f64,
    pub per_event_seconds: f64,
    pub jitter_seconds: f64,
}

impl Cost {
    pub fn of(&self, events: f64) -> f64 {
        self.fixed_seconds + events * self.per_event_seconds
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Queue {
    /// Events a second.
    pub arrival_rate: f64,
    pub cost: Cost,
    /// The most events in a batch.
    pub batch_limit: f64,
}

/// From an event's arrival to the end of its batch, in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub mean: f64,
    pub percentile: f64,
}

/// The steady state of the batches, as if they had no limit.
struct Batches {
    /// The chance that a batch ends with nothing waiting.
    idle: f64,
    events: f64,
    events_squared: f64,
    seconds: f64,
    seconds_squared: f64,
}

impl Queue {
    /// Events a second, when every batch is full.
    pub fn capacity(&self) -> f64 {
        self.batch_limit / self.cost.of(self.batch_limit)
    }

    /// The time to work off a backlog while events keep arriving. `None` if it only grows.
    pub fn drain_seconds(&self, backlog: f64) -> Option<f64> {
        self.keeps_up().then(|| backlog / (self.capacity() - self.arrival_rate))
    }

    /// The mean wait, and the one that a `share` of events stay under. `None` if the wait grows for ever.
    pub fn wait(&self, share: f64) -> Option<Wait> {
        let batches = self.keeps_up().then(|| self.batches())?;
        let rest_of_running_batch = self.arrival_rate * batches.seconds_squared / (2.0 * batches.events);
        let own_batch = self.cost.of(batches.events_squared / batches.events);
        let (chance, mean_overflow) = self.overflow();
        Some(Wait {
            mean: rest_of_running_batch + own_batch + chance * mean_overflow,
            percentile: self.percentile(&batches, share) + mean_overflow * (chance / (1.0 - share)).ln().max(0.0),
        })
    }

    fn keeps_up(&self) -> bool {
        self.arrival_rate < self.capacity()
    }

    /// The moments follow from the chance of idling, and that chance falls as they rise, so bisection finds both.
    fn batches(&self) -> Batches {
        let (rate, shortest) = (self.arrival_rate, self.cost.of(1.0));
        let idles_less = |idle| {
            let batches = self.batches_given(idle);
            let durations = lognormal(batches.seconds, batches.seconds_squared - batches.seconds.powi(2));
            let floor = if self.cost.jitter_seconds > 0.0 { 0.0 } else { shortest };
            durations.map(|(chance, seconds)| chance * (-rate * seconds.max(floor)).exp()).sum::<f64>() < idle
        };
        self.batches_given(first_where(1.0, idles_less))
    }

    /// A batch holds what arrived during the one before, or else the one event that ended an idle spell.
    fn batches_given(&self, idle: f64) -> Batches {
        let (rate, Cost { fixed_seconds: a, per_event_seconds: b, jitter_seconds }) = (self.arrival_rate, self.cost);
        let load = rate * b;
        let seconds = (a + b * idle) / (1.0 - load);
        let events = rate * seconds + idle;
        let seconds_squared = (a * a + jitter_seconds.powi(2) + (2.0 * a + b) * b * events) / (1.0 - load * load);
        Batches { idle, events, events_squared: events + rate * rate * seconds_squared, seconds, seconds_squared }
    }

    fn percentile(&self, batches: &Batches, share: f64) -> f64 {
        let (rate, cost) = (self.arrival_rate, self.cost);
        // Each case is its chance, the length of the running batch, and the length of the event's own.
        let mut cases = Vec::new();
        let mut add = |chance: f64, running: f64| {
            let others = rate * running;
            let variance = cost.per_event_seconds.powi(2) * others + cost.jitter_seconds.powi(2);
            cases.extend(lognormal(cost.of(1.0 + others), variance).map(|(each, own)| (chance * each, running, own)));
        };
        add(batches.idle, 0.0);
        for (chance, running) in lognormal(batches.seconds, batches.seconds_squared - batches.seconds.powi(2)) {
            // A longer batch is met by more events.
            add(chance * rate * running, running);
        }
        let total: f64 = cases.iter().map(|(chance, ..)| chance).sum();
        let longest = cases.iter().map(|(_, running, own)| running + own).fold(0.0, f64::max);
        first_where(longest, |wait| {
            let done = |&(chance, running, own): &(f64, f64, f64)| {
                if wait >= own + running { chance } else { chance * ((wait - own) / running).max(0.0) }
            };
            cases.iter().map(done).sum::<f64>() >= share * total
        })
    }

    /// The chance that a full batch leaves events behind, and the mean delay that they then add.
    /// What is left behind is a random walk with a downward drift, so its tail is exponential.
    fn overflow(&self) -> (f64, f64) {
        /// Twice the mean overshoot of a Gaussian walk, in standard deviations.
        const OVERSHOOT: f64 = 1.165;
        let arrivals = self.arrival_rate * self.cost.of(self.batch_limit);
        let variance = arrivals + (self.arrival_rate * self.cost.jitter_seconds).powi(2);
        let drift = self.batch_limit - arrivals;
        ((-OVERSHOOT * drift / variance.sqrt()).exp(), variance / (2.0 * drift) / self.capacity())
    }
}

/// A lognormal distribution as points, each with its chance.
fn lognormal(mean: f64, variance: f64) -> impl Iterator<Item = (f64, f64)> {
    const STEP: f64 = 0.125;
    let spread = (variance.max(0.0) / (mean * mean)).ln_1p().sqrt();
    (-48..=48).map(|step| f64::from(step) * STEP).map(move |z| {
        let chance = STEP * (-z * z / 2.0).exp() / std::f64::consts::TAU.sqrt();
        (chance, mean * (spread * z - spread * spread / 2.0).exp())
    })
}

/// The least value from 0 to `most` for which a condition holds, given that it holds for all greater ones.
fn first_where(most: f64, holds: impl Fn(f64) -> bool) -> f64 {
    let narrow = |(low, high): (f64, f64), _| match low.midpoint(high) {
        middle if holds(middle) => (low, middle),
        middle => (middle, high),
    };
    (0..40).fold((0.0, most), narrow).1
}
