use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldline_engine::{Batch, Handled, Monitor, Outcome, Reaction, Reactor, Result, Worker, async_trait, follow};
use foldline_projection::{CompactString, Event};
use foldline_testkit::counter::CounterEvent;
use foldline_testkit::{Call, Fault, Faulty, MemoryLedger, MemoryLog};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::time::{sleep, timeout};

use crate::add;

/// Notes the versions that it has acted on. It fails every fifth call, and refuses a negative amount for good.
#[derive(Default)]
struct Mailer {
    calls: Mutex<u64>,
    sent: Mutex<BTreeMap<CompactString, Vec<u64>>>,
}

impl Reaction for Mailer {
    type Event = CounterEvent;

    async fn handle(&self, event: CounterEvent, stored: &Event) -> Result<(), Outcome> {
        sleep(Duration::from_millis(3)).await;
        let mut calls = self.calls.lock().unwrap();
        *calls += 1;
        match event {
            _ if calls.is_multiple_of(5) => return Err(Outcome::Retry("busy".into())),
            CounterEvent::Added { amount: ..0 } => return Err(Outcome::Park("negative".into())),
            _ => self.sent.lock().unwrap().entry(stored.stream.clone()).or_default().push(stored.version),
        }
        Ok(())
    }
}

struct Bookmarks {
    log: MemoryLog,
    done: Mutex<BTreeMap<CompactString, u64>>,
}

#[async_trait]
impl Handled for Bookmarks {
    async fn owed(&self, streams: &[CompactString]) -> Result<Vec<Event>> {
        let done = self.done.lock().unwrap();
        let is_owed = |event: &Event| {
            let done = done.get(&event.stream).copied().unwrap_or(0);
            streams.contains(&event.stream) && (done + 1..=done + 3).contains(&event.version)
        };
        Ok(self.log.events().into_iter().filter(is_owed).collect())
    }

    async fn record(&self, stream: &str, version: u64) -> Result<()> {
        sleep(Duration::from_millis(2)).await;
        let mut done = self.done.lock().unwrap();
        let saved = done.entry(stream.into()).or_default();
        *saved = version.max(*saved);
        Ok(())
    }
}

struct Office {
    mailer: Arc<Mailer>,
    bookmarks: Arc<Bookmarks>,
    ledger: MemoryLedger,
}

impl Office {
    fn new(log: &MemoryLog) -> Self {
        let bookmarks = Arc::new(Bookmarks { log: log.clone(), done: Mutex::default() });
        Self { mailer: Arc::default(), bookmarks, ledger: MemoryLedger::new(log) }
    }

    async fn reactor(&self) -> Reactor<Mailer> {
        let slow = |_: Call<'_>| Some(Fault::Delay(Duration::from_millis(1)));
        let (ledger, monitor) = (Arc::new(Faulty::new(self.ledger.clone(), slow)), Monitor::new("mailer"));
        Reactor::start(self.mailer.clone(), "mailer".into(), ledger, self.bookmarks.clone(), monitor).await.unwrap()
    }

    async fn catch_up(&self) {
        let mut reactor = self.reactor().await;
        let source = self.bookmarks.log.source(self.ledger.offsets(MemoryLog::PARTITIONS));
        follow(&mut reactor, &mut source.in_batches_of(7).until_caught_up(), std::future::pending()).await.unwrap();
    }

    async fn retry(&self, stream: &str) {
        self.reactor().await.apply(Batch { doubtful: vec![stream.into()], ..Batch::default() }).await.unwrap();
    }

    fn sent(&self, stream: &str) -> Vec<u64> {
        self.mailer.sent.lock().unwrap().get(stream).cloned().unwrap_or_default()
    }
}

#[tokio::test(start_paused = true)]
async fn a_reaction_gets_each_event_at_least_once_and_in_order_through_crashes() {
    let mut repeats = 0;
    for seed in 0..20 {
        let (log, mut random) = (MemoryLog::default(), Xoshiro256PlusPlus::seed_from_u64(seed));
        let mut versions = BTreeMap::new();
        for _ in 0..60 {
            let stream = format!("counter-{}", random.random_range(0..10));
            versions.insert(stream.clone(), log.append(&stream, [add(1)]));
        }
        log.append("other-1", [add(1)]);
        let office = Office::new(&log);
        while timeout(Duration::from_millis(random.random_range(1..150)), office.catch_up()).await.is_err() {}
        for (stream, version) in versions {
            let mut sent = office.sent(&stream);
            repeats += sent.len() as u64 - version;
            sent.dedup();
            assert_eq!(sent, Vec::from_iter(1..=version), "seed {seed}, {stream}");
        }
        assert_eq!((office.sent("other-1"), office.ledger.parked()), (vec![], vec![]));
    }
    assert!(repeats > 0, "no crash fell between an action and its record");
}

#[tokio::test(start_paused = true)]
async fn a_refused_event_holds_up_its_stream_alone_until_it_is_skipped_whenever_a_crash_falls() {
    for (crash_ms, later_events) in (0..30).flat_map(|crash_ms| [(crash_ms, 0), (crash_ms, 1)]) {
        let log = MemoryLog::default();
        log.append("counter-bad", [add(1), add(-1), add(1)].iter().take(2 + later_events));
        log.append("counter-good", [add(1), add(1)]);
        let office = Office::new(&log);
        office.catch_up().await;
        assert_eq!((office.sent("counter-bad"), office.sent("counter-good")), (vec![1], vec![1, 2]));
        assert_eq!(office.ledger.parked()[0].version, 2);

        office.ledger.skip("counter-bad", 2);
        drop(timeout(Duration::from_millis(crash_ms), office.retry("counter-bad")).await);
        office.retry("counter-bad").await;
        let mut sent = office.sent("counter-bad");
        sent.dedup();
        assert_eq!((&sent[..], office.ledger.parked()), (&[1, 3][..=later_events], vec![]), "at {crash_ms} ms");
    }
}
