//! Batches of a backlog, which are gathered into large writes and folded while the one before is written.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use foldline_engine::{Batch, Class, Error, Generation, Progress, Result, Sink, Worker, follow};
use foldline_projection::{Event, Lane, Money, Timestamp};
use foldline_testkit::counter::{CounterEvent, TOTALS};
use foldline_testkit::{Fault, Faulty, MemoryLog, MemorySink, Rig};

use crate::add;
use crate::touchy::{Touch, Touchy, refuse_spoiled};

const BATCH_EVENTS: usize = 4000;

fn append(log: &MemoryLog, id: &str, events: impl IntoIterator<Item = Touch>) {
    log.append_raw(&format!("counter-{id}"), events.into_iter().map(|event| event.stored()));
}

/// Fills the log's last batch with events that add 1 to the counter `long`.
fn end_batch(log: &MemoryLog) {
    append(log, "long", vec![Touch::Counted(add(1)); BATCH_EVENTS - log.events().len() % BATCH_EVENTS]);
}

fn shown() -> Touch {
    Touch::Counted(CounterEvent::Shown { label: "red".into() })
}

async fn rig(log: &MemoryLog, sink: impl Sink + 'static) -> Rig {
    Rig::new::<Touchy>(log, Arc::new(sink), Generation { projection: "test".into(), number: 1 }).await.unwrap()
}

fn batch(events: Vec<Event>, lane: Lane, stored_at: Option<Timestamp>) -> Batch {
    Batch { events, stored_at, progress: Some(Progress::Position(lane, 0)), ..Batch::default() }
}

/// One event, which has waited long enough to be part of a backlog.
fn old(event: &Event, lane: Lane) -> Batch {
    batch(vec![event.clone()], lane, Some(Timestamp::UNIX_EPOCH))
}

async fn work_off(log: &MemoryLog, rig: &Rig) -> Result<()> {
    let source = log.source(rig.ledger.offsets(MemoryLog::PARTITIONS));
    follow(&mut rig.step().await?, &mut source.in_batches_of(BATCH_EVENTS).until_caught_up(), pending()).await
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_begun_is_written_by_the_next_save() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    append(&log, "1", [shown()]);
    end_batch(&log);
    let slow = Faulty::writes(sink.clone(), [Fault::Delay(Duration::from_secs(1))]);
    let mut step = rig(&log, slow).await.step().await.unwrap();
    assert!(step.begin(batch(log.events(), Lane::High, None)).await.unwrap());
    assert_eq!(sink.view("1"), None);
    step.save(None, Vec::new()).await.unwrap();
    assert_eq!(sink.view("1").unwrap()["label"], "red");
}

#[tokio::test(start_paused = true)]
async fn no_checkpoint_passes_a_write_that_fails_behind_the_fold() {
    // The first write is slow, so the other batches gather into a second.
    for failing in 0..2 {
        let (log, sink) = (MemoryLog::default(), MemorySink::default());
        append(&log, "long", [shown()]);
        (0..3).for_each(|_| end_batch(&log));
        let faults = vec![Fault::Delay(Duration::from_millis(10)); failing];
        let faults = faults.into_iter().chain([Fault::Refuse(Error::conflict("fenced"))]);
        let rig = rig(&log, Faulty::writes(sink.clone(), faults)).await;
        assert_eq!(work_off(&log, &rig).await.unwrap_err().class, Class::Conflict);
        work_off(&log, &rig).await.unwrap();
        assert_eq!(sink.total(TOTALS, &["red"]), [1, 3 * BATCH_EVENTS as i64 - 1].map(Money::from));
    }
}

#[tokio::test]
async fn a_view_that_is_refused_behind_the_fold_parks_its_stream_until_it_is_mended() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    append(&log, "long", [shown()]);
    for id in ["bad", "mended"] {
        append(&log, id, [shown(), Touch::Counted(add(1)), Touch::Spoiled { panics: false }]);
    }
    end_batch(&log);
    append(&log, "mended", [Touch::Mended, Touch::Counted(add(10))]);
    end_batch(&log);
    append(&log, "last", [shown(), Touch::Counted(add(5)), Touch::Spoiled { panics: false }]);
    end_batch(&log);

    let rig = rig(&log, Faulty::new(sink.clone(), refuse_spoiled)).await;
    work_off(&log, &rig).await.unwrap();
    let parked = Vec::from_iter(rig.ledger.parked().into_iter().map(|each| (each.stream, each.version)));
    assert_eq!(parked, [("counter-bad".into(), 3), ("counter-last".into(), 3)]);
    let counts = ["bad", "mended", "last", "long"].map(|id| sink.view(id).unwrap()["count"].clone());
    assert_eq!(counts, [1, 11, 5, 3 * BATCH_EVENTS - 12]);
}

