//! The text of the record schemas.

use apache_avro::{Schema, util};
use foldline_projection::limits::NESTING_LEVELS;
use serde_json::{Value, json};

use crate::TEXT_BYTES;
use crate::shape::Shapes;

/// Why a schema cannot be used. It names the field, where one is at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(pub(crate) String);

impl From<apache_avro::Error> for SchemaError {
    fn from(error: apache_avro::Error) -> Self {
        Self(format!("not a valid Avro schema: {error}"))
    }
}

/// The schema of a whole record, around the `.avsc` of one event type's `data`.
///
/// The record is named `foldline.event.<category>.<type>`. The data's schema must be a record, and may not use a type
/// that has no exact JSON form: bytes, fixed, decimal or duration. A date or a time holds a JSON integer.
pub fn record_schema(category: &str, kind: &str, data_schema: &str) -> Result<String, SchemaError> {
    Shapes::of(&parse(data_schema)?)?;
    let mut data: Value = serde_json::from_str(data_schema).map_err(|error| SchemaError(error.to_string()))?;
    let category = avro_name(category);
    if let Some(record) = data.as_object_mut() {
        // Left to inherit the namespace, a record that is named after its event type would clash with the outer one.
        record.entry("namespace").or_insert(format!("foldline.data.{category}").into());
    }
    let text = envelope(&format!("foldline.event.{category}"), &avro_name(kind), Some(data));
    apache_avro::schema::ResolvedSchema::new(&parse(&text)?)?;
    Ok(text)
}

/// The schema for an event that fits no typed one. Its `data` is a string of JSON.
pub fn untyped_schema() -> String {
    envelope("foldline", "UntypedEvent", Some("string".into()))
}

/// The schema that stands in for a record that the broker refused. It has no `data`, and its `metadata` is null.
pub fn stub_schema() -> String {
    envelope("foldline", "EventStub", None)
}

/// The subject to register a record schema under: its full name, as Confluent's `RecordNameStrategy` has it.
pub fn subject(record_schema: &str) -> Result<String, SchemaError> {
    match parse(record_schema)? {
        Schema::Record(record) => Ok(record.name.fullname(None)),
        _ => Err(SchemaError("the schema is not a record".into())),
    }
}

/// Whether two schemas have the same canonical form and the same logical types, and so read the same bytes alike.
///
/// Spacing, key order, docs and defaults do not count. Text that is not a schema is the same as nothing.
pub fn same_schema(a: &str, b: &str) -> bool {
    matches!((parse(a), parse(b)), (Ok(a), Ok(b)) if a == b)
}

pub(crate) fn parse(text: &str) -> Result<Schema, SchemaError> {
    // The first use of a limit fixes it, and parsing a default is a use.
    util::max_allocation_bytes(TEXT_BYTES);
    // A level of JSON may take two of Avro: a union, and its branch.
    util::max_decode_recursion_depth(2 * (NESTING_LEVELS + 2));
    Ok(Schema::parse_str(text)?)
}

fn envelope(namespace: &str, name: &str, data: Option<Value>) -> String {
    let mut fields = vec![
        json!({"name": "stream", "type": "string"}),
        json!({"name": "version", "type": "long"}),
        json!({"name": "id", "type": "string"}),
        json!({"name": "type", "type": "string"}),
        json!({"name": "occurredAt", "type": {"type": "long", "logicalType": "timestamp-micros"}}),
        json!({"name": "metadata", "type": ["null", "string"], "default": null}),
    ];
    fields.extend(data.map(|data| json!({"name": "data", "type": data})));
    let mut record = json!({"type": "record", "namespace": namespace, "name": name, "fields": fields});
    // The text identifies the schema, so it must not depend on serde_json's features.
    record.sort_all_objects();
    record.to_string()
}

/// A valid name is kept. Any other text is escaped behind an underscore, so that no two texts share a name.
fn avro_name(text: &str) -> String {
    const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
    let valid = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if valid && !PRIMITIVES.contains(&text) {
        return text.into();
    }
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("_{byte:02X}"),
    };
    format!("_{}", text.bytes().map(escape).collect::<String>())
}
