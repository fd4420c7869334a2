//! How streams are kept as documents, and real-time reads of them.

use std::collections::HashMap;

use elasticsearch::MgetParts;
use foldline_engine::{Entry, Result};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Client;
use crate::error::{Cause, Refusal, blame_the_setup};

/// The field that keeps a document out of the public alias.
pub(crate) const HIDDEN: &str = "foldline_hidden";
pub(crate) const TOMBSTONE: &str = r#"{"foldline_hidden":"tombstone"}"#;
/// Starts the id of every document that is not a stream's, since no stream name can hold it.
pub(crate) const RESERVED: char = '\0';
/// `_version` is the stream's version shifted by this much. An edit by hand adds one, and so does a repair, so neither
/// makes the next event look like a duplicate.
pub(crate) const REPAIR_BITS: u32 = 20;

const IDS_PER_REQUEST: usize = 1000;

/// A query for the documents that are views.
pub(crate) fn visible() -> Value {
    json!({ "bool": { "must_not": { "exists": { "field": HIDDEN } } } })
}

pub(crate) fn is_hidden(source: &str) -> bool {
    let members = || serde_json::from_str::<HashMap<String, IgnoredAny>>(source);
    source.contains(HIDDEN) && members().is_ok_and(|members| members.contains_key(HIDDEN))
}

/// Names one write of a document, so that another can be made conditional on it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub seq_no: u64,
    pub primary_term: u64,
}

impl Revision {
    pub fn of(seq_no: Option<u64>, primary_term: Option<u64>) -> Option<Self> {
        Some(Self { seq_no: seq_no?, primary_term: primary_term? })
    }
}

/// What the server holds under an id. If that is nothing, every field is empty.
#[derive(Deserialize)]
pub(crate) struct Document {
    #[serde(rename = "_version", default)]
    pub version: u64,
    #[serde(rename = "_source")]
    pub source: Option<Box<RawValue>>,
    #[serde(rename = "_seq_no")]
    seq_no: Option<u64>,
    #[serde(rename = "_primary_term")]
    primary_term: Option<u64>,
    error: Option<Cause>,
}

impl Document {
    pub fn stream_version(&self) -> u64 {
        self.version >> REPAIR_BITS
    }

    pub fn revision(&self) -> Option<Revision> {
        Revision::of(self.seq_no, self.primary_term)
    }

    pub fn into_entry(self) -> Entry {
        let version = self.stream_version();
        let view = self.source.map(|source| String::from(Box::<str>::from(source))).filter(|source| !is_hidden(source));
        Entry { version, view, sums: None }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fetch {
    Source,
    VersionOnly,
}

impl Client {
    /// One document for each id, in order, with no need of a refresh.
    pub(crate) async fn documents(&self, alias: &str, ids: &[String], fetch: Fetch) -> Result<Vec<Document>> {
        #[derive(Serialize)]
        struct Request<'a> {
            ids: &'a [String],
        }
        #[derive(Deserialize)]
        struct Reply {
            docs: Vec<Document>,
        }
        let (mut documents, mut at_once) = (Vec::with_capacity(ids.len()), IDS_PER_REQUEST);
        while let Some(ids) = ids[documents.len()..].chunks(at_once).next() {
            // No `filter_path` here: it makes the server parse `_source` and spell its numbers anew.
            let request = self.api.mget(MgetParts::Index(alias)).body(Request { ids });
            let request = if fetch == Fetch::Source { request } else { request._source(&["false"]) };
            let mut reply: Reply = match self.outcome(request.send().await).await? {
                Ok(body) => self.parse(&body)?,
                Err(refusal) if refusal.status == 413 && ids.len() > 1 => {
                    at_once = ids.len() / 2;
                    continue;
                }
                Err(refusal) => return Err(blame_the_setup(self.refused(&refusal))),
            };
            if let Some(cause) = reply.docs.iter_mut().find_map(|document| document.error.take()) {
                return Err(self.refused(&Refusal { status: 200, cause }));
            }
            if reply.docs.len() != ids.len() {
                return Err(self.trouble("did not answer for every document"));
            }
            documents.append(&mut reply.docs);
        }
        Ok(documents)
    }

    pub(crate) async fn document(&self, alias: &str, id: &str) -> Result<Document> {
        Ok(self.documents(alias, &[id.into()], Fetch::Source).await?.remove(0))
    }
}
