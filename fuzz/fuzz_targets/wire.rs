//! Any bytes decode to an error, or to an event that encodes and decodes to the same value again.
#![no_main]

use std::sync::{LazyLock, Mutex};

use foldline_avro::{Decoder, Encoder, record_schema, stub_schema, untyped_schema};
use foldline_projection::{Event, NewEvent};
use serde_json::Value;

const DATA: &str = r#"{"type": "record", "name": "Data", "fields": [
    {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["S", "M"]}, "default": "M"},
    {"name": "any", "type": ["null", "boolean", "int", "long", "float", "double", "string"]},
    {"name": "gaps", "type": ["null", {"type": "array", "items": "null"}]},
    {"name": "parts", "type": {"type": "array", "items": "Data"}, "default": []},
    {"name": "labels", "type": {"type": "map", "values": ["Data", "string"]}, "default": {}}]}"#;

static CODEC: LazyLock<Mutex<(Encoder, Decoder)>> = LazyLock::new(|| {
    let (mut encoder, mut decoder) = (Encoder::new(1, 2), Decoder::default());
    let typed = record_schema("order", "Noted", DATA).unwrap();
    encoder.add("order", "Noted", 3, &typed).unwrap();
    for (id, schema) in (1..).zip([untyped_schema(), stub_schema(), typed]) {
        decoder.add(id, &schema).unwrap();
    }
    Mutex::new((encoder, decoder))
});

libfuzzer_sys::fuzz_target!(|input: (Option<&[u8]>, &[u8])| {
    let (absent, bytes) = input;
    let (encoder, decoder) = &mut *CODEC.lock().unwrap();
    let sound = NewEvent::new("Noted", &()).unwrap().stored_at("order-1", 1);
    let mut value = Vec::new();

    // Random bytes seldom get as far as the data, so they are also tried after a sound head, and as the JSON itself.
    encoder.encode_stub(&sound, &mut value);
    value[4] = 3;
    value.extend(bytes);
    let as_data = decoder.decode(&value, absent);
    encoder.encode(&Event { data: String::from_utf8_lossy(bytes).into(), ..sound.clone() }, &mut value);
    let as_json = decoder.decode(&value, None).map(|_| Event { data: String::from_utf8_lossy(bytes).into(), ..sound });

    for event in [decoder.decode(bytes, absent), as_data, as_json].into_iter().flatten() {
        let absent = encoder.encode(&event, &mut value).absent;
        let again = decoder.decode(&value, absent.as_deref().map(str::as_bytes)).unwrap();
        let json = |event: &Event| serde_json::from_str::<Value>(&event.data).ok();
        assert_eq!(json(&again), json(&event));
        assert_eq!(Event { data: event.data.clone(), ..again }, event);
    }
});
