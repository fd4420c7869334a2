//! The test kit's counter projection, as the tests of several sinks use it.

use foldline_engine::{Change, Generation, Mark, verify};
use foldline_testkit::counter::CounterEvent;
use foldline_testkit::{MemoryLog, Rig};
use uuid::Uuid;

/// The generation that [`MemoryLog::project`] makes.
pub fn generation() -> Generation {
    Generation { projection: "test".into(), number: 1 }
}

pub fn first_mark() -> Mark {
    Mark { writer: Uuid::new_v4(), count: 1, witness: None }
}

pub fn change(id: &str, version: u64, view: &str) -> Change {
    Change { id: id.into(), version, view: Some(view.into()), sums: Default::default(), repairs: None }
}

/// Each id at version 2, with the label `red` and a count of 1.
pub fn red_counters(ids: impl IntoIterator<Item = impl ToString>) -> MemoryLog {
    let log = MemoryLog::default();
    for id in ids {
        let events = [CounterEvent::Shown { label: "red".into() }, CounterEvent::Added { amount: 1 }];
        log.append(&format!("counter-{}", id.to_string()), events);
    }
    log
}

/// The kind and row of each difference, sorted.
pub async fn differences(rig: &Rig, repair: bool) -> Vec<String> {
    let report = verify(&mut rig.step().await.unwrap(), repair, &|_| {}).await.unwrap();
    assert_eq!(report.count, report.differences.len() as u64);
    let mut rows: Vec<_> = report.differences.iter().map(|each| format!("{:?} {}", each.kind, each.row)).collect();
    rows.sort();
    rows
}
