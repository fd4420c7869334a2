//! Which topics are this installation's.

use std::time::Duration;

use foldline_engine::{Class, Error, Monitor, Result};
use foldline_kafka::{TopicClaims, Topics};
use foldline_projection::Lane;

use crate::Servers;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);

#[doc(hidden)]
impl Servers {
    /// Fails as fatal if one of these categories' topics is another installation's. It writes nothing.
    pub async fn check_topics(&self, categories: &[String], lanes: &[Lane]) -> Result<()> {
        self.store.control().check_claim(&self.topic_claims(categories, lanes).await?, None).await
    }

    /// Makes those of the topics that exist this installation's, or renews that.
    pub async fn claim_topics(&self, categories: &[String], lanes: &[Lane]) -> Result<()> {
        self.store.control().claim(&self.topic_claims(categories, lanes).await?, None).await
    }

    /// Shows that the topic's owner is alive, until it has another. A consumer does that too, since the consumers of a
    /// second owner would join its group and take some of its partitions.
    pub(crate) async fn keep_topic(&self, category: &str, lane: Lane, monitor: Monitor) -> Error {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;
            match monitor.patiently(self.claim_topics(&[category.into()], &[lane])).await {
                Ok(()) => monitor.succeeded(),
                Err(error) if error.class == Class::Fatal => return error,
                Err(error) => monitor.report(&error),
            }
        }
    }

    async fn topic_claims(&self, categories: &[String], lanes: &[Lane]) -> Result<TopicClaims> {
        let (kafka, opened) = (self.needed_kafka()?, self.store.control().opened_topics().await?);
        let names = categories.iter().flat_map(|category| lanes.iter().map(|&lane| kafka.topic(category, lane)));
        let opened = opened.iter().map(|(category, lane)| kafka.topic(category, *lane)).collect();
        Ok(TopicClaims { topics: Topics::new(kafka)?, names: names.collect(), opened })
    }
}
