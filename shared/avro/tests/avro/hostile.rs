use foldline_avro::DecodeError;
use foldline_projection::Event;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::{Codec, ITEM, NESTED, event, seeded};

const RICH: &str = r#"{"any":0.5,"parts":[{"size":"S"},{"next":{}}],"labels":{"a":"b"},"next":{"any":"text"}}"#;
/// Four billion, as an Avro long.
const BILLIONS: [u8; 5] = [0x80, 0xa0, 0xd9, 0xe6, 0x1d];

#[track_caller]
fn assert_malformed(result: Result<Event, DecodeError>, cause: &str) {
    assert!(matches!(&result, Err(DecodeError::Malformed(text)) if text.contains(cause)), "{result:?}");
}

/// Decodes a record whose data, which has one field of the given type, is these bytes.
fn with_data(field_type: &str, bytes: &[u8]) -> Result<Event, DecodeError> {
    let head = Codec::new(&[""]).encode(&event("{}")).0;
    let mut codec = Codec::new(&[&format!(r#"{{"name": "a", "type": {field_type}}}"#)]);
    codec.decoder.decode(&[&head, bytes].concat(), None)
}

#[test]
fn every_prefix_a_wrong_first_byte_and_trailing_bytes_are_malformed() {
    let mut codec = Codec::new(&[NESTED]);
    for data in [RICH, r#"{"fits":"nothing"}"#] {
        let value = codec.encode(&event(data)).0;
        for length in 0..value.len() {
            assert_malformed(codec.decoder.decode(&value[..length], None), "");
        }
        assert_malformed(codec.decoder.decode(&[&[1], &value[1..]].concat(), None), "zero byte");
        assert_malformed(codec.decoder.decode(&[&value[..], &[0, 0]].concat(), None), "2 bytes follow");
    }
}

#[test]
fn an_unknown_schema_is_named() {
    assert_eq!(Codec::new(&[]).decoder.decode(&[0, 0, 0, 1, 2], None), Err(DecodeError::UnknownSchema(258)));
}

#[test]
fn a_claimed_length_is_refused_before_it_is_allocated() {
    let hundred_megabytes = [0x80, 0x84, 0xaf, 0x5f];
    assert_malformed(with_data(r#""string""#, &hundred_megabytes), "allocate");
    assert_malformed(with_data(r#""string""#, &BILLIONS), "allocate");
}

#[test]
fn billions_of_items_of_no_width_are_refused() {
    for items in [r#""null""#, r#"{"type": "record", "name": "Nothing", "fields": []}"#] {
        assert_malformed(with_data(&format!(r#"{{"type": "array", "items": {items}}}"#), &BILLIONS), "bytes of JSON");
    }
}

#[test]
fn endless_nesting_is_refused() {
    assert_malformed(with_data(r#"["null", "Data"]"#, &[2; 100_000]), "64 levels");
    assert_malformed(with_data(r#""Data""#, &[]), "64 levels");
}

#[test]
fn a_value_that_json_cannot_hold_is_refused() {
    assert_malformed(with_data(r#""double""#, &f64::NAN.to_le_bytes()), "not finite");
    assert_malformed(with_data(r#""float""#, &f32::INFINITY.to_le_bytes()), "not finite");
    assert_malformed(with_data(r#""string""#, &[2, 0xff]), "utf-8");
}

#[test]
fn an_event_that_the_store_could_not_hold_is_refused() {
    let too_deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(64), "]".repeat(64));
    let mut codec = Codec::new(&[ITEM]);
    for (bad, cause) in [
        (Event { version: 0, ..event("{}") }, "version is 0"),
        (Event { version: u64::MAX, ..event("{}") }, "version is -1"),
        (Event { stream: "order".into(), ..event("{}") }, "stream name"),
        (Event { metadata: Some("1".into()), ..event("{}") }, "metadata is not a JSON object"),
        (event("[]"), "data is not a JSON object"),
        (event(r#"{"quantity":1}}"#), "data is not a JSON object"),
        (event(&too_deep), "64 levels"),
    ] {
        let value = codec.encode(&bad).0;
        assert_malformed(codec.decoder.decode(&value, None), cause);
    }
}

#[test]
fn a_wrong_list_of_absent_members_is_refused_and_spoils_no_later_record() {
    let mut codec = Codec::new(&[ITEM]);
    let value = codec.encode(&event(r#"{"quantity":1}"#)).0;
    for absent in ["", "x", "0,", "4", "1,0", "0,0", "99999999999"] {
        assert_malformed(codec.decoder.decode(&value, Some(absent.as_bytes())), "absent members");
        assert_eq!(codec.decoder.decode(&value, Some(b"0,1,2")), Ok(event(r#"{"quantity":1}"#)));
    }
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn a_damaged_record_gives_an_error_or_a_sound_event(damage in vec(any::<(Index, u8)>(), 1..4)) {
        let mut codec = Codec::new(&[NESTED]);
        let (mut value, encoded) = codec.encode(&event(RICH));
        for (place, byte) in damage {
            *place.get_mut(&mut value) = byte;
        }
        if let Ok(event) = codec.decoder.decode(&value, encoded.absent.as_deref().map(str::as_bytes)) {
            prop_assert!(event.version >= 1);
            prop_assert!(serde_json::from_str::<serde_json::Value>(&event.data).unwrap().is_object());
        }
    }
}
