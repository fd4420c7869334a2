//! Publishes one lane, from its cursor until something goes wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use foldline_engine::{Error, Monitor, Result, traces};
use foldline_kafka::{Acknowledged, Kafka, Publisher, Topics};
use foldline_postgres::StorePage;
use foldline_postgres::outbox::{Cursor, Ends, Published, Standing};
use foldline_projection::{Lane, Timestamp, Uuid};
use foldline_service::Shutdown;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::{NAME, encoder};
use crate::Servers;
use crate::runner::{Precedence, Turn};

/// The least time between saves of the cursor. A crash publishes this much again.
const SAVE_INTERVAL: Duration = Duration::from_millis(100);
const PAGE_BYTES: usize = 2 << 20;
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Relay {
    pub servers: Servers,
    pub kafka: Kafka,
    pub topics: Topics,
    pub id: Uuid,
    pub standing: watch::Sender<Option<Standing>>,
    pub precedence: Precedence,
    pub shutdown: Shutdown,
}

struct Session<'a> {
    relay: &'a Relay,
    lane: Lane,
    monitor: &'a Monitor,
    cursor: Cursor,
    publisher: Publisher,
    newest_schema: Option<i32>,
    /// For each open topic, by category: the offsets that records have reached.
    ends: BTreeMap<String, Ends>,
    /// What is acknowledged beyond the cursor.
    position: u64,
    unsaved: Vec<Published>,
}

impl Relay {
    pub async fn publish_lane(&self, lane: Lane) -> Result<()> {
        let monitor = &Monitor::new(NAME);
        let cursor = self.servers.store.relay_cursor(self.id, lane).await?;
        let (encoder, newest_schema) = monitor.retry("the schema registry", || encoder::load(&self.servers)).await?;
        let publisher = Publisher::new(&self.kafka, lane, self.servers.store.control().installation().await?, encoder);
        let (ends, position) = (cursor.ends().await?, cursor.position());
        let mut session = Session {
            relay: self,
            lane,
            monitor,
            cursor,
            publisher,
            newest_schema,
            ends,
            position,
            unsaved: Vec::new(),
        };
        let (open, lanes) = (Vec::from_iter(session.ends.keys().cloned()), [lane]);
        monitor.retry("Kafka", || self.servers.claim_topics(&open, &lanes)).await?;
        for (category, saved) in &session.ends {
            monitor.retry("Kafka", || self.check_topic(category, lane, saved)).await?;
        }
        tokio::select! {
            ended = session.run() => ended,
            failed = self.look_after_topics(lane) => failed,
        }
    }

    /// Runs beside the publishing, which must not wait for it. It shows an outage of Kafka even while nothing is sent.
    async fn look_after_topics(&self, lane: Lane) -> Result<()> {
        let (monitor, store) = (Monitor::new(NAME), &self.servers.store);
        loop {
            sleep(CHECK_INTERVAL).await;
            let check = || async {
                let cursor = store.relay_cursor(self.id, lane).await?;
                cursor.prune().await?;
                let (open, awaited) = (cursor.ends().await?, cursor.awaited_categories().await?);
                let (_, existing) = self.topics.list().await?;
                self.servers.claim_topics(&Vec::from_iter(open.keys().cloned()), &[lane]).await?;
                for (category, saved) in &open {
                    // A reader that waits at offset 0 of a topic that was made again has no way to notice.
                    if awaited.contains(category) || !existing.contains_key(&self.kafka.topic(category, lane)) {
                        self.check_topic(category, lane, saved).await?;
                    }
                }
                Ok(())
            };
            monitor.retry("Kafka", check).await?;
        }
    }

    /// Makes the topic if it is missing, claims it, and returns where it ends.
    async fn open(&self, category: &str, lane: Lane) -> Result<Ends> {
        let ends = self.topics.open(&self.kafka.topic(category, lane)).await?;
        self.servers.claim_topics(&[category.into()], &[lane]).await.map(|()| ends)
    }

    /// A topic that ends before what was published to it has been deleted or cut short.
    async fn check_topic(&self, category: &str, lane: Lane, saved: &Ends) -> Result<()> {
        let ends = self.topics.ends(&self.kafka.topic(category, lane)).await?.unwrap_or_default();
        match saved.iter().all(|(partition, saved)| ends.get(partition).is_some_and(|end| end >= saved)) {
            true => Ok(()),
            false => Err(self.reset(category, lane).await),
        }
    }

    /// Records that a topic has lost records, and returns the error that starts the lane again.
    async fn reset(&self, category: &str, lane: Lane) -> Error {
        let topic = self.kafka.topic(category, lane);
        let lost =
            Error::conflict(format!("Kafka: {topic} has lost records; its readers will catch up from the store"));
        self.servers.store.reset_topic(category, lane).await.err().unwrap_or(lost)
    }
}

