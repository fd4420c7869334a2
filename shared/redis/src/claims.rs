//! The claim on a model's keys.

use foldline_engine::{Claim, Claims, Owned, Owner, Result, async_trait};
use redis::Cmd;

use crate::CacheSink;
use crate::scripts::{CLAIM, CLEAR};
use crate::sink::PAGE_SIZE;

#[async_trait]
impl Claims for CacheSink {
    async fn owners(&self) -> Result<Vec<Owned>> {
        let stored: Option<String> = self.client.query(Cmd::hget(&self.keys.owner, "claim")).await?;
        let revision = stored.unwrap_or_default();
        let owner = match serde_json::from_str(&revision) {
            Ok(claim) => Owner::Known(claim),
            Err(_) => Owner::by_marks(self.all_marks().await?.into_iter().flatten().map(|(_, mark)| mark).collect()),
        };
        Ok(vec![Owned {
            name: format!("the key pattern {} in {}", self.keys.hash.glob(), self.client),
            owner,
            revision,
        }])
    }

    async fn claim(&self, found: &[Owned], claim: &Claim) -> Result<bool> {
        self.client.query(self.keys.call(&CLAIM).arg(&found[0].revision).arg(claim.to_json()).take()).await
    }

    async fn clear(&self) -> Result<()> {
        let mut cursor = 0;
        loop {
            let call = self.keys.call(&CLEAR).arg(self.keys.hash.ends()).arg(cursor).arg(PAGE_SIZE).take();
            cursor = self.client.query::<u64>(call).await?;
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}
