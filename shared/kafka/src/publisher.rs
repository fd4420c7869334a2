//! Publishes a page of events, in order, and returns once the broker has them all.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use foldline_avro::Encoder;
use foldline_engine::metrics::counter;
use foldline_engine::{Class, Error, Monitor, Result, Witness};
use foldline_projection::{CompactString, Event, Lane, Timestamp, Uuid};
use prometheus::IntCounterVec;
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext, PurgeConfig};
use rdkafka::{ClientContext, Message};
use tokio::sync::Notify;

use crate::client::{classify, lock};
use crate::headers::Page;
use crate::{Kafka, headers};

static PUBLISHED: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("foldline_relay_published_total", "Events that the broker has acknowledged", &["lane"]));
static UNTYPED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("foldline_relay_untyped_total", "Events that fit no schema, and were published as JSON", &["category"])
});
static STUBS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("foldline_relay_stubs_total", "Events that the broker refused, and were published without data", &[])
});

/// From this many events on, waiting a moment to fill the requests saves more time than it takes.
const BULK_EVENTS: usize = 1000;
/// For how long after a refusal the requests stay small.
const CAUTION: Duration = Duration::from_secs(60);

const PRODUCER: [(&str, &str); 7] = [
    ("enable.idempotence", "true"),
    // Without it, the records after one that failed would go through, and a stream would be out of order.
    ("enable.gapless.guarantee", "true"),
    ("partitioner", "murmur2_random"),
    // That guarantee leaves out records that time out, so the wait is bounded here, for all of them at once.
    ("message.timeout.ms", "0"),
    ("topic.metadata.propagation.max.ms", "3000"),
    ("batch.size", "500000"),
    ("socket.nagle.disable", "true"),
];

/// Where the broker put a record.
#[derive(Clone, Copy, Debug)]
pub struct Acknowledged {
    /// Kafka's number for it.
    pub partition: i32,
    /// Its place in the partition.
    pub offset: i64,
}

/// Publishes one lane of every category.
pub struct Publisher {
    kafka: Kafka,
    lane: Lane,
    installation: Uuid,
    /// Replace it when the schemas change.
    pub encoder: Encoder,
    topics: HashMap<CompactString, String>,
    /// One that sends at once, and one for bulk. Only one has records under way at a time.
    producers: [Option<Producer>; 2],
    /// The most bytes to send together, and since when.
    caution: Option<(usize, Instant)>,
}

impl Publisher {
    /// It connects when it is first used.
    pub fn new(kafka: &Kafka, lane: Lane, installation: Uuid, encoder: Encoder) -> Self {
        PUBLISHED.with_label_values(&[lane.as_str()]);
        STUBS.with_label_values::<&str>(&[]);
        Self {
            kafka: kafka.clone(),
            lane,
            installation,
            encoder,
            topics: HashMap::new(),
            producers: [None, None],
            caution: None,
        }
    }

    /// Returns where each event went. It waits out any outage, and sends a stub for a record that the broker refuses.
    /// `page` is an event no older than these, and when the first of these was stored.
    pub async fn publish(
        &mut self,
        events: &[Event],
        page: (Witness, Timestamp),
        monitor: &Monitor,
    ) -> Result<Vec<Acknowledged>> {
        let page = Page { witness: page.0, stored_at: page.1, installation: self.installation, records: 0 };
        let mut acknowledged = vec![None; events.len()];
        let (mut first, mut as_stub) = (0, None);
        while let Some(skipped) = acknowledged[first..].iter().position(Option::is_none) {
            first += skipped;
            let stub = as_stub == Some(first);
            let (indexes, bytes) = self.next_request(events, &acknowledged, first, stub);
            let Err(error) = self.send(events, &indexes, page, stub, &mut acknowledged).await else {
                monitor.succeeded();
                continue;
            };
            match error.class {
                Class::Poison if indexes.len() > 1 => self.caution = Some((bytes / 4, Instant::now())),
                Class::Poison if !stub => {
                    let Event { stream, version, .. } = &events[first];
                    tracing::warn!(?stream, version, error = error.message, "publishing a stub for a refused record");
                    STUBS.with_label_values::<&str>(&[]).inc();
                    as_stub = Some(first);
                }
                Class::Poison | Class::Transient => monitor.back_off(&error).await,
                Class::Conflict | Class::Fatal => return Err(error),
            }
        }
        PUBLISHED.with_label_values(&[self.lane.as_str()]).inc_by(events.len() as u64);
        Ok(acknowledged.into_iter().flatten().collect())
    }

    /// The events to send together, and their size. A broker refuses a whole request for one record, so after a refusal
    /// they get fewer, until that record is alone.
    fn next_request(
        &self,
        events: &[Event],
        done: &[Option<Acknowledged>],
        first: usize,
        alone: bool,
    ) -> (Vec<usize>, usize) {
        let limit = self.caution.filter(|(_, since)| since.elapsed() < CAUTION).map_or(usize::MAX, |(bytes, _)| bytes);
        let (mut indexes, mut bytes) = (vec![first], events[first].size_bytes());
        for index in (first + 1..events.len()).filter(|&index| !alone && done[index].is_none()) {
            if bytes + events[index].size_bytes() > limit {
                break;
            }
            bytes += events[index].size_bytes();
            indexes.push(index);
        }
        (indexes, bytes)
    }

