//! The claim on an index's names. It is a document in an index of its own, since a generation's may be fenced.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use foldline_engine::{Claim, Claims, Class, Error, Owned, Owner, Result, async_trait};

use crate::SearchSink;
use crate::bulk::Bulk;
use crate::documents::Revision;
use crate::index::write_alias_of;
use crate::marks::{content, hidden, not_poison};

const ID: &str = "claim";

impl SearchSink {
    async fn owner_by_marks(&self) -> Result<Owner> {
        let mut marks = Vec::new();
        for index in self.generation_indices().await?.into_keys() {
            match self.marks.all(&index).await {
                Err(deleted) if deleted.class == Class::Conflict => {}
                found => marks.extend(found?),
            }
        }
        Ok(Owner::by_marks(marks))
    }
}

#[async_trait]
impl Claims for SearchSink {
    async fn owners(&self) -> Result<Vec<Owned>> {
        let alias = write_alias_of(&self.index.claim_index());
        // Unlike a write, a read does not wait for an index that another process is just making.
        let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(20);
        let read = (|| self.client.document(&alias, ID)).retry(pauses).when(|error| error.message.contains("shard"));
        let stored = match read.await {
            Err(missing) if missing.class == Class::Conflict => None,
            stored => Some(stored?),
        };
        let owner = match stored.as_ref().and_then(content) {
            Some(claim) => Owner::Known(claim),
            None => self.owner_by_marks().await?,
        };
        let revision = serde_json::json!(stored.and_then(|stored| stored.revision())).to_string();
        Ok(vec![Owned { name: format!("the index {} in {}", self.index.public_alias(), self.client), owner, revision }])
    }

    async fn claim(&self, found: &[Owned], claim: &Claim) -> Result<bool> {
        let index = self.index.claim_index();
        let revision: Option<Revision> = serde_json::from_str(&found[0].revision).map_err(Error::fatal)?;
        if revision.is_none() {
            self.check_aliases().await?;
            self.create_index(&index, self.index.claim_definition()).await?;
        }
        let mut bulk = Bulk::default();
        bulk.replace(ID, revision, &hidden(ID, claim));
        let stored = self.client.bulk(&write_alias_of(&index), bulk).await.and_then(|mut items| items.remove(0));
        Ok(stored.map_err(not_poison)?.is_some())
    }

    async fn clear(&self) -> Result<()> {
        let indices = self.generation_indices().await?;
        for index in indices.keys() {
            self.check_unaliased(index).await?;
        }
        for index in indices.keys() {
            self.delete_index(index).await?;
        }
        Ok(())
    }
}
