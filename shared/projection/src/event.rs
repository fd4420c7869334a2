use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

/// A stored event. It is the same whether it was read from the store or from Kafka.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// `<category>-<id>`.
    pub stream: CompactString,
    /// Counts from 1 within the stream, with no gaps.
    pub version: u64,
    /// Chosen by the writer, or else by the store.
    pub id: Uuid,
    /// The event's `type`.
    pub kind: CompactString,
    /// When the writer says it happened, to the microsecond. It may run backwards within a stream.
    pub occurred_at: Timestamp,
    /// The text of a JSON object. It stays text so that no number is rounded on the way to a fold.
    pub data: String,
    /// The text of a JSON object, if the writer gave one.
    pub metadata: Option<String>,
}

impl Event {
    /// The stream name up to its first hyphen.
    pub fn category(&self) -> &str {
        split_stream(&self.stream).0
    }

    /// The stream name after its first hyphen.
    pub fn stream_id(&self) -> &str {
        split_stream(&self.stream).1
    }

    /// The W3C trace context that the writer put in the metadata.
    pub fn traceparent(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Traced {
            traceparent: String,
        }
        serde_json::from_str(self.metadata.as_deref()?).ok().map(|traced: Traced| traced.traceparent)
    }

    /// Roughly the memory that the event holds, for queues that are bounded in bytes.
    pub fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.data.len() + self.metadata.as_ref().map_or(0, String::len)
    }
}

/// Splits `<category>-<id>` at the first hyphen. A name with none has an empty id.
pub fn split_stream(name: &str) -> (&str, &str) {
    name.split_once('-').unwrap_or((name, ""))
}

/// An event to append. It serializes to what `foldline.append` takes.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NewEvent {
    /// Giving one makes the append safe to repeat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Uuid>,
    /// The event's `type`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The default is the time of the append.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occurred_at: Option<Timestamp>,
    /// A JSON object.
    pub data: Box<RawValue>,
    /// A JSON object, for `traceparent`, `correlationId` and the like.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<serde_json::Value>,
}

impl NewEvent {
    /// An event of any type, from anything that serializes to a JSON object.
    pub fn new(kind: impl Into<String>, data: &impl Serialize) -> serde_json::Result<Self> {
        let data = serde_json::value::to_raw_value(data)?;
        Ok(Self { id: None, kind: kind.into(), occurred_at: None, data, metadata: None })
    }

    /// An event from a variant of an event enum: its name is the type, and its fields are the data.
    pub fn of(variant: &impl Serialize) -> serde_json::Result<Self> {
        let json = serde_json::to_string(variant)?;
        if let Ok(kind) = serde_json::from_str::<String>(&json) {
            return Self::new(kind, &serde_json::Map::new());
        }
        match serde_json::from_str::<std::collections::BTreeMap<String, &RawValue>>(&json)? {
            tagged if tagged.len() == 1 => {
                tagged.into_iter().next().map(|(kind, data)| Self::new(kind, &data)).expect("it has one entry")
            }
            _ => Err(serde::ser::Error::custom("an event must be a variant of an enum with serde's default tagging")),
        }
    }

    /// What the store would make of this event at a place in a stream. For tests, which have no clock:
    /// a missing time is the Unix epoch, and a missing id follows from the place.
    pub fn stored_at(&self, stream: &str, version: u64) -> Event {
        Event {
            stream: stream.into(),
            version,
            id: self.id.unwrap_or_else(|| Uuid::new_v5(&Uuid::nil(), format!("{stream}@{version}").as_bytes())),
            kind: self.kind.as_str().into(),
            occurred_at: self.occurred_at.unwrap_or(Timestamp::UNIX_EPOCH),
            data: self.data.get().to_owned(),
            metadata: self.metadata.as_ref().map(ToString::to_string),
        }
    }
}

/// A stream's priority. Its first event decides, so that all its events travel in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    /// Goes first.
    #[default]
    High,
    /// Gives way to the high lane, but is never starved.
    Low,
}

impl Lane {
    /// Both lanes, high first.
    pub const ALL: [Self; 2] = [Self::High, Self::Low];

    /// As it is spelled in topics, SQL and flags.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Low => "low",
        }
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

impl FromStr for Lane {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|lane| lane.as_str() == text).ok_or_else(|| format!("{text:?} is not high or low"))
    }
}
