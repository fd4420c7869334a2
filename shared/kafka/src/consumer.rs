//! The only code that talks to a consumer. It runs on a thread, since commits, rebalances and leaving all block.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldline_avro::{DecodeError, Decoder};
use foldline_engine::{Batch, Error, Monitor, Progress, Result, metrics};
use foldline_projection::{Event, limits};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Headers};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use tokio::runtime::Handle;

use crate::client::{Complaint, lock};
use crate::headers::Page;
use crate::source::Inbox;
use crate::{Kafka, Seat, Subscription, headers};

const IDLE_POLL: Duration = Duration::from_millis(500);
/// Under a backlog, records are handed over this many bytes at a time.
const HANDFUL_BYTES: usize = 256 * 1024;
/// An id that gave no schema is not looked up again for this long, and for ten times as long as the look-up took.
const UNKNOWN_SCHEMA_MEMORY: Duration = Duration::from_secs(5);

const CONSUMER: [(&str, &str); 13] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    // An offset that is out of range means lost records, which must not be passed in silence.
    ("auto.offset.reset", "error"),
    // Cached states outlive a rebalance, so there is nothing for a sticky assignment to save.
    ("partition.assignment.strategy", "range"),
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "2000"),
    ("max.poll.interval.ms", "20000"),
    // An idle fetch is answered this late, and a partition that is assigned meanwhile waits for it.
    ("fetch.wait.max.ms", "2000"),
    ("fetch.queue.backoff.ms", "5"),
    // librdkafka keeps some 400 bytes for each record that it has fetched, on top of the record.
    ("fetch.max.bytes", "1048576"),
    ("queued.min.messages", "5000"),
    ("queued.max.messages.kbytes", "2048"),
    ("socket.nagle.disable", "true"),
];

/// Makes the consumer, and returns what its thread is to run.
pub(crate) fn prepare(
    kafka: &Kafka,
    subscription: Subscription,
    seat: Arc<dyn Seat>,
    inbox: Arc<Inbox>,
) -> Result<impl FnOnce() + Send + use<>> {
    let Subscription { name, generation, category, lane, .. } = &subscription;
    let (topic, group) = (kafka.topic(category, *lane), format!("{}.{name}.g{generation}.{lane}", kafka.prefix));
    let member = Member {
        topic: topic.clone(),
        subscription,
        seat,
        inbox,
        runtime: Handle::current(),
        complaint: Complaint::default(),
        owned: Mutex::default(),
    };
    let consumer: BaseConsumer<Member> = kafka.client(&[&CONSUMER[..], &[("group.id", &group)]].concat(), member)?;
    consumer.subscribe(&[&topic]).map_err(|error| Error::transient(format!("Kafka: {error}")))?;
    Ok(move || {
        let member = consumer.context().clone();
        let monitor = Monitor::new(&member.subscription.name);
        let reader = Reader {
            member: &member,
            monitor,
            decoder: Decoder::default(),
            unknown: HashMap::new(),
            next: BTreeMap::new(),
            own_runs: BTreeMap::new(),
        };
        let ended = catch_unwind(AssertUnwindSafe(|| reader.run(&consumer)));
        if let Err(error) = ended.unwrap_or_else(|_| Err(Error::fatal("the Kafka consumer panicked"))) {
            member.inbox.fail(error);
        }
    })
}

struct Member {
    subscription: Subscription,
    topic: String,
    seat: Arc<dyn Seat>,
    inbox: Arc<Inbox>,
    runtime: Handle,
    complaint: Complaint,
    /// The assigned partitions, and the offset last committed for each.
    owned: Mutex<BTreeMap<i32, i64>>,
}

impl ClientContext for Member {
    fn error(&self, error: KafkaError, reason: &str) {
        self.complaint.error(error, reason);
    }
}

