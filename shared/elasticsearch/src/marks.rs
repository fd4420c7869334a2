//! Writers' marks, as hidden documents.
//!
//! Each writer has its own, so writers never contend. One more document lists the writers, since finding the marks by
//! a search would need a refresh.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldline_engine::{Error, Mark, Result, Witness};
use foldline_projection::Uuid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Client;
use crate::bulk::{Bulk, check};
use crate::documents::{Document, Fetch, HIDDEN, RESERVED, Revision};

/// Past this many receipts, most are of writers that have ended. Dropping them costs each live one a read.
const KEPT_RECEIPTS: usize = 1000;

#[derive(Serialize, Deserialize)]
struct StoredMark {
    count: u64,
    witness: Option<Witness>,
}

/// A map, because the server merges objects but not arrays.
#[derive(Default, Serialize, Deserialize)]
struct Roster {
    writers: BTreeMap<Uuid, bool>,
}

/// A writer's stored mark, as last seen.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    pub count: u64,
    pub revision: Option<Revision>,
}

pub(crate) struct Marks {
    client: Client,
    memory: Mutex<Memory>,
}

/// Only saves requests: nothing in it is trusted without the server's word.
#[derive(Default)]
struct Memory {
    receipts: HashMap<(u64, Uuid), Receipt>,
    /// By write alias.
    writers: HashMap<String, Vec<Uuid>>,
}

impl Marks {
    pub fn new(client: Client) -> Self {
        Self { client, memory: Mutex::default() }
    }

    /// It is taken, so that a write whose outcome is unknown leaves none behind.
    pub fn take_receipt(&self, generation: u64, writer: Uuid) -> Option<Receipt> {
        self.memory().receipts.remove(&(generation, writer))
    }

    pub fn keep_receipt(&self, generation: u64, writer: Uuid, receipt: Receipt) {
        let receipts = &mut self.memory().receipts;
        if receipts.len() >= KEPT_RECEIPTS {
            receipts.clear();
        }
        receipts.insert((generation, writer), receipt);
    }

    /// Asks the server for a receipt, and has the writer on the roster before its mark is written.
    pub async fn fetch_receipt(&self, alias: &str, mark: &Mark) -> Result<Receipt> {
        let stored = self.client.document(alias, &mark_id(mark.writer)).await?;
        let count = content::<StoredMark>(&stored).map_or(0, |stored| stored.count);
        if count + 1 < mark.count {
            return Err(Error::conflict(format!("{} has lost writes to {alias}", self.client)));
        }
        let mut bulk = Bulk::default();
        bulk.merge(&roster_id(), &hidden("writers", Roster { writers: [(mark.writer, true)].into() }));
        self.amend_roster(alias, bulk).await?;
        Ok(Receipt { count, revision: stored.revision() })
    }

    /// One request, unless the writers have changed since the last call.
    pub async fn all(&self, alias: &str) -> Result<Vec<Mark>> {
        let mut writers = self.memory().writers.get(alias).cloned().unwrap_or_default();
        loop {
            let ids: Vec<_> = std::iter::once(roster_id()).chain(writers.iter().copied().map(mark_id)).collect();
            let documents = self.client.documents(alias, &ids, Fetch::Source).await?;
            let listed: Vec<_> = content::<Roster>(&documents[0]).unwrap_or_default().writers.into_keys().collect();
            if listed == writers {
                let mark = |(writer, document)| {
                    content(document).map(|StoredMark { count, witness }| Mark { writer, count, witness })
                };
                return Ok(writers.into_iter().zip(&documents[1..]).filter_map(mark).collect());
            }
            self.memory().writers.insert(alias.into(), listed.clone());
            writers = listed;
        }
    }

    pub async fn forget(&self, alias: &str, writers: &[Uuid]) -> Result<()> {
        let mut bulk = Bulk::default();
        writers.iter().for_each(|&writer| bulk.delete(&mark_id(writer), None));
        check(self.client.bulk(alias, bulk).await?)?;

        let stored = self.client.document(alias, &roster_id()).await?;
        let mut roster: Roster = content(&stored).unwrap_or_default();
        roster.writers.retain(|writer, _| !writers.contains(writer));
        let mut bulk = Bulk::default();
        bulk.replace(&roster_id(), stored.revision(), &hidden("writers", roster));
        self.amend_roster(alias, bulk).await
    }

    async fn amend_roster(&self, alias: &str, bulk: Bulk) -> Result<()> {
        let amended = self.client.bulk(alias, bulk).await.map_err(not_poison)?.remove(0).map_err(not_poison)?;
        amended.map(drop).ok_or_else(|| self.client.trouble("had its list of writers changed by another meanwhile"))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Adds the mark to a request, on condition that the stored one is still as the receipt says.
pub(crate) fn add_mark(bulk: &mut Bulk, mark: &Mark, receipt: Receipt) {
    let source = hidden("mark", StoredMark { count: mark.count, witness: mark.witness });
    bulk.replace(&mark_id(mark.writer), receipt.revision, &source);
}

/// A server that refuses even a mark, say for a broken ingest pipeline, has a fault that is no stream's.
pub(crate) fn not_poison(error: Error) -> Error {
    if error.class == foldline_engine::Class::Poison { Error::transient(error) } else { error }
}

fn mark_id(writer: Uuid) -> String {
    format!("{RESERVED}mark {writer}")
}

fn roster_id() -> String {
    format!("{RESERVED}writers")
}

/// The content goes under a name that no user's mapping has.
pub(crate) fn hidden(kind: &str, content: impl Serialize) -> String {
    json!({ HIDDEN: kind, "foldline_content": content }).to_string()
}

/// `None` if the document is absent or spoiled, which the engine then takes for a loss.
pub(crate) fn content<T: DeserializeOwned>(document: &Document) -> Option<T> {
    #[derive(Deserialize)]
    struct Hidden<T> {
        foldline_content: T,
    }
    serde_json::from_str(document.source.as_ref()?.get()).ok().map(|hidden: Hidden<T>| hidden.foldline_content)
}
