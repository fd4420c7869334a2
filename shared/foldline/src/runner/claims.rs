//! Keeps a job off the names of other owners, and shows them that this one is alive.

use std::time::Duration;

use foldline_engine::{Error, Result, Sink};
use tokio::time::sleep;

use super::Job;

pub(crate) const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);

impl Job {
    /// Fails as fatal if a name that its read model needs is someone else's. It writes nothing.
    pub async fn check(&self) -> Result<()> {
        let Some(sink) = self.sink() else { return Ok(()) };
        sink.check_names(&self.name).await?;
        match sink.claims() {
            Some(names) => self.control.check_claim(names, Some(&self.name)).await,
            None => Ok(()),
        }
    }

    /// Makes the read model's names this projection's, or renews that. It comes before every task.
    pub(super) async fn claim(&self) -> Result<()> {
        let Some(names) = self.sink().and_then(Sink::claims) else { return Ok(()) };
        // An owner whose own projector is down may still show itself in Kafka.
        let first_look = || async {
            let topics = async { self.check_topics().await.or_else(Error::if_fatal) };
            tokio::try_join!(topics, self.control.check_claim(names, Some(&self.name))).map(drop)
        };
        self.topics_checked.get_or_try_init(first_look).await?;
        self.control.claim(names, Some(&self.name)).await
    }

    /// For when it has no other task, which would do so.
    pub(super) async fn keep_claims(&self) -> Result<()> {
        loop {
            #[cfg(feature = "kafka")]
            self.servers.claim_topics(&[self.category.into()], &foldline_projection::Lane::ALL).await?;
            sleep(RENEWAL_INTERVAL).await;
            self.claim().await?;
        }
    }

    async fn check_topics(&self) -> Result<()> {
        #[cfg(feature = "kafka")]
        self.servers.check_topics(&[self.category.into()], &foldline_projection::Lane::ALL).await?;
        Ok(())
    }
}