impl ConsumerContext for Member {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let cooperative = matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative);
        let numbers = partitions.elements().iter().map(|element| element.partition()).collect::<Vec<_>>();
        let done = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let checkpoint = self.take_seats(&numbers).inspect_err(|error| self.inbox.fail(error.clone()));
            self.list(&checkpoint.unwrap_or_default()).and_then(|list| {
                if cooperative { consumer.incremental_assign(&list) } else { consumer.assign(&list) }?;
                // So that the group shows the checkpoint even for a partition that gets no record.
                let _ = consumer.commit(&list, CommitMode::Async);
                Ok(())
            })
        } else {
            lock(&self.owned).retain(|number, _| !numbers.contains(number));
            if cooperative { consumer.incremental_unassign(partitions) } else { consumer.unassign() }
        };
        if let Err(error) = done {
            self.inbox.fail(self.complaint.explain(&error));
        }
    }
}

impl Member {
    /// The bookkeeping's checkpoint is saved before the group's, so it is the one to go on from.
    fn take_seats(&self, partitions: &[i32]) -> Result<BTreeMap<i32, i64>> {
        let saved = self.ask(self.seat.offsets())?;
        let seats: BTreeMap<_, _> =
            partitions.iter().map(|number| (*number, saved.get(number).copied().unwrap_or(0))).collect();
        let Subscription { name, lane, .. } = &self.subscription;
        tracing::info!(projection = name, %lane, ?partitions, "assigned");
        metrics::REBALANCES.with_label_values(&[name]).inc();
        lock(&self.owned).extend(&seats);
        Ok(seats)
    }

    /// A failure costs nothing, since the next commit or assignment makes up for it.
    fn commit(&self, consumer: &BaseConsumer<Self>) {
        let Some(mut offsets) = self.inbox.take_commit() else { return };
        let mut owned = lock(&self.owned);
        offsets.retain(|partition, offset| owned.get(partition).is_some_and(|committed| *offset >= *committed));
        owned.extend(&offsets);
        let _ = self.list(&offsets).and_then(|list| consumer.commit(&list, CommitMode::Async));
    }

    fn list(&self, offsets: &BTreeMap<i32, i64>) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        offsets.iter().try_for_each(|(partition, offset)| {
            list.add_partition_offset(&self.topic, *partition, Offset::Offset(*offset))
        })?;
        Ok(list)
    }

    fn ask<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        if self.inbox.is_closed() {
            return Err(Error::conflict("the consumer is closing"));
        }
        self.runtime.block_on(Monitor::bounded("Postgres", call))
    }
}

struct Reader<'a> {
    member: &'a Member,
    monitor: Monitor,
    decoder: Decoder,
    /// Ids that named no schema, and until when that is remembered.
    unknown: HashMap<u32, Instant>,
    next: BTreeMap<i32, i64>,
    /// By partition: the key of the latest run that this store published, and how many of its records are to come.
    own_runs: BTreeMap<i32, (Vec<u8>, u32)>,
}

