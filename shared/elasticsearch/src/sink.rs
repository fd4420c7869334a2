use std::sync::Arc;

use elasticsearch::SearchParts;
use elasticsearch::indices::IndicesRefreshParts;
use foldline_engine::{
    Change, Claims, Class, Entry, Error, Generation, Generations, Mark, Page, Result, Sink, async_trait,
};
use foldline_projection::Uuid;
use serde_json::{Value, json};

use crate::documents::{Document, Fetch, RESERVED};
use crate::error::blame_the_setup;
use crate::marks::Marks;
use crate::search::{Refresher, Reply};
use crate::{Client, Index};

/// More than an index can have shards, so that a full page holds more than one sequence number.
const PAGE_IDS: usize = 2000;

/// Keeps each stream's view as one document, whose `_id` is the stream's id and whose `_source` is exactly the view.
///
/// It also answers an API's reads of the serving generation: [`get`](Self::get), [`versions`](Self::versions) and
/// [`search`](Self::search). While no generation serves, these fail with a conflict rather than find nothing. Clones
/// share their connections and refreshes.
#[derive(Clone)]
pub struct SearchSink {
    pub(crate) client: Client,
    pub(crate) index: Arc<Index>,
    pub(crate) marks: Arc<Marks>,
    pub(crate) refresher: Arc<Refresher>,
}

impl SearchSink {
    /// Does no I/O. With a namespace, every name on the server starts with `<namespace>-`.
    pub fn new(client: Client, namespace: Option<&str>, index: Index) -> Self {
        let (index, marks) = (index.in_namespace(namespace).into(), Marks::new(client.clone()).into());
        Self { client, index, marks, refresher: Arc::default() }
    }

    /// One stream's version and view from the same snapshot, up to the last write.
    pub async fn get(&self, id: &str) -> Result<Entry> {
        self.client.document(&self.index.unfiltered_alias(), id).await.map(Document::into_entry)
    }

    /// Each stream's version up to the last write, or 0, as a [`Waiter`](foldline_engine::Waiter) needs them.
    pub async fn versions(&self, ids: &[String]) -> Result<Vec<u64>> {
        let documents = self.client.documents(&self.index.unfiltered_alias(), ids, Fetch::VersionOnly).await?;
        Ok(documents.iter().map(Document::stream_version).collect())
    }

    pub(crate) async fn refresh(&self, name: &str) -> Result<()> {
        let sent = self.client.api.indices().refresh(IndicesRefreshParts::Index(&[name])).send().await;
        let shards = &self.client.reply::<Value>(sent).await.map_err(blame_the_setup)?["_shards"];
        if shards["failed"] != 0 || shards["successful"] == 0 {
            return Err(self.client.trouble(&format!("could not refresh every shard of {name}")));
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for SearchSink {
    async fn check_names(&self, _projection: &str) -> Result<()> {
        self.check_aliases().await
    }

    fn claims(&self) -> Option<&dyn Claims> {
        Some(self)
    }

    async fn create(&self, generation: &Generation) -> Result<()> {
        self.create_generation(generation).await
    }

    async fn write(&self, generation: &Generation, changes: &[Change], mark: &Mark) -> Result<()> {
        self.store(generation, changes, mark).await
    }

    /// One thread indexes a request, and it is idle between two. Documents are smaller than their events, so these fit one.
    fn batch_bytes(&self) -> usize {
        4 << 20
    }

    async fn marks(&self, generation: &Generation) -> Result<Option<Vec<Mark>>> {
        match self.marks.all(&self.index.write_alias(generation)).await {
            Err(error) if error.class == Class::Conflict => Ok(None),
            marks => marks.map(Some),
        }
    }

    async fn forget_marks(&self, generation: &Generation, writers: &[Uuid]) -> Result<()> {
        if writers.is_empty() {
            return Ok(());
        }
        self.marks.forget(&self.index.write_alias(generation), writers).await
    }

    async fn read(&self, generation: &Generation, ids: &[String]) -> Result<Vec<Entry>> {
        let documents = self.client.documents(&self.index.write_alias(generation), ids, Fetch::Source).await?;
        Ok(documents.into_iter().map(Document::into_entry).collect())
    }

    /// Pages by sequence number, which leaves no state on the server. A document that is written meanwhile only moves
    /// towards the end, so none is missed.
    async fn ids(&self, generation: &Generation, cursor: Option<String>) -> Result<Page> {
        let alias = self.index.write_alias(generation);
        let first: u64 = match cursor {
            Some(cursor) => cursor.parse().map_err(|_| Error::fatal(format!("{cursor:?} is not a cursor")))?,
            None => self.refresh(&alias).await.map(|()| 0)?,
        };
        let body = json!({
            "query": { "range": { "_seq_no": { "gte": first } } },
            "sort": ["_seq_no"], "size": PAGE_IDS, "_source": false, "track_total_hits": false,
        });
        let aliases = [alias.as_str()];
        let request = self.client.api.search(SearchParts::Index(&aliases)).allow_partial_search_results(false);
        // Any fixed preference keeps the pages on one copy of each shard.
        let sent = request.preference("foldline").body(body).send().await;
        let mut hits = self.client.reply::<Reply>(sent).await.map_err(blame_the_setup)?.hits.hits;
        // Shards count separately, so the last number may have more documents. All of them go on the next page.
        let next = hits.get(PAGE_IDS - 1).map(|last| last.sort.clone());
        hits.retain(|hit| Some(&hit.sort) != next.as_ref() && !hit.id.contains(RESERVED));
        let next = next.and_then(|sort| sort.first().map(Value::to_string));
        Ok(Page { ids: hits.into_iter().map(|hit| hit.id).collect(), next })
    }

    async fn flush(&self, generation: &Generation) -> Result<()> {
        self.refresh(&self.index.write_alias(generation)).await
    }

    fn generations(&self) -> Option<&dyn Generations> {
        Some(self)
    }
}
