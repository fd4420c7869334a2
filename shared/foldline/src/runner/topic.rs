//! Follows one lane of a generation from Kafka.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldline_avro::same_schema;
use foldline_engine::{Monitor, Result, async_trait};
use foldline_kafka::{Seat, Subscription, TopicSource};
use foldline_projection::Lane;
use foldline_service::Shutdown;

use super::follower::BATCH_BYTES;
use super::{Job, Precedence};
use crate::Servers;

impl Job {
    pub(super) async fn consume(&self, generation: u64, lane: Lane, stop: &Shutdown) -> Result<()> {
        let kafka = self.servers.needed_kafka()?;
        self.servers.claim_topics(&[self.category.into()], &[lane]).await?;
        let installation = self.control.installation().await?;
        let mut worker = self.worker(generation).await?;
        // A reaction does I/O for each event, and must come back within the poll interval.
        let batch_bytes = Precedence::batch_bytes(lane, self.sink().map_or(32 << 10, |_| BATCH_BYTES));
        let subscription = Subscription {
            installation,
            name: self.name.clone(),
            generation,
            category: self.category.into(),
            lane,
            batch_bytes,
        };
        let seat = StoredSeat { servers: self.servers.clone(), subscription: subscription.clone() };
        let mut source = TopicSource::join(kafka, subscription, Arc::new(seat))?;
        let ended = tokio::select! {
            ended = self.follow(&mut *worker, lane, &mut source, stop) => ended,
            lost = self.servers.keep_topic(self.category, lane, Monitor::new(&self.name)) => Err(lost),
        };
        source.leave().await;
        ended
    }
}

struct StoredSeat {
    servers: Servers,
    subscription: Subscription,
}

#[async_trait]
impl Seat for StoredSeat {
    async fn offsets(&self) -> Result<BTreeMap<i32, i64>> {
        self.servers.store.control().offsets(self.subscription.generation, self.subscription.lane).await
    }

    async fn topic_lost_records(&self) -> Result<()> {
        self.servers.store.reset_topic(&self.subscription.category, self.subscription.lane).await
    }

    /// Two schemas can fit the same bytes, so one is used only if the registry and the relay agree on it.
    async fn schema(&self, id: u32) -> Result<Option<String>> {
        let Ok(stored_id) = i32::try_from(id) else { return Ok(None) };
        let published = self.servers.store.schemas_published_as(stored_id).await?;
        let registered = match &self.servers.registry {
            Some(_) if published.is_empty() => None,
            Some(registry) => registry.schema(id).await?,
            None => self.servers.store.schema(stored_id).await?,
        };
        Ok(registered.filter(|registered| published.iter().all(|published| same_schema(published, registered))))
    }
}