#[tokio::test(start_paused = true)]
async fn old_events_are_gathered_until_a_fresh_one_comes_or_the_sink_has_waited_too_long() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    append(&log, "1", [shown()].into_iter().chain(vec![Touch::Counted(add(1)); 5]));
    let (mut step, events) = (rig(&log, sink.clone()).await.step().await.unwrap(), log.events());
    let mut count_after = async |pause: u64, batch: Batch| {
        tokio::time::advance(Duration::from_secs(pause)).await;
        step.begin(batch).await.unwrap();
        sink.view("1").unwrap()["count"].clone()
    };
    assert_eq!(count_after(0, old(&events[0], Lane::High)).await, 0, "the first is written at once");
    assert_eq!(count_after(0, old(&events[1], Lane::High)).await, 0);
    assert_eq!(count_after(1, old(&events[2], Lane::High)).await, 2);
    assert_eq!(count_after(0, old(&events[3], Lane::High)).await, 2);
    assert_eq!(count_after(0, batch(events[4..5].into(), Lane::High, Some(Timestamp::now()))).await, 4);
    assert_eq!(count_after(0, old(&events[5], Lane::Low)).await, 5, "the low lane's writes stay small");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_doubted_among_gathered_batches_is_read_to_its_end() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    append(&log, "1", [shown()].into_iter().chain(vec![Touch::Counted(add(1)); 3]));
    let (mut step, events) = (rig(&log, sink.clone()).await.step().await.unwrap(), log.events());
    step.begin(old(&events[0], Lane::High)).await.unwrap();
    step.begin(Batch { doubtful: vec!["counter-1".into()], ..old(&events[1], Lane::High) }).await.unwrap();
    step.begin(old(&events[2], Lane::High)).await.unwrap();
    step.save(None, Vec::new()).await.unwrap();
    assert_eq!(sink.view("1").unwrap()["count"], 3);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_backlog_is_written_and_saved_though_nothing_follows() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    append(&log, "long", [shown()]);
    (0..2).for_each(|_| end_batch(&log));
    let rig = rig(&log, Faulty::writes(sink.clone(), [Fault::Delay(Duration::from_millis(50))])).await;
    let mut source = log.source(rig.ledger.offsets(MemoryLog::PARTITIONS)).in_batches_of(BATCH_EVENTS);
    let mut step = rig.step().await.unwrap();
    let followed = tokio::time::timeout(Duration::from_millis(500), follow(&mut step, &mut source, pending()));
    followed.await.unwrap_err();
    assert_eq!(sink.view("long").unwrap()["count"], 2 * BATCH_EVENTS - 1);
    assert_eq!(rig.ledger.offsets(MemoryLog::PARTITIONS).into_values().max(), Some(2 * BATCH_EVENTS as i64));
}

#[tokio::test(start_paused = true)]
async fn what_is_gathered_behind_a_slow_write_is_bounded_by_the_sinks_batch() {
    let (log, sink) = (MemoryLog::default(), MemorySink::default());
    append(&log, "long", [shown()]);
    (0..20).for_each(|_| end_batch(&log));
    let slow = Faulty::writes(sink.clone(), vec![Fault::Delay(Duration::from_secs(5)); 20]);
    let (mut step, events) = (rig(&log, slow).await.step().await.unwrap(), log.events());
    let mut folded = 0;
    for events in events.chunks(BATCH_EVENTS) {
        // One write is under way, and one is gathered.
        let bound_events = 2 * (sink.batch_bytes() / events[1].size_bytes() + BATCH_EVENTS);
        step.begin(batch(events.into(), Lane::High, None)).await.unwrap();
        folded += events.len();
        let written = sink.view("long").map_or(0, |view| view["count"].as_u64().unwrap() as usize);
        assert!(folded - written <= bound_events, "{folded} folded, and {written} written");
    }
}
