//! Spells a bulk request, and reads its reply item by item.

use std::fmt::Arguments;
use std::io::Write;

use bytes::Bytes;
use elasticsearch::http::Method;
use elasticsearch::http::headers::HeaderMap;
use foldline_engine::{Class, Error, Result};
use serde::Deserialize;

use crate::Client;
use crate::documents::Revision;
use crate::error::{Cause, Refusal};

/// `status` keeps every item in the reply, and so in its place.
const QUERY: &str = "require_alias=true&filter_path=items.*.status,items.*.error,items.*._seq_no,items.*._primary_term";
const IN_MEMORY: &str = "writing to a vector cannot fail";

#[derive(Default)]
pub(crate) struct Bulk {
    body: Vec<u8>,
    items: usize,
}

impl Bulk {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { body: Vec::with_capacity(bytes), items: 0 }
    }

    /// Stores a document unless its `_version` is this high already.
    pub fn index(&mut self, id: &str, version: u64, source: &str) {
        self.action("index", id, format_args!(r#","version":{version},"version_type":"external""#));
        self.line(source);
    }

    /// Stores a document if it is still at this revision, or with `None`, still absent.
    pub fn replace(&mut self, id: &str, revision: Option<Revision>, source: &str) {
        match revision {
            Some(revision) => self.conditional("index", id, revision),
            None => self.action("create", id, format_args!("")),
        }
        self.line(source);
    }

    /// Adds the members of `source` to a document, which need not exist.
    pub fn merge(&mut self, id: &str, source: &str) {
        self.action("update", id, format_args!(r#","retry_on_conflict":20"#));
        self.line(&format!(r#"{{"doc":{source},"doc_as_upsert":true}}"#));
    }

    /// Deletes a document, if it is still at the revision that may be given.
    pub fn delete(&mut self, id: &str, revision: Option<Revision>) {
        match revision {
            Some(revision) => self.conditional("delete", id, revision),
            None => self.action("delete", id, format_args!("")),
        }
    }

    fn conditional(&mut self, verb: &str, id: &str, Revision { seq_no, primary_term }: Revision) {
        self.action(verb, id, format_args!(r#","if_seq_no":{seq_no},"if_primary_term":{primary_term}"#));
    }

    fn action(&mut self, verb: &str, id: &str, options: Arguments<'_>) {
        self.items += 1;
        write!(self.body, r#"{{"{verb}":{{"_id":"#).expect(IN_MEMORY);
        serde_json::to_writer(&mut self.body, id).expect(IN_MEMORY);
        writeln!(self.body, "{options}}}}}").expect(IN_MEMORY);
    }

    fn line(&mut self, json: &str) {
        // In JSON a line break can only be spacing, but here it would end the document.
        for part in json.split('\n') {
            self.body.extend_from_slice(part.as_bytes());
        }
        self.body.push(b'\n');
    }
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(alias = "create", alias = "update", alias = "delete")]
    index: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    status: u16,
    error: Option<Box<Cause>>,
    #[serde(rename = "_seq_no")]
    seq_no: Option<u64>,
    #[serde(rename = "_primary_term")]
    primary_term: Option<u64>,
}

/// For each item in order: the revision that it made, `None` if its condition did not hold, or why it failed.
pub(crate) type Outcomes = Vec<Result<Option<Revision>>>;

impl Client {
    pub(crate) async fn bulk(&self, alias: &str, Bulk { body, items }: Bulk) -> Result<Outcomes> {
        if items == 0 {
            return Ok(Vec::new());
        }
        // The typed call would copy the body.
        let (path, body) = (format!("{alias}/_bulk?{QUERY}"), Some(Bytes::from(body)));
        let sent = self.api.send(Method::Post, &path, HeaderMap::new(), None::<&()>, body, None).await;
        let reply: Reply = self.reply(sent).await?;
        if reply.items.len() != items {
            return Err(self.trouble("did not answer for every item of a bulk request"));
        }
        let outcome = |Item { index: item }| match item.error {
            None => Ok(Revision::of(item.seq_no, item.primary_term)),
            Some(cause) if cause.kind == "version_conflict_engine_exception" => Ok(None),
            Some(cause) => Err(self.refused(&Refusal { status: item.status, cause: *cause })),
        };
        Ok(reply.items.into_iter().map(outcome).collect())
    }
}

/// Fails if any item did. Poison comes last, since a batch is only worth splitting once the server is well.
pub(crate) fn check(outcomes: Outcomes) -> Result<()> {
    let errors = outcomes.into_iter().filter_map(Result::err);
    errors.min_by_key(|error: &Error| error.class == Class::Poison).map_or(Ok(()), Err)
}
