use std::collections::BTreeSet;

use foldline_avro::{
    Decoder, Encoder, check_compatible, record_schema, same_schema, stub_schema, subject, untyped_schema,
};

use crate::{ITEM, NESTED, data_schema};

fn field(of_type: &str) -> String {
    format!(r#"{{"name": "a", "type": {of_type}}}"#)
}

fn compatible(earlier: &[&str], new: &str) -> Result<(), String> {
    let earlier: Vec<_> = earlier.iter().map(|fields| data_schema(fields)).collect();
    let earlier: Vec<_> = earlier.iter().map(String::as_str).collect();
    check_compatible(&earlier, &data_schema(new)).map_err(|error| error.to_string())
}

#[test]
fn every_event_type_gets_a_subject_of_its_own() {
    let subject_of = |kind| subject(&record_schema("order", kind, &data_schema(ITEM)).unwrap()).unwrap();
    assert_eq!(subject_of("OrderCreated"), "foldline.event.order.OrderCreated");
    let kinds = ["Data", "a.b", "a-b", "a_b", "a_2Eb", "_a_2Eb", "", "_", "1", "_1", "string", "注文", "a\"b"];
    assert_eq!(BTreeSet::from_iter(kinds.map(subject_of)).len(), kinds.len());
}

#[test]
fn a_type_with_no_exact_json_form_is_refused_by_its_field() {
    for inexact in [
        r#""bytes""#,
        r#"["null", {"type": "fixed", "name": "F", "size": 2}]"#,
        r#"{"type": "map", "values": {"type": "bytes", "logicalType": "decimal", "precision": 4}}"#,
        r#"{"type": "fixed", "name": "F", "size": 12, "logicalType": "duration"}"#,
    ] {
        let inner = format!(r#"{{"type": "record", "name": "Inner", "fields": [{{"name": "b", "type": {inexact}}}]}}"#);
        let error = record_schema("order", "Noted", &data_schema(&field(&inner))).unwrap_err().to_string();
        assert!(error.starts_with("data.a.b: ") && error.contains("no exact JSON form"), "{error}");
    }
}

#[test]
fn a_data_schema_must_be_a_record() {
    for (schema, cause) in [(r#""string""#, "must be a record"), ("{", "not a valid Avro schema")] {
        assert!(record_schema("order", "Noted", schema).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn the_schema_of_some_other_record_is_refused_rather_than_misread() {
    let untyped = untyped_schema();
    for other in [
        data_schema(ITEM),
        r#""string""#.into(),
        untyped.replace("timestamp-micros", "timestamp-millis"),
        untyped.replace(r#""name":"stream""#, r#""name":"river""#),
        untyped.replace(r#""name":"data""#, r#""name":"payload""#),
    ] {
        assert!(Decoder::default().add(1, &other).unwrap_err().to_string().contains("not the schema of a Foldline"));
    }
    assert!(Encoder::new(1, 2).add("order", "Noted", 3, &untyped).is_err());
}

#[test]
fn schemas_are_the_same_if_they_read_the_same_bytes_alike() {
    let plain = data_schema(&field(r#""long""#));
    assert!(same_schema(&plain, &data_schema(r#"{"doc": "Any.", "type": {"type": "long"}, "name": "a"}"#)));
    assert!(!same_schema(&plain, &plain.replace(r#""a""#, r#""b""#)));
    assert!(!same_schema(&plain, &data_schema(&field(r#"{"type": "long", "logicalType": "time-micros"}"#))));
    assert!(!same_schema(&untyped_schema(), &stub_schema()));
    assert!(!same_schema("{", "{"));
}

#[test]
fn a_change_that_every_reader_survives_is_allowed() {
    let grown = format!(r#"{NESTED}, {{"name": "note", "type": "string", "default": ""}}"#);
    assert_eq!(compatible(&[NESTED], &grown), Ok(()));
    assert_eq!(compatible(&[&grown], NESTED), Ok(()));
    assert_eq!(compatible(&[&field(r#"["null", "int"]"#)], &field(r#"["int", "null"]"#)), Ok(()));
    let open = field(r#"{"type": "enum", "name": "E", "symbols": ["A", "B"], "default": "A"}"#);
    assert_eq!(compatible(&[&open], &open.replace(r#""B""#, r#""B", "C""#)), Ok(()));
}

#[test]
fn a_change_that_breaks_a_reader_is_refused_by_its_field() {
    let (new_fails, old_fails) = ("the new schema could not read version 1", "version 1 could not read the new schema");
    let closed = field(r#"{"type": "enum", "name": "E", "symbols": ["A"]}"#);
    let millis = field(r#"{"type": "long", "logicalType": "timestamp-millis"}"#);
    for (old, new, side, cause) in [
        (String::new(), field(r#""int""#), new_fails, "data.a is not written"),
        (field(r#""int""#), String::new(), old_fails, "data.a is not written"),
        (field(r#""int""#), field(r#""long""#), old_fails, "data.a may be written as long, but is read as int"),
        (field(r#""int""#), field(r#"["null", "int"]"#), old_fails, "data.a may be written as null"),
        (closed.clone(), closed.replace(r#""A""#, r#""A", "B""#), old_fails, "data.a may be written as B"),
        (closed.clone(), closed.replace(r#""E""#, r#""F""#), new_fails, "data.a may be written as enum E"),
        (millis.clone(), millis.replace("millis", "micros"), new_fails, "data.a may be written as TimestampMillis"),
        (NESTED.into(), NESTED.replace(r#""int", "default""#, r#""long", "default""#), old_fails, "data.box.depth"),
    ] {
        let error = compatible(&[&old], &new).unwrap_err();
        assert!(error.starts_with(&format!("{side}: {cause}")), "{error}");
    }
}

#[test]
fn compatibility_is_with_every_earlier_version() {
    let (first, third) =
        (r#"{"name": "a", "type": "int", "default": 0}"#, r#"{"name": "a", "type": "string", "default": ""}"#);
    assert_eq!(compatible(&[""], third), Ok(()));
    assert!(compatible(&["", first, ""], third).unwrap_err().contains("version 2: data.a"));
}
