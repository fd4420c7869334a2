use std::collections::BTreeMap;
use std::sync::Arc;

use foldline_engine::{Change, Claims, Entry, Generation, Mark, Page, Report, Result, Sink, async_trait};
use foldline_projection::Uuid;
use redis::{Cmd, FromRedisValue};

use crate::hashes::Keys;
use crate::pattern::Pattern;
use crate::scripts::{CREATE, MARKS, READ, VERSIONS};
use crate::write::{calls, mark_field, parse_mark};
use crate::{Client, Hashes, view};

/// How many keys, fields or members one command deals with, since it holds up every other client.
pub(crate) const PAGE_SIZE: usize = 500;

/// What was put there by hand need not be UTF-8.
pub(crate) type Bytes = Vec<u8>;
/// A stream's version, the type of its key, and its hash.
type Stored = (u64, String, Vec<(Bytes, Bytes)>);

/// Keeps each stream's view as a hash that holds nothing else, and its id in sets. A rebuild happens in place.
///
/// It also answers an API's reads: [`get`](Self::get) and [`versions`](Self::versions). Clones share the connection.
#[derive(Clone)]
pub struct CacheSink {
    pub(crate) client: Client,
    pub(crate) keys: Arc<Keys>,
}

/// One stream's hash, and the version that it shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cached {
    /// 0 if the stream was never written.
    pub version: u64,
    /// Empty if the stream has no view.
    pub fields: BTreeMap<String, String>,
}

impl CacheSink {
    /// Does no I/O, and fails only for a flawed pattern. With a namespace, every key starts with `<namespace>:`.
    pub fn new(client: Client, namespace: Option<&str>, hashes: Hashes) -> Result<Self> {
        Ok(Self { client, keys: Keys::new(namespace, &hashes)?.into() })
    }

    /// One stream's version and hash from the same snapshot.
    pub async fn get(&self, id: &str) -> Result<Cached> {
        let (version, _, hash) = self.stored(&[id.into()]).await?.pop().unwrap_or_default();
        Ok(Cached { version, fields: hash.iter().map(|(name, value)| (text(name), text(value))).collect() })
    }

    /// Each stream's version, or 0, as a [`Waiter`](foldline_engine::Waiter) needs them.
    pub async fn versions(&self, ids: &[String]) -> Result<Vec<u64>> {
        self.for_each_id(&self.keys.call(&VERSIONS), ids).await
    }

    async fn stored(&self, ids: &[String]) -> Result<Vec<Stored>> {
        self.for_each_id(self.keys.call(&READ).arg(self.keys.hash.ends()), ids).await
    }

    async fn for_each_id<T: FromRedisValue>(&self, call: &Cmd, ids: &[String]) -> Result<Vec<T>> {
        let mut replies = Vec::with_capacity(ids.len());
        for ids in ids.chunks(PAGE_SIZE) {
            replies.extend(self.client.query::<Vec<T>>(call.clone().arg(ids).take()).await?);
        }
        Ok(replies)
    }

    /// The marks of every generation, each with its number. `None` if the model's keys are gone.
    pub(crate) async fn all_marks(&self) -> Result<Option<Vec<(u64, Mark)>>> {
        let stored: Option<Vec<(Bytes, Bytes)>> = self.client.query(self.keys.call(&MARKS)).await?;
        let parse = |(field, value): &(Bytes, Bytes)| parse_mark(&text(field), &text(value));
        Ok(stored.map(|stored| stored.iter().filter_map(parse).collect()))
    }

    /// The cursor of the next page if there is one, and some keys that fit the pattern.
    pub(crate) async fn scan(&self, pattern: &Pattern, cursor: u64) -> Result<(Option<u64>, Vec<Bytes>)> {
        let scan = redis::cmd("SCAN").arg(cursor).arg(("MATCH", pattern.glob(), "COUNT", PAGE_SIZE)).take();
        let (next, keys) = self.client.query(scan).await?;
        Ok(((next != 0).then_some(next), keys))
    }
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[async_trait]
impl Sink for CacheSink {
    fn claims(&self) -> Option<&dyn Claims> {
        Some(self)
    }

    async fn create(&self, _generation: &Generation) -> Result<()> {
        self.client.check_server().await?;
        self.client.query(self.keys.call(&CREATE)).await
    }

    async fn write(&self, generation: &Generation, changes: &[Change], mark: &Mark) -> Result<()> {
        self.client.pipeline(&calls(&self.keys, generation, changes, mark)?).await
    }

    async fn marks(&self, generation: &Generation) -> Result<Option<Vec<Mark>>> {
        let own = |(number, mark)| (number == generation.number).then_some(mark);
        Ok(self.all_marks().await?.map(|marks| marks.into_iter().filter_map(own).collect()))
    }

    async fn is_superseded(&self, generation: &Generation) -> Result<bool> {
        Ok(self.all_marks().await?.iter().flatten().any(|(number, _)| *number > generation.number))
    }

    async fn forget_marks(&self, generation: &Generation, writers: &[Uuid]) -> Result<()> {
        let fields: Vec<_> = writers.iter().map(|&writer| mark_field(generation, writer)).collect();
        if fields.is_empty() { Ok(()) } else { self.client.query(Cmd::hdel(&self.keys.marks, fields)).await }
    }

    async fn read(&self, _generation: &Generation, ids: &[String]) -> Result<Vec<Entry>> {
        let entry = |(version, key_type, hash): Stored| {
            let view = match key_type.as_str() {
                "hash" | "none" => view::to_json(hash.iter().map(|(name, value)| (text(name), text(value)))),
                other => view::to_json([("(type of the key)", other)]),
            };
            Entry { version, view, sums: None }
        };
        Ok(self.stored(ids).await?.into_iter().map(entry).collect())
    }

    /// A key that fits the pattern and has no version is someone else's.
    async fn ids(&self, _generation: &Generation, cursor: Option<String>) -> Result<Page> {
        let at = cursor.as_deref().unwrap_or("0");
        let scan = redis::cmd("HSCAN").arg((&self.keys.streams, at, "COUNT", PAGE_SIZE)).take();
        let (next, records): (String, Vec<(Bytes, Bytes)>) = self.client.query(scan).await?;
        let ids = records.into_iter().filter_map(|(id, _)| String::from_utf8(id).ok());
        // No stream's id holds U+0000, and the sink's own field does.
        Ok(Page { ids: ids.filter(|id| !id.contains('\0')).collect(), next: (next != "0").then_some(next) })
    }

    async fn as_stored(&self, _generation: &Generation, changes: &[Change]) -> Result<Vec<Option<String>>> {
        Ok(changes.iter().map(|change| view::to_json(view::fields(change.view.as_deref()?).ok()?)).collect())
    }

    async fn audit(&self, _generation: &Generation, repair: bool, report: &mut Report) -> Result<()> {
        self.audit_sets(repair, report).await
    }
}
