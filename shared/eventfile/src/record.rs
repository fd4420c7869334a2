use std::io::{self, Write};

use foldline_projection::lenient::Id;
use foldline_projection::{CompactString, Event, Lane, Timestamp, Uuid, limits};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::{spelling, storable};

/// One event of a file. What is `None` is left for the store to decide.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// `<category>-<id>`.
    pub stream: CompactString,
    /// The default is the event's rank among its stream's events in the file.
    pub version: Option<u64>,
    /// The default is a random one.
    pub id: Option<Uuid>,
    /// The event's `type`.
    pub kind: CompactString,
    /// To the microsecond. The default is the time of the import.
    pub occurred_at: Option<Timestamp>,
    /// The lane of the stream, if this is its first event.
    pub priority: Option<Lane>,
    /// The text of a JSON object as the file spelled it, less any line breaks and the space around them.
    pub data: String,
    /// The text of a JSON object, like `data`.
    pub metadata: Option<String>,
}

impl Record {
    /// All that a store knows of an event, so that importing the record gives the same event in the same lane.
    pub fn exact(event: Event, lane: Lane) -> Self {
        let Event { stream, version, id, kind, occurred_at, data, metadata } = event;
        let (version, id, occurred_at, priority) = (Some(version), Some(id), Some(occurred_at), Some(lane));
        let (data, metadata) = (on_one_line(&data), metadata.as_deref().map(on_one_line));
        Self { stream, version, id, kind, occurred_at, priority, data, metadata }
    }

    /// Whether it leaves nothing for the store to decide, as a line of an export does.
    pub fn is_exact(&self) -> bool {
        self.version.is_some() && self.id.is_some() && self.occurred_at.is_some() && self.priority.is_some()
    }

    /// Writes one line of JSON Lines, in several small writes.
    pub fn write_line(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(br#"{"stream":"#)?;
        serde_json::to_writer(&mut *out, &self.stream)?;
        if let Some(version) = self.version {
            write!(out, r#","version":{version}"#)?;
        }
        if let Some(id) = self.id {
            write!(out, r#","id":"{id}""#)?;
        }
        out.write_all(br#","type":"#)?;
        serde_json::to_writer(&mut *out, &self.kind)?;
        if let Some(time) = self.occurred_at {
            write!(out, r#","occurredAt":"{time}""#)?;
        }
        if let Some(lane) = self.priority {
            write!(out, r#","priority":"{lane}""#)?;
        }
        if let Some(metadata) = &self.metadata {
            write!(out, r#","metadata":{metadata}"#)?;
        }
        writeln!(out, r#","data":{}}}"#, self.data)
    }
}

/// An event's members as a file spells them. An unknown one is refused: it may be a misspelt time, and would be lost.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Members<'a> {
    stream: CompactString,
    #[serde(default, deserialize_with = "version")]
    version: Option<u64>,
    id: Option<CompactString>,
    #[serde(rename = "type")]
    kind: CompactString,
    occurred_at: Option<CompactString>,
    priority: Option<Lane>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

impl Members<'_> {
    /// The record, or why the store would refuse or change it.
    pub fn checked(self) -> Result<Record, String> {
        let Self { stream, version, id, kind, occurred_at, priority, data, metadata } = self;
        limits::check_stream(&stream)?;
        let (data, metadata) = (data.map_or("{}", RawValue::get), metadata.map(RawValue::get));
        storable::check_event(&kind, data, metadata)?;
        let id = id.as_deref().map(spelling::id).transpose()?;
        let occurred_at = occurred_at.as_deref().map(spelling::time).transpose()?;
        let (data, metadata) = (on_one_line(data), metadata.map(on_one_line));
        Ok(Record { stream, version, id, kind, occurred_at, priority, data, metadata })
    }
}

fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let Some(text) = Option::<Id>::deserialize(deserializer)? else { return Ok(None) };
    match text.parse::<i64>() {
        Ok(version @ 1..) => Ok(Some(version.unsigned_abs())),
        _ => Err(de::Error::invalid_value(de::Unexpected::Str(&text), &"a whole number from 1 up")),
    }
}

/// A JSON string cannot hold a raw line break, so every one is between tokens.
fn on_one_line(text: &str) -> String {
    if text.contains('\n') || text.contains('\r') {
        text.split(['\n', '\r']).map(str::trim_ascii).collect()
    } else {
        text.to_owned()
    }
}
