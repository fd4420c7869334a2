//! A random history, and what must come of it, worked out with neither the engine nor the projection.

use std::collections::{BTreeMap, BTreeSet};

use foldline_engine::{Ledger, Sink};
use foldline_projection::{Money, split_stream};
use foldline_testkit::MemorySink;
use foldline_testkit::counter::{CounterEvent, TOTALS};
use rand::{Rng, RngExt};
use serde_json::json;

use super::processes::Projector;
use crate::touchy::Touch;

pub struct Plot {
    pub events: Vec<(String, Touch)>,
}

#[derive(Clone, Default)]
struct Expected {
    version: u64,
    label: Option<String>,
    count: i64,
}

impl Plot {
    pub fn new(random: &mut impl Rng) -> Self {
        let (streams, mut events) = (random.random_range(1..8), Vec::new());
        let mut spoiled = BTreeSet::new();
        for _ in 0..random.random_range(5..40) {
            let category = if random.random_bool(0.05) { "other" } else { "counter" };
            let stream = format!("{category}-{}", random.random_range(0..streams));
            let event = match random.random_range(0..50) {
                0 => Touch::Unreadable,
                1 => Touch::Exploded,
                2 | 3 => Touch::Unknown,
                // Once in a stream, so that only one version is its last good one.
                4..=6 if spoiled.insert(stream.clone()) => Touch::Spoiled { panics: random.random() },
                7..=16 if spoiled.contains(&stream) => Touch::Mended,
                _ => Touch::Counted(CounterEvent::random(random)),
            };
            events.push((stream, event));
        }
        Self { events }
    }

    fn of(&self, stream: &str) -> impl Iterator<Item = &Touch> {
        self.events.iter().filter(move |(name, _)| name == stream).map(|(_, event)| event)
    }

    /// The stream at its last good version, and the version that it is parked at.
    fn fold(&self, stream: &str, skips: Option<&BTreeSet<u64>>) -> (Expected, Option<u64>) {
        let (mut now, mut before_spoiling) = (Expected::default(), None);
        for (event, version) in self.of(stream).zip(1..) {
            match event {
                _ if skips.is_some_and(|skips| skips.contains(&version)) => {}
                Touch::Unreadable | Touch::Exploded => break,
                Touch::Spoiled { .. } => before_spoiling = Some(now.clone()),
                Touch::Mended => before_spoiling = None,
                Touch::Counted(CounterEvent::Shown { label }) => now.label = Some(label.clone()),
                Touch::Counted(CounterEvent::Hidden) => now.label = None,
                Touch::Counted(CounterEvent::Added { amount }) => now.count += amount,
                Touch::Unknown => {}
            }
            now.version = version;
        }
        let good = before_spoiling.unwrap_or(now);
        let parked_at = (good.version < self.of(stream).count() as u64).then_some(good.version + 1);
        (good, parked_at)
    }

    pub async fn judge(&self, projector: &Projector, sink: &MemorySink) {
        let Projector { rig, chaos, reports, .. } = projector;
        let skips = rig.ledger.skips().await.unwrap();
        let (mut views, mut parked, mut totals) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
        let streams: BTreeSet<_> = self.events.iter().map(|(stream, _)| stream.as_str()).collect();
        for stream in streams.into_iter().filter(|stream| stream.starts_with("counter-")) {
            let (Expected { version, label, count }, parked_at) = self.fold(stream, skips.get(stream));
            let id = split_stream(stream).1.to_owned();
            let entries = sink.read(&rig.wiring.generation, std::slice::from_ref(&id)).await.unwrap();
            assert_eq!(entries[0].version, version, "the version of {stream}");
            parked.extend(parked_at.map(|version| (stream.into(), version)));
            if let Some(label) = label {
                views.insert(id.clone(), json!({"id": id, "label": label, "count": count}));
                let row = totals.entry(label).or_insert(vec![Money::ZERO; 2]);
                row[0] += 1.into();
                row[1] += count.into();
            }
        }
        assert_eq!(sink.views(), views);
        for label in ["red", "green", "blue"] {
            assert_eq!(sink.total(TOTALS, &[label]), totals.remove(label).unwrap_or_default(), "the sums of {label}");
        }
        let found = rig.ledger.parked().into_iter().map(|parked| (parked.stream, parked.version));
        assert_eq!(Vec::from_iter(found), parked, "the parked streams");
        assert_eq!(rig.ledger.fill_after(), None, "a fill is still owed");

        let mut dice = chaos.dice();
        if !parked.is_empty() {
            dice.note("parked", &parked);
        }
        // Only these leave the sink wrong for a while, behind a checkpoint.
        if dice.diary.kinds.is_disjoint(&["wipe", "restore", "gap"].into()) {
            let alarms: Vec<_> = reports.lock().unwrap().iter().flat_map(|each| each.differences.clone()).collect();
            assert_eq!(alarms, [], "verify raised a false alarm");
        }
    }
}
