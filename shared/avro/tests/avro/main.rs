//! The wire format, through its public API.

mod hostile;
mod numbers;
mod registry;
mod round_trip;
mod schemas;

use foldline_avro::{Decoder, Encoded, Encoder, record_schema, stub_schema, untyped_schema};
use foldline_projection::{Event, Timestamp, Uuid};
use proptest::test_runner::{Config, RngSeed};

const UNTYPED: u32 = 1;
const STUB: u32 = 2;
const FIRST_TYPED: u32 = 3;

/// The fields of a schema like the stock ones.
const ITEM: &str = r#"
    {"name": "orderId", "type": ["null", "string"], "default": null},
    {"name": "name", "type": ["string", "null"]},
    {"name": "currency", "type": "string", "default": "XXX"},
    {"name": "quantity", "type": "int"}"#;

/// The fields of a schema with every kind of type, itself included.
const NESTED: &str = r#"
    {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["S", "M"]}, "default": "M"},
    {"name": "any", "type": ["null", "boolean", "int", "long", "float", "double", "Size", "string"]},
    {"name": "weight", "type": "double", "default": 1},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}, "default": 0},
    {"name": "parts", "type": {"type": "array", "items": "Data"}, "default": []},
    {"name": "labels", "type": {"type": "map", "values": ["Data", "string"]}, "default": {}},
    {"name": "box", "default": {"depth": 2}, "type": {"type": "record", "name": "Box", "fields": [
        {"name": "depth", "type": "int", "default": 5}]}},
    {"name": "next", "type": ["null", "Box", {"type": "record", "name": "Nothing", "fields": []}, "Data"]}"#;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn data_schema(fields: &str) -> String {
    format!(r#"{{"type": "record", "name": "Data", "fields": [{fields}]}}"#)
}

fn event(data: &str) -> Event {
    Event {
        stream: "order-1".into(),
        version: 3,
        id: Uuid::from_u128(7),
        kind: "Noted".into(),
        occurred_at: Timestamp::from_microsecond(-1_500_000).unwrap(),
        data: data.into(),
        metadata: Some(r#"{"by":"é"}"#.into()),
    }
}

struct Codec {
    encoder: Encoder,
    decoder: Decoder,
}

impl Codec {
    /// Takes the fields of each version of the data's schema, oldest first.
    fn new(versions: &[&str]) -> Self {
        let (mut encoder, mut decoder) = (Encoder::new(UNTYPED, STUB), Decoder::default());
        decoder.add(UNTYPED, &untyped_schema()).unwrap();
        decoder.add(STUB, &stub_schema()).unwrap();
        for (id, fields) in (FIRST_TYPED..).zip(versions) {
            let schema = record_schema("order", "Noted", &data_schema(fields)).unwrap();
            encoder.add("order", "Noted", id, &schema).unwrap();
            decoder.add(id, &schema).unwrap();
        }
        Self { encoder, decoder }
    }

    fn encode(&mut self, event: &Event) -> (Vec<u8>, Encoded) {
        let mut value = b"left over".to_vec();
        let encoded = self.encoder.encode(event, &mut value);
        (value, encoded)
    }

    /// Whether the data went typed, and the data that came back. The other fields must come back unchanged.
    fn round_trip(&mut self, data: &str) -> (bool, String) {
        let (value, encoded) = self.encode(&event(data));
        let decoded = self.decoder.decode(&value, encoded.absent.as_deref().map(str::as_bytes)).unwrap();
        assert_eq!(decoded, event(&decoded.data));
        (encoded.typed, decoded.data)
    }
}
