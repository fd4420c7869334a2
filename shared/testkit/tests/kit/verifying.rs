use std::sync::Arc;

use foldline_engine::{Change, Generation, Mark, Sink, compare_generations, verify};
use foldline_projection::{Money, Sums, Uuid};
use foldline_testkit::counter::{Counter, CounterEvent, TOTALS};
use foldline_testkit::{Faulty, MemoryLog, MemorySink, Rig};
use serde_json::json;

use crate::touchy::{Touch, Touchy, refuse_spoiled};
use crate::{add, show};

/// Forty streams, each showing its own number.
async fn projected() -> (MemoryLog, MemorySink, Rig) {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    (0..40).for_each(|n| show(&log, &n.to_string(), n));
    let rig = log.project::<Counter>(sink.clone()).await.unwrap();
    (log, sink, rig)
}

async fn differences(rig: &Rig, repair: bool) -> Vec<String> {
    let report = verify(&mut rig.step().await.unwrap(), repair, &|_| {}).await.unwrap();
    assert_eq!(report.count, report.differences.len() as u64);
    report.differences.iter().map(ToString::to_string).collect()
}

/// Puts a stream at any version behind the engine's back, with no view.
async fn set_version(rig: &Rig, id: &str, from: u64, version: u64) {
    let change = Change { id: id.into(), version, view: None, sums: Sums::default(), repairs: Some(from) };
    let mark = Mark { writer: Uuid::new_v4(), count: 1, witness: None };
    rig.wiring.sink.write(&rig.wiring.generation, &[change], &mark).await.unwrap();
}

#[tokio::test]
async fn verify_names_and_repairs_exactly_the_rows_that_were_changed_deleted_and_invented() {
    let (log, sink, rig) = projected().await;
    log.append("counter-4", [CounterEvent::Hidden]);
    rig.catch_up().await.unwrap();
    let sound = (sink.views(), sink.total(TOTALS, &["red"]));
    assert_eq!(differences(&rig, false).await, [""; 0]);

    sink.edit_view("1", Some(json!({"id": "1", "label": "red", "count": 99})));
    sink.edit_view("2", None);
    set_version(&rig, "3", 2, 0).await;
    sink.edit_view("4", Some(json!({"id": "4"})));
    sink.edit_view("invented", Some(json!({"id": "invented"})));
    let mut invented = Sums::default();
    invented.add(TOTALS, ["gold"], (1, 1));
    sink.edit_totals(&invented);

    let expected = [
        "wrong counter-1\n  count: expected 1, found 99",
        "missing counter-2",
        "missing counter-3",
        "extra counter-4",
        "extra counter-invented",
        "extra counter_totals gold",
    ];
    assert_eq!(differences(&rig, false).await, expected);
    assert_eq!(differences(&rig, true).await, expected, "looking must change nothing");
    assert_eq!(differences(&rig, false).await, [""; 0]);
    assert_eq!((sink.views(), sink.total(TOTALS, &["red"])), sound);
}

#[tokio::test]
async fn lag_is_no_difference_but_hides_none() {
    let (log, sink, rig) = projected().await;
    log.append("counter-1", [add(1)]);
    log.append("counter-2", [CounterEvent::Hidden]);
    show(&log, "new", 1);
    assert_eq!(differences(&rig, false).await, [""; 0]);
    sink.edit_view("1", None);
    assert_eq!(differences(&rig, false).await, ["missing counter-1"]);
}

#[tokio::test]
async fn a_repair_lowers_a_version_that_was_turning_events_away() {
    let (log, sink, rig) = projected().await;
    set_version(&rig, "1", 2, 1000).await;
    assert_eq!(differences(&rig, true).await, ["missing counter-1"]);
    log.append("counter-1", [add(5)]);
    rig.catch_up().await.unwrap();
    assert_eq!(sink.view("1").unwrap()["count"], 6);
    assert_eq!(sink.total(TOTALS, &["red"]), [40, 785].map(Money::from));
}

#[tokio::test]
async fn a_parked_stream_is_held_to_its_last_good_version() {
    for bad in [Touch::Unreadable, Touch::Exploded, Touch::Spoiled { panics: false }, Touch::Spoiled { panics: true }] {
        let (log, sink) = (MemoryLog::default(), MemorySink::default());
        let events = [Touch::Counted(CounterEvent::Shown { label: "red".into() }), bad.clone(), Touch::Counted(add(1))];
        log.append_raw("counter-1", events.iter().map(Touch::stored));
        let rig = log.project::<Touchy>(Faulty::new(sink.clone(), refuse_spoiled)).await.unwrap();
        assert_eq!(differences(&rig, false).await, [""; 0], "{bad:?}");
        set_version(&rig, "1", 1, 0).await;
        assert_eq!(differences(&rig, true).await.len(), 1, "{bad:?}");
        assert_eq!(sink.view("1").unwrap()["count"], 0, "{bad:?}");
        sink.edit_view("1", None);
        assert_eq!(differences(&rig, true).await, ["missing counter-1"], "{bad:?}");
        assert_eq!(differences(&rig, false).await, [""; 0], "{bad:?}");
    }
}

#[tokio::test]
async fn generations_are_compared_only_where_they_are_at_the_same_version() {
    let (log, sink, serving) = projected().await;
    log.append("counter-1", [add(1)]);
    let next = Generation { number: 2, ..serving.wiring.generation.clone() };
    Rig::new::<Counter>(&log, Arc::new(sink.clone()), next.clone()).await.unwrap().catch_up().await.unwrap();
    sink.edit_view("2", None);
    let report = compare_generations(&sink as &dyn Sink, "counter", &serving.wiring.generation, &next).await.unwrap();
    assert_eq!((report.streams, report.count, report.differences[0].row.as_str()), (39, 1, "counter-2"));
}

#[tokio::test]
async fn a_skip_that_is_newer_than_the_verification_raises_no_alarm() {
    let log = MemoryLog::default();
    log.append_raw("counter-1", [Touch::Unreadable.stored()]);
    let rig = log.project::<Touchy>(MemorySink::default()).await.unwrap();
    let mut verifier = rig.step().await.unwrap();
    rig.ledger.skip("counter-1", 1);
    log.append("counter-1", [Touch::Counted(add(1))]);
    rig.catch_up().await.unwrap();
    assert_eq!(verify(&mut verifier, false, &|_| {}).await.unwrap().differences, []);
}