    async fn send(
        &mut self,
        events: &[Event],
        indexes: &[usize],
        page: Page,
        stub: bool,
        acknowledged: &mut [Option<Acknowledged>],
    ) -> Result<()> {
        let bulk = indexes.len() >= BULK_EVENTS;
        // It goes back only after a success: a failure leaves a gapless producer unusable.
        let producer = match self.producers[usize::from(bulk)].take() {
            Some(producer) => producer,
            None => Producer::start(&self.kafka, if bulk { "10" } else { "0" })?,
        };
        // Encoding first lets the records of each partition arrive within one linger, and so go as one request.
        let (mut buffer, mut records) = (Vec::new(), Vec::with_capacity(indexes.len()));
        for run in indexes.chunk_by(|&one, &next| events[one].stream == events[next].stream) {
            let mut page = Some(Page { records: run.len() as u32, ..page }.write());
            for &index in run {
                let headers = self.encode(&events[index], page.take().as_deref(), stub, &mut buffer);
                records.push((buffer.clone(), headers));
            }
        }
        let (mut sent, mut refusal) = (0, None);
        for (&index, (value, headers)) in indexes.iter().zip(records) {
            let event = &events[index];
            let topic = self
                .topics
                .entry(event.category().into())
                .or_insert_with(|| self.kafka.topic(event.category(), self.lane));
            // The record's timestamp is now. An event's own time could put it past the topic's retention at once.
            let record = BaseRecord::with_opaque_to(topic, index).key(event.stream.as_str()).payload(&value[..]);
            if let Err((error, _)) = producer.0.send(BaseRecord { headers, ..record }) {
                refusal = Some(error);
                break;
            }
            sent += 1;
        }
        let mut errors = Vec::from_iter(refusal);
        // What is acknowledged counts even if the rest stays silent, or one dead partition would fill the others.
        let deliveries = producer.0.context();
        let silence = Monitor::bounded("Kafka", deliveries.await_count(sent)).await.err();
        for (index, outcome) in deliveries.take() {
            match outcome {
                Ok(place) => acknowledged[index] = Some(place),
                Err(error) => errors.push(error),
            }
        }
        // One failure fails all that follow it, so look for the cause among them.
        let rank = |error: &Error| {
            [Class::Poison, Class::Transient, Class::Conflict].iter().position(|class| *class == error.class)
        };
        let caused = errors.iter().filter(|error| !is_collateral(error)).map(classify).min_by_key(rank);
        let fatal = || producer.0.client().fatal_error().map(|(_, cause)| Error::transient(format!("Kafka: {cause}")));
        match caused
            .or_else(fatal)
            .or(silence)
            .or_else(|| errors.first().map(|error| Error::transient(classify(error))))
        {
            Some(error) => Err(error),
            None => {
                self.producers[usize::from(bulk)] = Some(producer);
                Ok(())
            }
        }
    }

    fn encode(&mut self, event: &Event, page: Option<&[u8]>, stub: bool, value: &mut Vec<u8>) -> Option<OwnedHeaders> {
        let mut absent = None;
        if stub {
            self.encoder.encode_stub(event, value);
        } else {
            let encoded = self.encoder.encode(event, value);
            absent = encoded.absent;
            if !encoded.typed {
                UNTYPED.with_label_values(&[event.category()]).inc();
            }
        }
        let traceparent = event.traceparent().filter(|_| !stub);
        let wanted = [
            (headers::PAGE, page),
            (headers::ABSENT, absent.as_ref().map(String::as_bytes)),
            (headers::TRACEPARENT, traceparent.as_ref().map(String::as_bytes)),
        ];
        wanted.into_iter().filter(|(_, value)| value.is_some()).fold(
            None,
            |headers: Option<OwnedHeaders>, (key, value)| {
                Some(headers.unwrap_or_else(|| OwnedHeaders::new_with_capacity(1)).insert(Header { key, value }))
            },
        )
    }
}

fn is_collateral(error: &KafkaError) -> bool {
    use rdkafka::error::RDKafkaErrorCode::{Fatal, OutOfOrderSequenceNumber, PurgeInflight, PurgeQueue};
    matches!(error.rdkafka_error_code(), Some(Fatal | PurgeQueue | PurgeInflight | OutOfOrderSequenceNumber))
}

/// A producer, and the thread that takes its delivery reports. rdkafka's own would wake, and spin, ten times a second.
struct Producer(Arc<BaseProducer<Deliveries>>);

impl Producer {
    fn start(kafka: &Kafka, linger_ms: &str) -> Result<Self> {
        let settings = [&PRODUCER[..], &[("linger.ms", linger_ms)]].concat();
        let producer: Arc<BaseProducer<_>> = Arc::new(kafka.client(&settings, Deliveries::default())?);
        let polled = producer.clone();
        let poll = move || {
            while Arc::strong_count(&polled) > 1 {
                polled.poll(Duration::from_secs(3));
            }
        };
        std::thread::Builder::new().name("deliveries".into()).spawn(poll).map_err(Error::transient)?;
        Ok(Self(producer))
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.0.purge(PurgeConfig::default().queue().non_blocking());
    }
}

type Outcome = (usize, Result<Acknowledged, KafkaError>);

#[derive(Default)]
struct Deliveries {
    /// The reports so far, and how many the publisher waits for.
    outcomes: Mutex<(Vec<Outcome>, usize)>,
    complete: Notify,
}

impl Deliveries {
    async fn await_count(&self, count: usize) -> Result<()> {
        lock(&self.outcomes).1 = count;
        while lock(&self.outcomes).0.len() < count {
            self.complete.notified().await;
        }
        Ok(())
    }

    fn take(&self) -> Vec<Outcome> {
        std::mem::take(&mut *lock(&self.outcomes)).0
    }
}

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        let outcome = match result {
            Ok(record) => Ok(Acknowledged { partition: record.partition(), offset: record.offset() }),
            Err((error, _)) => Err(error.clone()),
        };
        let (outcomes, awaited) = &mut *lock(&self.outcomes);
        outcomes.push((index, outcome));
        if outcomes.len() == *awaited {
            self.complete.notify_one();
        }
    }
}
