use foldline_avro::{DecodeError, Decoder, Encoder};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{Codec, FIRST_TYPED, ITEM, NESTED, UNTYPED, event, seeded};

fn scalar() -> impl Strategy<Value = Value> + Clone {
    prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<i8>().prop_map(|quarters| json!(f64::from(quarters) / 4.0)),
        text(),
    ]
}

fn text() -> BoxedStrategy<Value> {
    "S|M|(?s).{0,6}".prop_map(Value::from).boxed()
}

/// Its keys are often the schemas' own, so that it fits in part.
fn any_object() -> impl Strategy<Value = Value> {
    let object = |values| btree_map("orderId|name|quantity|any|parts|labels|box|next|depth|.?", values, 0..4);
    let value = scalar().prop_recursive(4, 24, 3, move |inner| {
        prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), object(inner).prop_map(Value::from_iter)]
    });
    object(value.boxed()).prop_map(Value::from_iter)
}

fn some_of(members: Vec<(&'static str, BoxedStrategy<Value>)>) -> impl Strategy<Value = Value> {
    let members: Vec<_> = members.into_iter().map(|(key, value)| (any::<bool>(), Just(key), value)).collect();
    members
        .prop_map(|members| members.into_iter().filter_map(|(kept, key, value)| kept.then_some((key, value))).collect())
}

fn fitting_item() -> impl Strategy<Value = Value> {
    let nullable = || prop_oneof![Just(Value::Null), text()].boxed();
    let optional = some_of(vec![("orderId", nullable()), ("name", nullable()), ("currency", text())]);
    (optional, any::<i32>()).prop_map(|(mut item, quantity)| {
        item["quantity"] = quantity.into();
        item
    })
}

fn fitting_nested() -> impl Strategy<Value = Value> {
    let leaf = some_of(vec![("any", scalar().boxed()), ("size", Just(json!("S")).boxed())]);
    leaf.prop_recursive(3, 16, 2, |inner| {
        let boxed = some_of(vec![("depth", any::<i32>().prop_map(Value::from).boxed())]).boxed();
        some_of(vec![
            ("any", scalar().boxed()),
            ("weight", (-1e9..1e9).prop_map(|weight: f64| json!(weight)).boxed()),
            ("at", any::<i32>().prop_map(Value::from).boxed()),
            ("parts", vec(inner.clone(), 0..3).prop_map(Value::from).boxed()),
            ("labels", btree_map(".?", prop_oneof![inner.clone(), text()], 0..3).prop_map(Value::from_iter).boxed()),
            ("box", boxed.clone()),
            ("next", prop_oneof![Just(Value::Null), boxed, inner].boxed()),
        ])
    })
}

fn through(versions: &[&str], json: &str) -> (bool, Value) {
    let (typed, data) = Codec::new(versions).round_trip(json);
    (typed, serde_json::from_str(&data).unwrap())
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_object_comes_back_as_the_same_value(data in any_object()) {
        prop_assert_eq!(through(&[ITEM, NESTED], &data.to_string()).1, data);
    }

    #[test]
    fn a_flat_object_that_fits_is_typed_and_keeps_absent_apart_from_null(data in fitting_item()) {
        prop_assert_eq!(through(&[ITEM], &data.to_string()), (true, data));
    }

    #[test]
    fn a_nested_object_that_fits_is_typed_however_it_is_spaced(data in fitting_nested()) {
        prop_assert_eq!(through(&[NESTED], &format!(" {data:#}\n")), (true, data));
    }
}

#[test]
fn what_would_come_back_changed_goes_untyped() {
    let mut codec = Codec::new(&[ITEM, NESTED]);
    for data in [
        r#"{"quantity":1,"unknown":null}"#,
        r#"{"quantity":1,"quantity":1}"#,
        r#"{"quantity":1,"qu\u0061ntity":2}"#,
        r#"{"name":"no quantity"}"#,
        r#"{"quantity":null}"#,
        r#"{"quantity":"1"}"#,
        r#"{"quantity":1.5}"#,
        r#"{"quantity":1e10}"#,
        r#"{"quantity":1e-99999999999}"#,
        r#"{"quantity":2147483648}"#,
        r#"{"quantity":1,"currency":null}"#,
        r#"{"quantity":1,"name":"\ud800"}"#,
        r#"{"any":9223372036854775809}"#,
        r#"{"any":0.12345678901234567890123}"#,
        r#"{"any":1e999}"#,
        r#"{"weight":9007199254740993}"#,
        r#"{"weight":1e-999}"#,
        r#"{"size":"XL"}"#,
        r#"{"labels":{"a":"1","a":"2"}}"#,
    ] {
        assert_eq!(codec.round_trip(data), (false, data.into()));
    }
}

#[test]
fn a_float_or_uuid_is_typed_only_if_other_languages_read_the_same() {
    let mut codec = Codec::new(&[
        r#"{"name": "a", "type": "float"}"#,
        r#"{"name": "a", "type": {"type": "string", "logicalType": "uuid"}}"#,
    ]);
    for (data, typed) in [
        (r#"{"a":0.5}"#, true),
        (r#"{"a":0.1}"#, false),
        (r#"{"a":"00000000-0000-0000-0000-00000000000a"}"#, true),
        (r#"{"a":"00000000-0000-0000-0000-00000000000A"}"#, false),
    ] {
        assert_eq!(codec.round_trip(data), (typed, data.into()));
    }
}

#[test]
fn a_reader_without_the_header_sees_defaults_for_absent_members() {
    let mut codec = Codec::new(&[ITEM]);
    let (value, encoded) = codec.encode(&event(r#"{"name":null,"quantity":1}"#));
    assert_eq!(encoded.absent.as_deref(), Some("0,2"));
    let data = codec.decoder.decode(&value, None).unwrap().data;
    assert_eq!(data, r#"{"orderId":null,"name":null,"currency":"XXX","quantity":1}"#);
}

#[test]
fn the_newest_schema_that_fits_is_chosen() {
    let mut codec = Codec::new(&[r#"{"name": "a", "type": "long"}"#, r#"{"name": "a", "type": "int"}"#]);
    for (data, id) in [(r#"{"a":1}"#, FIRST_TYPED + 1), (r#"{"a":4294967296}"#, FIRST_TYPED), ("{}", UNTYPED)] {
        assert_eq!(codec.encode(&event(data)).0[..5], [0, 0, 0, 0, id as u8], "{data}");
    }
}

#[test]
fn the_deepest_and_the_largest_stored_events_come_back() {
    let mut codec = Codec::new(&[r#"{"name": "a", "type": ["Data", "string"]}"#]);
    for (key, typed) in [("a", true), ("b", false)] {
        let deepest = (0..64).fold(json!("[\"[{"), |inner, _| json!({key: inner})).to_string();
        assert_eq!(codec.round_trip(&deepest), (typed, deepest));
        let largest = json!({key: "x".repeat(512 * 1024)}).to_string();
        assert_eq!(codec.round_trip(&largest), (typed, largest));
    }
}

#[test]
fn a_schema_that_would_cost_too_much_is_passed_over() {
    let mut alike = Codec::new(&[r#"{"name": "a", "type": ["Data",
        {"type": "record", "name": "Twin", "fields": [{"name": "a", "type": ["Data", "Twin"]}]}]}"#]);
    let fails_last = format!("{}1{}", r#"{"a":"#.repeat(60), "}".repeat(60));
    assert_eq!(alike.round_trip(&fails_last), (false, fails_last));

    let mostly_defaults = json!({"parts": vec![json!({}); 10_000]}).to_string();
    assert_eq!(Codec::new(&[NESTED]).round_trip(&mostly_defaults), (false, mostly_defaults));
}

#[test]
fn a_stub_is_small_and_gives_no_event() {
    let mut codec = Codec::new(&[]);
    let mut large = event(&json!({"a": "x".repeat(1000)}).to_string());
    large.metadata = Some(large.data.clone());
    let mut value = vec![9];
    codec.encoder.encode_stub(&large, &mut value);
    assert!(value.len() < 100);
    assert_eq!(codec.decoder.decode(&value, None), Err(DecodeError::Stub));
}

/// The bytes are what fastavro's `schemaless_writer` gives for these schemas and values.
#[test]
fn fastavro_writes_the_same_bytes_under_an_older_and_a_newer_schema() {
    let older = r#"{"name": "quantity", "type": "int"}, {"name": "price", "type": "string"}"#;
    let newer = format!(
        r#"{{"name": "tags", "type": {{"type": "array", "items": "string"}}, "default": []}}, {older},
           {{"name": "weight", "type": ["null", "double"], "default": null}}"#
    );
    let cases: [(&str, &str, &[u8]); 2] = [
        (older, r#"{"quantity":-2,"price":"-0.001"}"#, b"\x03\x0c-0.001"),
        (
            &newer,
            r#"{"tags":["a","b"],"quantity":-2,"price":"-0.001","weight":0.25}"#,
            b"\x04\x02a\x02b\x00\x03\x0c-0.001\x02\x00\x00\x00\x00\x00\x00\xd0?",
        ),
    ];
    let head: &[u8] =
        b"\x0eorder-1\x06H00000000-0000-0000-0000-000000000007\x0aNoted\xbf\x8d\xb7\x01\x02\x16{\"by\":\"\xc3\xa9\"}";
    for (fields, data, tail) in cases {
        let (mut codec, value) = (Codec::new(&[fields]), [&[0, 0, 0, 0, FIRST_TYPED as u8], head, tail].concat());
        assert_eq!(codec.decoder.decode(&value, None), Ok(event(data)));
        assert_eq!(codec.encode(&event(data)).0, value);
    }
}

#[test]
fn an_encoder_and_a_decoder_may_move_between_threads() {
    let Codec { encoder, decoder } = Codec::new(&[ITEM]);
    let moved = |encoder: Encoder, decoder: Decoder| Codec { encoder, decoder }.round_trip(r#"{"quantity":1}"#);
    let result = std::thread::spawn(move || moved(encoder, decoder)).join().unwrap();
    assert_eq!(result, (true, r#"{"quantity":1}"#.into()));
}
