use anyhow::Result;
use foldline::limits::{APPEND_EVENTS, EVENT_BYTES, NAME_BYTES, NESTING_LEVELS};
use foldline::{Append, AppendError, NewEvent};
use serde_json::{Value, json};

use super::{append, new_store};
use crate::rig::*;

fn with_data(data: Value) -> Value {
    json!([bare("Fine"), {"type": "T", "data": data}])
}

/// An event whose type and data take this many bytes in the store.
fn of_bytes(bytes: usize) -> Value {
    with_data(json!({"a": "x".repeat(bytes - r#"T{"a": ""}"#.len())}))
}

fn of_levels(levels: usize, wrap: fn(Value) -> Value) -> Value {
    with_data(json!({"a": (1..levels).fold(json!(0), |inner, _| wrap(inner))}))
}

#[tokio::test]
async fn each_limit_is_reached_and_then_refused_with_the_limit_and_the_size() {
    let (world, _) = new_store().await;
    type Case = fn(usize) -> (String, Value);
    let cases: [(usize, Case); 6] = [
        (EVENT_BYTES, |bytes| ("note-bytes".into(), of_bytes(bytes))),
        (NESTING_LEVELS, |levels| ("note-arrays".into(), of_levels(levels, |inner| json!([inner])))),
        (NESTING_LEVELS, |levels| ("note-objects".into(), of_levels(levels, |inner| json!({"": inner})))),
        (NAME_BYTES, |bytes| (format!("note-{}", "x".repeat(bytes - 5)), with_data(json!({})))),
        (NAME_BYTES, |bytes| ("note-id".into(), with_data(json!({"customerId": "x".repeat(bytes)})))),
        (APPEND_EVENTS, |events| ("note-events".into(), json!(vec![bare("T"); events]))),
    ];
    for (limit, case) in cases {
        let (stream, events) = case(limit + 1);
        let refusal = append(&world.db, &stream, Some(0), &events).await.expect_err(&stream);
        let names_both =
            refusal.contains(&format!(" {} ", limit + 1)) && refusal.ends_with(&format!("limit is {limit}"));
        assert!(refusal.starts_with("FL400") && names_both, "{refusal}");
        // It expects a new stream, so the refused append has stored nothing.
        let (stream, events) = case(limit);
        append(&world.db, &stream, Some(0), &events).await.expect(&stream);
    }
}

#[tokio::test]
async fn categories_are_limited_and_those_that_exist_go_on() {
    let (world, _) = new_store().await;
    execute(&world, r#"select foldline.append('c' || n || '-1', 0, '[{"type":"T"}]') from generate_series(1, 200) n"#)
        .await;
    let refusal = append(&world.db, "another-1", Some(0), &sale()).await;
    assert_eq!(refusal, Err("FL400 'another' would be category 201, and the limit is 200".into()));
    assert_eq!(append(&world.db, "c200-2", Some(0), &sale()).await, Ok(3));
}

#[tokio::test]
async fn a_malformed_append_is_refused_with_its_cause_and_stores_nothing() -> Result<()> {
    let (world, store) = new_store().await;
    let second = |event: Value| json!([bare("Fine"), event]);
    let mut cases = vec![
        ("note-1", json!({}), "must be a JSON array"),
        ("note-1", second(json!({"data": {}})), "event 2: it needs a type"),
        ("note-1", second(json!(7)), "event 2: it needs a type"),
        ("note-1", second(json!({"type": "T", "data": []})), "event 2: its data and metadata must be JSON objects"),
        ("note-1", second(json!({"type": "T", "payload": {}})), "event 2: it may have only"),
        ("note-1", second(json!({"type": "T", "occurredAt": "yesterday"})), "event 2: occurredAt must be RFC 3339"),
        (
            "note-1",
            second(json!({"type": "T", "occurredAt": "2023-02-30T00:00:00Z"})),
            "event 2: occurredAt is 2023-02-30",
        ),
        ("note-1", second(json!({"type": "T", "id": "seven"})), "event 2: its id must be a uuid"),
        ("note-1", json!(vec![json!({"type": "T", "id": foldline::Uuid::nil()}); 2]), "event 2: an earlier event"),
    ];
    cases.extend(["note", "note-", "-1", "Note-1", "9a-1", "a.b-1"].map(|name| (name, sale(), "<category>-<id>")));
    for (stream, events, cause) in cases {
        let refusal = append(&world.db, stream, None, &events).await.expect_err(cause);
        assert!(refusal.starts_with("FL400") && refusal.contains(cause), "{refusal}");
    }

    for text in [r#""a\u0000b""#.to_owned(), r#""\ud800""#.into(), format!("\"{}\"", "x".repeat(10_000))] {
        let data = serde_json::value::RawValue::from_string(format!(r#"{{"customerId": {text}}}"#))?;
        let refusal = store.append(&Append::to("order-1", [NewEvent::new("OrderCreated", &data)?])).await;
        assert!(matches!(refusal, Err(AppendError::Refused(_))), "{refusal:?}");
    }
    assert_eq!(number(&world, "select count(*) from foldline.events").await, 0);
    Ok(())
}
