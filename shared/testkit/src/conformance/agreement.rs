//! The real engine, over the sink under test, against a plain fold.

use std::collections::BTreeMap;

use foldline_engine::{Batch, Change, Worker, verify};
use foldline_projection::{Event, Folded, Head, Projection, Timestamp};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng};
use serde::Serialize;

use super::probe::{Probe, hidden};
use crate::counter::{Counter, CounterEvent, CounterView};
use crate::{MemoryLog, Rig};

/// For a sink that has no table of sums.
#[derive(Default, Serialize)]
struct ViewOnly(Counter);

impl Projection for ViewOnly {
    type Event = CounterEvent;
    type View = CounterView;

    fn apply(&mut self, event: CounterEvent, at: Timestamp) {
        self.0.apply(event, at);
    }

    fn view(&self, stream: Head<'_>) -> Option<CounterView> {
        self.0.view(stream)
    }
}

pub async fn the_engine_agrees_with_a_plain_fold(probe: &mut Probe) {
    let (log, sink, generation) = (MemoryLog::default(), probe.sink.clone(), probe.generation.clone());
    let rig = match probe.options.keeps_sums {
        true => Rig::new::<Counter>(&log, sink, generation).await,
        false => Rig::new::<ViewOnly>(&log, sink, generation).await,
    };
    let mut rig = rig.expect("create");
    for seed in 0..probe.options.seeds {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let earlier = log.events().len();
        for _ in 0..random.random_range(20..60) {
            log.append(&format!("counter-{seed}-{}", random.random_range(0..6)), [CounterEvent::random(&mut random)]);
        }
        let events = log.events().split_off(earlier);
        rig.wiring.cache_bytes = [0, 1000, 1 << 20][random.random_range(0..3)];
        let mut writers = [rig.step().await.expect("start"), rig.step().await.expect("start")];
        for events in deliveries(&events, &mut random) {
            let applied = writers[random.random_range(0..2)].apply(Batch { events, ..Batch::default() }).await;
            applied.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        }
        probe.expect(&plain_fold(probe, &events), &format!("seed {seed}")).await;
    }
    let report = verify(&mut rig.step().await.expect("start"), false, &|_| {}).await.expect("verify");
    assert_eq!((report.differences, rig.ledger.parked()), (vec![], vec![]), "what verify found, and what is parked");
}

/// Every event at least once, in batches of any size, that overlap and may come in any order.
fn deliveries(events: &[Event], random: &mut impl Rng) -> Vec<Vec<Event>> {
    let (mut batches, mut delivered) = (Vec::new(), 0);
    while delivered < events.len() {
        let from = if random.random_bool(0.3) { random.random_range(0..=delivered) } else { delivered };
        let to = events.len().min(from + random.random_range(1..16));
        batches.push(events[from..to].to_vec());
        delivered = delivered.max(to);
    }
    if random.random_bool(0.3) {
        batches.shuffle(random);
    }
    batches
}

fn plain_fold(probe: &Probe, events: &[Event]) -> Vec<Change> {
    let mut folds = BTreeMap::new();
    for event in events {
        let fold = folds.entry(event.stream_id()).or_insert_with(|| Folded::<Counter>::new(event.stream_id()));
        fold.apply(event).expect("a counter's event");
    }
    let change = |fold: &Folded<Counter>| match fold.view() {
        Some(view) => probe.labelled(&fold.id, fold.version, &view.label, view.count),
        None => hidden(&fold.id, fold.version),
    };
    folds.values().map(change).collect()
}
