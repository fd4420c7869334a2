//! A world's topics and groups, as any client of Kafka sees them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use harness::{DEADLINE, World, until};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

const PARTITIONS: i32 = 6;

pub type Offsets = BTreeMap<i32, i64>;

/// One lane of the orders.
pub struct Topic {
    pub name: String,
    /// The group that [`Self::has_members`] looks at. At first it is that of `stats`, whose offsets are read too.
    pub group: String,
    config: ClientConfig,
    consumer: BaseConsumer,
}

impl Topic {
    pub fn of(world: &World, lane: &str) -> Result<Self> {
        let prefix = format!("{}.foldline", world.namespace);
        let group = format!("{prefix}.stats.g1.{lane}");
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &world.settings["KAFKA_BROKERS"]).set("allow.auto.create.topics", "false");
        // It never joins the group or commits to it.
        let consumer = config.clone().set("group.id", &group).set("enable.auto.commit", "false").create()?;
        Ok(Self { name: format!("{prefix}.order.{lane}"), group, config, consumer })
    }

    pub fn admin(&self) -> Result<AdminClient<DefaultClientContext>> {
        Ok(self.config.create()?)
    }

    /// Creates it as an administrator would, with settings of its own.
    pub async fn create(&self, settings: &[(&str, &str)]) -> Result<()> {
        let mut topic = NewTopic::new(&self.name, PARTITIONS, TopicReplication::Fixed(1));
        topic.config = settings.to_vec();
        sole(self.admin()?.create_topics([&topic], &AdminOptions::new()).await?)?;
        until("the topic has leaders", async || self.ends()).await;
        Ok(())
    }

    pub async fn delete(&self) -> Result<()> {
        sole(self.admin()?.delete_topics(&[&self.name], &AdminOptions::new()).await?)
    }

    /// Deletes all its records, as retention would.
    pub async fn expire(&self) -> Result<()> {
        let deleted = self.admin()?.delete_records(&self.partitions(Offset::End)?, &AdminOptions::new()).await?;
        Ok(deleted.elements().iter().try_for_each(|partition| partition.error())?)
    }

    pub async fn delete_group(&self) -> Result<()> {
        sole(self.admin()?.delete_groups(&[&self.group], &AdminOptions::new()).await?)
    }

    pub fn ends(&self) -> Result<Offsets> {
        (0..PARTITIONS).map(|each| Ok((each, self.consumer.fetch_watermarks(&self.name, each, DEADLINE)?.1))).collect()
    }

    /// The group's offsets, with 0 where it has none.
    pub fn committed(&self) -> Result<Offsets> {
        let offsets = self.consumer.committed_offsets(self.partitions(Offset::Invalid)?, DEADLINE)?;
        let raw = |offset: Offset| offset.to_raw().unwrap_or(0).max(0);
        offsets
            .elements()
            .iter()
            .map(|each| Ok(each.error().map(|()| (each.partition(), raw(each.offset())))?))
            .collect()
    }

    /// Whether the group has settled with this many members.
    pub fn has_members(&self, count: usize) -> Result<()> {
        let list = self.consumer.fetch_group_list(Some(&self.group), DEADLINE)?;
        let stable = list.groups().iter().filter(|group| group.state() == "Stable");
        let members: usize = stable.map(|group| group.members().len()).sum();
        ensure!(members == count, "{members} members");
        Ok(())
    }

    /// Waits until the group's lag is 0 on every partition.
    pub async fn is_consumed(&self) {
        until("the group has committed every record", async || {
            let (committed, ends) = (self.committed()?, self.ends()?);
            ensure!(committed == ends, "at {committed:?} of {ends:?}");
            Ok(())
        })
        .await;
    }

    /// Every record, in the order of its partition.
    pub fn records(&self) -> Result<Vec<OwnedMessage>> {
        let count: i64 = self.ends()?.values().sum();
        self.consumer.assign(&self.partitions(Offset::Beginning)?)?;
        let next = |_| Ok(self.consumer.poll(DEADLINE).ok_or_else(|| anyhow!("a record is missing"))??.detach());
        (0..count).map(next).collect()
    }

    /// Waits until it holds every stored event of the orders. Projectors would hide a gap, by reading the store.
    pub async fn holds_the_store(&self, world: &World) {
        until("every stored event is published", async || {
            let stored = sqlx::query_as("select stream, version from foldline.events where stream like 'order-%'");
            let stored: Vec<(String, i64)> = stored.fetch_all(&world.db).await?;
            let published: BTreeSet<_> = self.records()?.iter().map(stream_and_version).collect();
            let missing = Vec::from_iter(stored.iter().filter(|event| !published.contains(event)));
            ensure!(missing.is_empty(), "{} are missing, such as {:?}", missing.len(), missing[0]);
            Ok(())
        })
        .await;
    }

    /// Writes records past the relay, each to the partition of its key.
    pub fn produce(&self, records: impl IntoIterator<Item = (Vec<u8>, Option<Vec<u8>>)>) -> Result<()> {
        let producer: BaseProducer = self.config.clone().set("partitioner", "murmur2").create()?;
        for (key, value) in records {
            let record = BaseRecord { payload: value.as_ref(), ..BaseRecord::to(&self.name).key(&key) };
            producer.send(record).map_err(|(error, _)| error)?;
        }
        Ok(producer.flush(DEADLINE)?)
    }

    /// Writes another topic's records to this one, headers and all.
    pub fn produce_copies(&self, records: &[OwnedMessage]) -> Result<()> {
        let producer: BaseProducer = self.config.create()?;
        for record in records {
            let (key, payload, headers) = (record.key(), record.payload(), record.headers().cloned());
            let copy = BaseRecord { key, payload, headers, ..BaseRecord::to(&self.name).partition(record.partition()) };
            producer.send(copy).map_err(|(error, _)| error)?;
        }
        Ok(producer.flush(DEADLINE)?)
    }

    fn partitions(&self, at: Offset) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        (0..PARTITIONS).try_for_each(|partition| list.add_partition_offset(&self.name, partition, at))?;
        Ok(list)
    }
}

fn sole<T, E: std::fmt::Debug>(mut results: Vec<Result<T, E>>) -> Result<()> {
    results.remove(0).map(drop).map_err(|error| anyhow!("{error:?}"))
}

/// The first two fields of a record: after the framing, an Avro string that repeats the key, and an Avro long.
pub fn stream_and_version(record: &OwnedMessage) -> (String, i64) {
    let stream = String::from_utf8_lossy(record.key().expect("a key")).into_owned();
    assert!(stream.len() < 64, "a longer name has a length of two bytes");
    let version = &record.payload().expect("a value")[5 + 1 + stream.len()..];
    let length = 1 + version.iter().take_while(|byte| **byte >= 0x80).count();
    let zigzag = version[..length].iter().rev().fold(0, |high, byte| high << 7 | i64::from(byte & 0x7f));
    (stream, zigzag >> 1)
}
