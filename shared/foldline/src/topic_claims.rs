//! Which topics are this installation's.

use foldline_engine::{Class, Error, Monitor, Result};
use foldline_kafka::{TopicClaims, Topics};
use foldline_projection::Lane;

use crate::Servers;
use crate::runner::RENEWAL_INTERVAL;

#[doc(hidden)]
impl Servers {
    /// Fails as fatal if one of these categories' topics is another installation's. It writes nothing, and without
    /// Kafka does nothing.
    pub async fn check_topics(&self, categories: &[String], lanes: &[Lane]) -> Result<()> {
        let Some(names) = self.topic_claims(categories, lanes).await? else { return Ok(()) };
        self.unless_outdated(&names, self.store.control().check_claim(&names, None).await).await
    }

    /// Makes those of the topics that exist this installation's, or renews that.
    pub async fn claim_topics(&self, categories: &[String], lanes: &[Lane]) -> Result<()> {
        let Some(names) = self.topic_claims(categories, lanes).await? else { return Ok(()) };
        self.unless_outdated(&names, self.store.control().claim(&names, None).await).await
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

    /// This store's own relay may have opened a topic, and published to it, since `names` were made.
    async fn unless_outdated(&self, names: &TopicClaims, verdict: Result<()>) -> Result<()> {
        match verdict {
            Err(_) if self.store.control().opened_topics().await?.len() > names.opened.len() => {
                Err(Error::transient("Kafka: a topic was opened while its owner was looked up"))
            }
            verdict => verdict,
        }
    }

    async fn topic_claims(&self, categories: &[String], lanes: &[Lane]) -> Result<Option<TopicClaims>> {
        let Some(kafka) = &self.kafka else { return Ok(None) };
        let opened = self.store.control().opened_topics().await?;
        let opened = opened.iter().map(|(category, lane)| kafka.topic(category, *lane)).collect();
        let names = categories.iter().flat_map(|category| lanes.iter().map(|&lane| kafka.topic(category, lane)));
        Ok(Some(TopicClaims { topics: Topics::new(kafka)?, names: names.collect(), opened }))
    }
}