impl Session<'_> {
    async fn run(&mut self) -> Result<()> {
        let relay = self.relay;
        let page_bytes = Precedence::batch_bytes(self.lane, PAGE_BYTES);
        let mut feed = relay.servers.store.feed_in_pages(self.position, None, Some(self.lane), None, page_bytes);
        let mut standing = relay.standing.subscribe();
        standing.mark_changed();
        let (mut saved_at, mut turn) = (Instant::now() - SAVE_INTERVAL, Turn::default());
        loop {
            let next_page = async {
                turn.comes().await;
                feed.next_page().await
            };
            tokio::select! {
                biased;
                () = relay.shutdown.cancelled() => return self.save().await,
                Ok(()) = standing.changed() => {
                    let seen = standing.borrow_and_update().clone();
                    self.keep_up_with(seen).await?;
                    self.monitor.beat();
                }
                () = sleep_until(saved_at + SAVE_INTERVAL), if self.position > self.cursor.position() => {
                    self.save().await?;
                    saved_at = Instant::now();
                }
                page = next_page => {
                    let page = page?.ok_or_else(|| Error::transient("the feed of events has ended"))?;
                    let bytes = page.events.iter().map(|each| each.event.size_bytes()).sum();
                    turn = relay.precedence.after_batch(self.lane, bytes);
                    self.publish(page).await?;
                }
            }
        }
    }

    async fn keep_up_with(&mut self, standing: Option<Standing>) -> Result<()> {
        let Some(standing) = standing else { return Ok(()) };
        if standing.newest_schema > self.newest_schema {
            let loaded = self.monitor.retry("the schema registry", || encoder::load(&self.relay.servers)).await?;
            (self.publisher.encoder, self.newest_schema) = loaded;
        }
        // The standing may be older than a topic that was just opened, so it only says when to look.
        if standing.open.get(&self.lane).map_or(0, Vec::len) < self.ends.len()
            && self.cursor.ends().await?.len() < self.ends.len()
        {
            return Err(Error::conflict("a topic was reset"));
        }
        for category in &standing.categories {
            self.open(category).await?;
        }
        Ok(())
    }

    async fn open(&mut self, category: &str) -> Result<()> {
        if !self.ends.contains_key(category) {
            let ends = self.monitor.retry("Kafka", || self.relay.open(category, self.lane)).await?;
            self.cursor.open_topic(category, &ends).await?;
            self.ends.insert(category.into(), ends);
        }
        Ok(())
    }

    async fn publish(&mut self, page: StorePage) -> Result<()> {
        let (places, events): (Vec<_>, Vec<_>) =
            page.events.into_iter().map(|each| ((each.position, each.stored_at), each.event)).unzip();
        if let Some((witness, &(_, stored_at))) = page.witness.zip(places.first()) {
            let runs = Vec::from_iter(events.chunk_by(|one, next| one.stream == next.stream));
            for run in &runs {
                self.open(run[0].category()).await?;
            }
            let spans = traces::begin(|| "publish".into(), &events);
            let acknowledged = self.publisher.publish(&events, (witness, stored_at), self.monitor).await?;
            spans.end();
            let mut first = 0;
            for run in runs {
                let category = run[0].category();
                for records in acknowledged[first..][..run.len()].chunk_by(|one, next| one.partition == next.partition)
                {
                    if !self.note(category, places[first], records) {
                        return Err(self.relay.reset(category, self.lane).await);
                    }
                    first += records.len();
                }
            }
        }
        self.position = self.position.max(page.position);
        Ok(())
    }

    /// Notes where some records of one partition went, given where the first is in the store. False means that one went
    /// where an earlier record had been, so the topic has lost records.
    fn note(
        &mut self,
        category: &str,
        (first_position, stored_at): (u64, Timestamp),
        records: &[Acknowledged],
    ) -> bool {
        let partition = records[0].partition;
        let Some(end) = self.ends.get_mut(category).map(|ends| ends.entry(partition).or_default()) else { return true };
        for record in records {
            if (0..*end).contains(&record.offset) {
                return false;
            }
            // A broker that drops a repeat may not say where the first copy is. It is at least one further on.
            *end = record.offset.max(*end) + 1;
        }
        let end_offset = *end;
        match self.unsaved.iter_mut().find(|span| span.partition == partition && span.category == category) {
            Some(span) => span.end_offset = end_offset,
            None => self.unsaved.push(Published {
                category: category.into(),
                partition,
                end_offset,
                first_position,
                stored_at,
            }),
        }
        true
    }

    async fn save(&mut self) -> Result<()> {
        self.cursor.save(self.position, &std::mem::take(&mut self.unsaved)).await
    }
}
