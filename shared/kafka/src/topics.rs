use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldline_engine::{Error, Monitor, Result};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use crate::Kafka;
use crate::client::{Complaint, lock};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(3);

impl ConsumerContext for Complaint {}

/// Looks at topics, and creates those that are missing. One that exists is used as it is.
#[derive(Clone)]
pub struct Topics {
    kafka: Kafka,
    /// A member of no group, and assigned nothing. Unlike a producer, it does not keep asking about topics that are gone.
    client: Arc<BaseConsumer<Complaint>>,
}

impl Topics {
    /// It connects when it is first used.
    pub fn new(kafka: &Kafka) -> Result<Self> {
        let mut shared = lock(&kafka.inspector);
        let client = match &*shared {
            Some(client) => client.clone(),
            None => {
                let group = format!("{}.owner", kafka.prefix);
                // The session's timeout is also how long a commit waits for the group's coordinator.
                let own = [("group.id", &*group), ("enable.auto.commit", "false"), ("session.timeout.ms", "6000")];
                shared.insert(Arc::new(kafka.client(&own, Complaint::default())?)).clone()
            }
        };
        Ok(Self { kafka: kafka.clone(), client })
    }

    /// How many brokers there are, and the number of partitions of each topic that this client may see.
    pub async fn list(&self) -> Result<(usize, BTreeMap<String, usize>)> {
        let metadata = self.call(|client| client.fetch_metadata(None, TIMEOUT)).await?;
        let topics = metadata.topics().iter().map(|topic| (topic.name().to_owned(), topic.partitions().len()));
        Ok((metadata.brokers().len(), topics.collect()))
    }

    /// The offset after the last record of each partition. `None` if there is no such topic.
    pub async fn ends(&self, topic: &str) -> Result<Option<BTreeMap<i32, i64>>> {
        let topic = topic.to_owned();
        let found = self.call(move |client| watermarks(client, &topic)).await?;
        Ok(found.map(|partitions| partitions.into_iter().map(|(partition, (_, end))| (partition, end)).collect()))
    }

    /// Like [`Topics::ends`], but first creates the topic if it is missing.
    pub async fn open(&self, topic: &str) -> Result<BTreeMap<i32, i64>> {
        if let Some(ends) = self.ends(topic).await? {
            return Ok(ends);
        }
        self.create(topic).await?;
        // Brokers hear of a new topic, and elect its leaders, a moment after the controller answers.
        for _ in 0..100 {
            if let Ok(Some(ends)) = self.ends(topic).await {
                return Ok(ends);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Err(Error::transient(format!("Kafka: the new topic {topic} is not ready yet")))
    }

    /// Metadata leaves out a broker that is down, so only the controller can say how many replicas are possible.
    async fn create(&self, topic: &str) -> Result<()> {
        let mut replicas = self.kafka.replication_factor.unwrap_or(3);
        loop {
            match self.refusal_to_create(topic, replicas).await? {
                None | Some(Code::TopicAlreadyExists) => break,
                Some(Code::InvalidReplicationFactor) if self.kafka.replication_factor.is_none() && replicas > 1 => {
                    replicas -= 1
                }
                Some(code) => return Err(Error::transient(format!("Kafka: cannot create the topic {topic}: {code}"))),
            }
        }
        tracing::info!(topic, partitions = self.kafka.partitions, replicas, "created a topic");
        Ok(())
    }

    async fn refusal_to_create(&self, topic: &str, replicas: i32) -> Result<Option<Code>> {
        // With three replicas or more, a write survives the loss of one broker and can be made without it.
        let in_sync = if replicas >= 3 { "2" } else { "1" };
        let new = NewTopic::new(topic, self.kafka.partitions, TopicReplication::Fixed(replicas))
            .set("min.insync.replicas", in_sync);
        let complaint = Complaint::default();
        let admin: AdminClient<Complaint> = self.kafka.client(&[], complaint.clone())?;
        let created = admin.create_topics([&new], &AdminOptions::new().request_timeout(Some(3 * TIMEOUT))).await;
        tokio::task::spawn_blocking(move || drop(admin));
        Ok(created.map_err(|error| complaint.explain(&error))?.pop().and_then(Result::err).map(|(_, code)| code))
    }

    pub(crate) async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&BaseConsumer<Complaint>) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        let client = self.client.clone();
        let blocking = move || {
            let result = call(&client);
            // The cause of a failure is in the queue, perhaps behind log lines, at which a poll without patience stops.
            let patience = Duration::from_millis(if result.is_err() { 20 } else { 0 });
            while client.poll(patience).is_some() {}
            result.map_err(|error| Error::transient(client.context().explain(&error)))
        };
        Monitor::bounded("Kafka", async { tokio::task::spawn_blocking(blocking).await.map_err(Error::transient)? })
            .await
    }
}

/// For each partition, the offset of its first record and the one after its last. `None` if there is no such topic.
pub(crate) fn watermarks(
    client: &BaseConsumer<Complaint>,
    topic: &str,
) -> KafkaResult<Option<BTreeMap<i32, (i64, i64)>>> {
    let metadata = client.fetch_metadata(Some(topic), TIMEOUT)?;
    let Some(found) = metadata.topics().first() else { return Ok(None) };
    match found.error().map(Code::from) {
        Some(Code::UnknownTopicOrPartition) => return Ok(None),
        Some(code) => return Err(KafkaError::MetadataFetch(code)),
        None => {}
    }
    let of = |partition| client.fetch_watermarks(topic, partition, TIMEOUT).map(|span| (partition, span));
    found.partitions().iter().map(|partition| of(partition.id())).collect::<KafkaResult<_>>().map(Some)
}
