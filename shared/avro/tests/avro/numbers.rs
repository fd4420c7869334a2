use foldline_avro::DecodeError;
use proptest::prelude::*;

use crate::{Codec, NESTED, event, seeded};

fn field_of(kind: &str) -> Codec {
    Codec::new(&[&format!(r#"{{"name": "a", "type": {kind}}}"#)])
}

fn holding(number: &str) -> String {
    format!(r#"{{"a":{number}}}"#)
}

#[test]
fn a_number_is_typed_by_its_value_and_comes_back_as_it_was_spelled() {
    for (kind, spelled, read_by_others) in [
        (r#""double""#, "3", "3.0"),
        (r#""double""#, "2.50", "2.5"),
        (r#""double""#, "-0", "-0.0"),
        (r#""double""#, "1E+2", "100.0"),
        (r#""double""#, "0.0000001", "1e-7"),
        (r#""double""#, "0.10000000000000001", "0.1"),
        (r#""double""#, "9007199254740992", "9007199254740992.0"),
        (r#""float""#, "3", "3.0"),
        (r#""float""#, "0.10000000149011612", "0.1"),
        (r#""int""#, "3.0", "3"),
        (r#""int""#, "-0", "0"),
        (r#""int""#, "-250e-1", "-25"),
        (r#""long""#, "9007199254740993.0", "9007199254740993"),
        (r#""long""#, "-9.223372036854775808e18", "-9223372036854775808"),
        (r#"["null", "double"]"#, "3", "3.0"),
        (r#"["double", "long"]"#, "3", "3"),
        (r#"["long", "double"]"#, "3.0", "3.0"),
    ] {
        let (mut codec, data) = (field_of(kind), holding(spelled));
        assert_eq!(codec.round_trip(&data), (true, data.clone()), "{kind}");
        let value = codec.encode(&event(&data)).0;
        assert_eq!(codec.decoder.decode(&value, None).unwrap().data, holding(read_by_others), "{kind}");
    }
}

#[test]
fn a_timestamp_in_a_finer_unit_than_its_fields_goes_untyped() {
    let today = ["1700000000000", "1700000000000000", "1700000000000000000"];
    for (fitting, unit) in (1..).zip(["millis", "micros", "nanos"]) {
        let mut codec = field_of(&format!(r#"{{"type": "long", "logicalType": "timestamp-{unit}"}}"#));
        for (place, data) in today.map(holding).into_iter().enumerate() {
            assert_eq!(codec.round_trip(&data), (place < fitting, data));
        }
    }
}

#[test]
fn spellings_keep_their_places_among_defaults_and_abandoned_branches() {
    let data = r#"{"any":1.50,"parts":[{"weight":2},{"at":1e3}],"next":{"weight":4,"box":{"depth":5.0}}}"#;
    assert_eq!(Codec::new(&[NESTED]).round_trip(data), (true, data.into()));

    let mut codec = field_of(
        r#"[{"type": "record", "name": "A", "fields": [{"name": "x", "type": "double"}, {"name": "y", "type": "int"}]},
            {"type": "map", "values": "double"}]"#,
    );
    let data = holding(r#"{"x":1,"y":2.50}"#);
    assert_eq!(codec.round_trip(&data), (true, data));
}

#[test]
fn too_many_spellings_for_a_header_go_untyped() {
    let mut codec = field_of(r#"{"type": "array", "items": "double"}"#);
    for (count, typed) in [(7_000, true), (20_000, false)] {
        let data = holding(&format!("[{}]", vec!["1"; count].join(",")));
        assert_eq!(codec.round_trip(&data), (typed, data));
    }
}

#[test]
fn a_header_cannot_change_a_number() {
    for kind in [r#""double""#, r#""int""#] {
        let mut codec = field_of(kind);
        let value = codec.encode(&event(&holding("3"))).0;
        for header in [";", ";0", ";0=4", ";0=-3", ";0=+3", ";0=03", ";0=3 ", r#";0="3""#, ";1=3", ";0=3;0=3"] {
            let decoded = codec.decoder.decode(&value, Some(header.as_bytes()));
            assert!(matches!(decoded, Err(DecodeError::Malformed(_))), "{header}: {decoded:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn any_spelling_comes_back_from_any_type(number in r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{0,20}0)?([eE][-+]?[0-9]{1,3})?") {
        for kind in [r#""int""#, r#""long""#, r#""float""#, r#""double""#, r#"["int", "float", "double"]"#] {
            prop_assert_eq!(field_of(kind).round_trip(&holding(&number)).1, holding(&number));
        }
    }
}
