use foldline_engine::{Batch, Class, Worker, overtaken};
use foldline_testkit::counter::CounterEvent;
use foldline_testkit::{Faulty, MemoryLog, MemorySink, Rig};

use crate::add;
use crate::touchy::{Touch, Touchy, refuse_spoiled};

const BAD: [Touch; 4] =
    [Touch::Unreadable, Touch::Exploded, Touch::Spoiled { panics: true }, Touch::Spoiled { panics: false }];

/// Appends a stream that counts 1, meets this event as its third, and then counts 10 five times.
fn append(log: &MemoryLog, id: &str, third: Touch) {
    let shown = Touch::Counted(CounterEvent::Shown { label: "red".into() });
    let events = [shown, Touch::Counted(add(1)), third].into_iter().chain(vec![Touch::Counted(add(10)); 5]);
    log.append_raw(&format!("counter-{id}"), events.map(|event| event.stored()));
}

async fn project(log: &MemoryLog) -> (Rig, MemorySink) {
    let sink = MemorySink::default();
    (log.project::<Touchy>(Faulty::new(sink.clone(), refuse_spoiled)).await.unwrap(), sink)
}

#[tokio::test]
async fn only_the_bad_stream_is_parked_at_its_last_good_version_with_the_reason() {
    let reasons = ["Spoiled.panics: invalid type", "panicked: boom", "panicked: boom", "the label is refused"];
    for (bad, reason) in BAD.into_iter().zip(reasons) {
        let log = MemoryLog::default();
        append(&log, "bad", bad);
        append(&log, "good", Touch::Unknown);
        let (rig, sink) = project(&log).await;
        let [parked] = &rig.ledger.parked()[..] else { panic!("{:?}", rig.ledger.parked()) };
        assert_eq!((parked.stream.as_str(), parked.version), ("counter-bad", 3));
        assert!(parked.reason.contains(reason), "{parked:?}");
        assert_eq!(["bad", "good"].map(|id| sink.view(id).unwrap()["count"].clone()), [1, 51]);
    }
}

#[tokio::test]
async fn a_skip_is_honoured_by_a_running_writer_and_by_a_refill() {
    for bad in BAD {
        let log = MemoryLog::default();
        append(&log, "1", bad);
        let (rig, sink) = project(&log).await;
        let mut step = rig.step().await.unwrap();
        rig.ledger.skip("counter-1", 3);
        step.apply(Batch { doubtful: vec!["counter-1".into()], ..Batch::default() }).await.unwrap();
        assert_eq!((sink.view("1").unwrap()["count"].as_i64(), rig.ledger.parked()), (Some(51), vec![]));
        sink.wipe();
        rig.catch_up().await.unwrap();
        assert_eq!((sink.view("1").unwrap()["count"].as_i64(), rig.ledger.parked()), (Some(51), vec![]));
    }
}

#[tokio::test]
async fn past_the_limit_the_projection_stops_before_its_checkpoint_moves() {
    let log = MemoryLog::default();
    let (rig, _) = project(&log).await;
    rig.ledger.limit_parked(2);
    ["1", "2", "3"].into_iter().for_each(|id| append(&log, id, Touch::Unreadable));
    assert_eq!(rig.catch_up().await.unwrap_err().class, Class::Conflict);
    assert!(rig.ledger.offsets(MemoryLog::PARTITIONS).values().all(|offset| *offset == 0));
}

#[tokio::test]
async fn a_stream_that_a_former_owner_parks_after_it_was_mended_is_overtaken() {
    let log = MemoryLog::default();
    append(&log, "mended", Touch::Spoiled { panics: false });
    let late = Batch { events: log.events(), ..Batch::default() };
    log.append("counter-mended", [Touch::Mended]);
    append(&log, "stuck", Touch::Unreadable);
    let (rig, sink) = project(&log).await;
    rig.step().await.unwrap().apply(late).await.unwrap();

    let parked = || Vec::from_iter(rig.ledger.parked().into_iter().map(|each| (each.stream, each.version)));
    assert_eq!(parked().len(), 2);
    let doubtful = overtaken(&rig.wiring.generation, &sink, &parked()).await.unwrap();
    assert_eq!(doubtful, ["counter-mended"]);
    rig.step().await.unwrap().apply(Batch { doubtful, ..Batch::default() }).await.unwrap();
    assert_eq!(parked(), [("counter-stuck".into(), 3)]);
}

#[tokio::test]
async fn a_redelivery_that_passes_a_skipped_event_leaves_no_later_one_behind() {
    let log = MemoryLog::default();
    append(&log, "1", Touch::Unreadable);
    let (rig, sink) = project(&log).await;
    rig.ledger.skip("counter-1", 3);
    rig.step().await.unwrap().apply(Batch { events: log.events()[3..4].into(), ..Batch::default() }).await.unwrap();
    assert_eq!((sink.view("1").unwrap()["count"].as_i64(), rig.ledger.parked()), (Some(51), vec![]));
}