impl Reader<'_> {
    fn run(mut self, consumer: &BaseConsumer<Member>) -> Result<()> {
        let (member, mut batch) = (self.member, Batch::default());
        while !member.inbox.is_closed() {
            member.commit(consumer);
            let mut bytes = 0;
            while bytes < HANDFUL_BYTES.min(member.subscription.batch_bytes) {
                match consumer.poll(if bytes == 0 { IDLE_POLL } else { Duration::ZERO }) {
                    Some(Ok(record)) => bytes += self.take(&record, &mut batch),
                    Some(Err(error)) => self.suffer(&error)?,
                    None => break,
                }
                if bytes == 0 {
                    break;
                }
            }
            if bytes > 0 {
                batch.progress = Some(Progress::Offsets(member.subscription.lane, self.next.clone()));
                self.monitor.succeeded();
                member.inbox.deliver(&mut batch, bytes, &self.monitor);
            } else if self.monitor.trouble().is_some() && self.topic_answers(consumer) {
                self.monitor.succeeded();
            }
            self.monitor.beat();
        }
        member.commit(consumer);
        Ok(())
    }

    fn suffer(&self, error: &KafkaError) -> Result<()> {
        match error.rdkafka_error_code() {
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange) => {
                self.member.ask(self.member.seat.topic_lost_records())?;
                Err(Error::conflict(format!(
                    "Kafka: {} has lost records; catching up from the store",
                    self.member.topic
                )))
            }
            _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                Err(Error::conflict(format!("Kafka: {error}")))
            }
            // librdkafka says this only once to each consumer, and the topic's metadata would look like a recovery.
            Some(Code::GroupAuthorizationFailed | Code::TopicAuthorizationFailed) => {
                Err(self.member.complaint.explain(error))
            }
            Some(Code::AllBrokersDown) if self.monitor.trouble().is_some() => Ok(()),
            // librdkafka mends the rest by itself.
            _ => {
                self.monitor.report(&self.member.complaint.explain(error));
                Ok(())
            }
        }
    }

    fn topic_answers(&self, consumer: &BaseConsumer<Member>) -> bool {
        let metadata = consumer.fetch_metadata(Some(&self.member.topic), IDLE_POLL);
        metadata.is_ok_and(|metadata| metadata.topics().iter().all(|topic| topic.error().is_none()))
    }

    /// Adds a record to the batch, and returns the bytes that it takes there.
    fn take(&mut self, record: &BorrowedMessage<'_>, batch: &mut Batch) -> usize {
        self.next.insert(record.partition(), record.offset() + 1);
        let key = record.key().unwrap_or_default();
        let (run_key, left_in_run) = self.own_runs.entry(record.partition()).or_default();
        let mut absent = None;
        // rdkafka panics on a header whose name is not UTF-8. Foldline writes none, so it can be passed over.
        let nth = |all, index| catch_unwind(AssertUnwindSafe(|| BorrowedHeaders::try_get(all, index))).ok().flatten();
        for header in
            record.headers().into_iter().flat_map(|all| (0..all.count()).filter_map(move |index| nth(all, index)))
        {
            match (header.key, header.value) {
                (headers::ABSENT, value) => absent = value,
                (headers::PAGE, Some(value)) => {
                    *left_in_run = 0;
                    let is_own = |page: &Page| page.installation == self.member.subscription.installation;
                    let Some(Page { witness, stored_at, records, .. }) = Page::read(value).filter(is_own) else {
                        continue;
                    };
                    key.clone_into(run_key);
                    *left_in_run = records;
                    if batch.witnesses.last() != Some(&witness) {
                        batch.witnesses.push(witness);
                        batch.stored_at = batch.stored_at.into_iter().chain([stored_at]).min();
                    }
                }
                _ => {}
            }
        }
        // Of any other record only the key is believed, so its stream is read from the store.
        let is_own = *left_in_run > 0 && run_key == key;
        *left_in_run -= u32::from(is_own);
        match self.decode(record.payload().unwrap_or_default(), absent) {
            Ok(event) if event.stream.as_bytes() == key && !is_own => {}
            Ok(event) if event.stream.as_bytes() == key => {
                let bytes = event.size_bytes();
                batch.events.push(event);
                return bytes;
            }
            Err(DecodeError::Stub) => {}
            _ => metrics::UNREADABLE_RECORDS.with_label_values(&[&self.member.subscription.name]).inc(),
        }
        batch
            .doubtful
            .extend(str::from_utf8(key).ok().filter(|stream| limits::check_stream(stream).is_ok()).map(Into::into));
        size_of::<Event>()
    }

    fn decode(&mut self, value: &[u8], absent: Option<&[u8]>) -> Result<Event, DecodeError> {
        let decoded = self.decoder.decode(value, absent);
        let Err(DecodeError::UnknownSchema(id)) = decoded else { return decoded };
        let asked_at = Instant::now();
        if self.unknown.get(&id).is_some_and(|until| *until > asked_at) {
            return decoded;
        }
        let schema = self.member.ask(self.member.seat.schema(id));
        self.monitor.beat();
        self.unknown.retain(|_, until| *until > asked_at);
        self.unknown.insert(id, asked_at + UNKNOWN_SCHEMA_MEMORY + 10 * asked_at.elapsed());
        match schema {
            Ok(Some(schema)) if self.decoder.add(id, &schema).is_ok() => self.decoder.decode(value, absent),
            _ => decoded,
        }
    }
}
