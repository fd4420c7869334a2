use std::fmt::Display;

use foldhash::HashMap;
use foldline_projection::limits::{NESTING_LEVELS, check_stream};
use foldline_projection::{CompactString, Event, Timestamp, Uuid};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::layout::{Data, Layout};
use crate::transcribe::Json;
use crate::{MAGIC, SchemaError};

/// Reads record values back into events, each with the schema that it was written under.
#[derive(Default)]
pub struct Decoder {
    layouts: HashMap<u32, &'static Layout>,
}

/// Why a record value gave no event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// Look the id up, [`add`](Decoder::add) its schema and try again.
    #[error("the record is written under schema {0}, which is not known")]
    UnknownSchema(u32),
    /// The broker refused the real record. The event is in the store.
    #[error("the record is a stub for an event that the broker refused")]
    Stub,
    /// The bytes are not an event that the store could hold.
    #[error("the record is malformed: {0}")]
    Malformed(String),
}

impl Decoder {
    /// Learns a typed, the untyped or the stub schema. Any other record's schema is refused.
    pub fn add(&mut self, id: u32, record_schema: &str) -> Result<(), SchemaError> {
        self.layouts.insert(id, Layout::of(record_schema)?);
        Ok(())
    }

    /// Reads a record value. `absent` is the header that carries [`Encoded::absent`](crate::Encoded::absent).
    ///
    /// Any bytes are safe to pass: time and memory are bounded whatever lengths they claim.
    pub fn decode(&mut self, value: &[u8], absent: Option<&[u8]>) -> Result<Event, DecodeError> {
        let Some((&[MAGIC, ref id @ ..], body)) = value.split_first_chunk::<5>() else {
            return Err(malformed("it does not start with a zero byte and a schema id"));
        };
        let id = u32::from_be_bytes(*id);
        let layout = self.layouts.get(&id).ok_or(DecodeError::UnknownSchema(id))?;
        match layout.data {
            Data::Typed(_) => {
                Json::prepare(absent).map_err(malformed)?;
                read(layout, body, |Json(text)| Ok(text))
            }
            Data::Untyped => read(layout, body, |text| json_object("data", text)),
            Data::Stub => Err(DecodeError::Stub),
        }
    }
}

fn read<D: DeserializeOwned>(
    layout: &Layout,
    mut body: &[u8],
    text_of: impl FnOnce(D) -> Result<String, DecodeError>,
) -> Result<Event, DecodeError> {
    type Fields<D> = (CompactString, i64, String, CompactString, i64, Option<String>, D);
    let (stream, version, id, kind, micros, metadata, data): Fields<D> =
        layout.reader.read_deser(&mut body).map_err(malformed)?;
    if !body.is_empty() {
        return Err(malformed(format_args!("{} bytes follow the record", body.len())));
    }
    if version < 1 {
        return Err(malformed(format_args!("the version is {version}")));
    }
    check_stream(&stream).map_err(malformed)?;
    Ok(Event {
        stream,
        version: version.cast_unsigned(),
        id: Uuid::try_parse(&id).map_err(|_| malformed("the id is not a UUID"))?,
        kind,
        occurred_at: Timestamp::from_microsecond(micros).map_err(|_| malformed("occurredAt is out of range"))?,
        data: text_of(data)?,
        metadata: metadata.map(|text| json_object("metadata", text)).transpose()?,
    })
}

fn json_object(field: &str, text: String) -> Result<String, DecodeError> {
    if !text.trim_ascii_start().starts_with('{') || serde_json::from_str::<IgnoredAny>(&text).is_err() {
        return Err(malformed(format_args!("{field} is not a JSON object")));
    }
    if is_too_deep(&text) {
        return Err(malformed(format_args!("{field} is nested more than {NESTING_LEVELS} levels deep")));
    }
    Ok(text)
}

/// Takes valid JSON. serde_json counts levels only while it converts numbers, and stored ones need not fit a double.
fn is_too_deep(json: &str) -> bool {
    if json.len() <= 2 * NESTING_LEVELS {
        return false;
    }
    let (mut bytes, mut level, mut quoted) = (json.bytes(), 0, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted && level == NESTING_LEVELS => return true,
            b'[' | b'{' if !quoted => level += 1,
            b']' | b'}' if !quoted => level -= 1,
            _ => {}
        }
    }
    false
}

fn malformed(cause: impl Display) -> DecodeError {
    DecodeError::Malformed(cause.to_string())
}
