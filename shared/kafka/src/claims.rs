//! The claims on topics.
//!
//! Each is the metadata of an offset in the group `foldline.owner`, which has no members. So no consumer of the topic
//! sees it, it needs no topic of its own, and it goes when the topic does.

use foldline_engine::{Claim, Claims, Owned, Owner, Result, async_trait};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::Topics;
use crate::topics::{TIMEOUT, watermarks};

/// Past every record, so that no monitor of consumer lag sees a group that falls behind.
const OFFSET: i64 = 1 << 62;

/// Some topics, to be claimed together.
pub struct TopicClaims {
    /// Where they are.
    pub topics: Topics,
    /// Their names.
    pub names: Vec<String>,
    /// The topics that this store's relay has opened, whose records are its own if nobody claims them.
    pub opened: Vec<String>,
}

#[async_trait]
impl Claims for TopicClaims {
    async fn owners(&self) -> Result<Vec<Owned>> {
        let (names, opened) = (self.names.clone(), self.opened.clone());
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let read = self.topics.call(move |client| {
            let mut asked = TopicPartitionList::new();
            names.iter().for_each(|name| _ = asked.add_partition(name, 0));
            let mut owners = Vec::new();
            for stored in client.committed_offsets(asked, TIMEOUT)?.elements() {
                let (topic, mut revision) = (stored.topic(), String::new());
                match stored.error().map_err(|error| error.rdkafka_error_code()) {
                    Ok(()) | Err(Some(Code::UnknownTopicOrPartition)) | Err(None) => {}
                    Err(Some(code)) => return Err(KafkaError::OffsetFetch(code)),
                }
                let owner = match serde_json::from_str(stored.metadata()) {
                    Ok(claim) => Owner::Known(claim),
                    Err(_) if opened.iter().any(|name| name == topic) => Owner::Nobody,
                    Err(_) => {
                        let spans = watermarks(client, topic)?.unwrap_or_default();
                        // With no claim to renew, new records are the only sign of a living owner.
                        revision = spans.values().map(|(_, end)| end).sum::<i64>().to_string();
                        let has_records = spans.values().any(|(start, end)| start < end);
                        if has_records { Owner::Unknown(Vec::new()) } else { Owner::Nobody }
                    }
                };
                owners.push(Owned { name: format!("the Kafka topic {topic}"), owner, revision });
            }
            Ok(owners)
        });
        read.await
    }

    /// Kafka has no conditional commit. Of two that claim at once the last wins, and the other learns at its renewal.
    async fn claim(&self, _found: &[Owned], claim: &Claim) -> Result<bool> {
        let (names, claim) = (self.names.clone(), claim.to_json());
        let commit = self.topics.call(move |client| {
            let mut claims = TopicPartitionList::new();
            for name in &names {
                let mut stored = claims.add_partition(name, 0);
                stored.set_offset(Offset::Offset(OFFSET))?;
                stored.set_metadata(&claim);
            }
            match client.commit(&claims, CommitMode::Sync) {
                // The relay claims a missing topic when it has made it.
                Err(KafkaError::ConsumerCommit(Code::UnknownTopicOrPartition)) => Ok(true),
                committed => committed.map(|()| true),
            }
        });
        commit.await
    }

    /// Records name their installation, so the earlier owner's are never applied. Other teams may have yet to read them.
    async fn clear(&self) -> Result<()> {
        Ok(())
    }
}
