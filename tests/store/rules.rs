//! One set of rules for what an event may be, whichever way it comes in.

use std::io::Cursor;

use anyhow::Result;
use foldline::eventfile::Reader;
use foldline::{Append, AppendError, NewEvent, Store, Timestamp, Uuid};
use harness::World;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::spellings::Spelled;
use super::{append_as, new_store};
use crate::rig::*;

const SEED: u64 = 1;
const CASES: usize = 1000;

/// What is kept of an event. An id and a time are `None` if the store chose them.
#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
struct Kept {
    kind: String,
    id: Option<Uuid>,
    micros: Option<i64>,
    data: String,
    metadata: Option<String>,
}

impl Kept {
    async fn in_store(world: &World, stream: &str) -> Result<Self> {
        let read = "select type as kind, case when keyed then id end as id, data::text, metadata::text,
                           case when stored_at - occurred_at not between '0' and '1 hour'
                             then (extract(epoch from occurred_at) * 1000000)::bigint end as micros
                    from foldline.events where stream = $1 order by version desc limit 1";
        let kept: Self = sqlx::query_as(read).bind(stream).fetch_one(&world.db).await?;
        // A file's line breaks are not kept.
        let one_line = |text: &str| text.split(['\n', '\r']).map(str::trim_ascii).collect();
        Ok(Self { data: one_line(&kept.data), metadata: kept.metadata.as_deref().map(one_line), ..kept })
    }

    fn in_file(line: String) -> Result<Self, String> {
        let next = Reader::new(Cursor::new(line)).expect("memory is readable").next().expect("there is a line");
        let (_, record) = next.map_err(|bad| bad.cause)?;
        let micros = record.occurred_at.map(Timestamp::as_microsecond);
        Ok(Self { kind: record.kind.into(), id: record.id, micros, data: record.data, metadata: record.metadata })
    }

    async fn as_jsonb(&self, world: &World) -> Result<Self> {
        let print = sqlx::query_as("select $1::jsonb::text, $2::jsonb::text").bind(&self.data).bind(&self.metadata);
        let (data, metadata) = print.fetch_one(&world.db).await?;
        Ok(Self { data, metadata, ..self.clone() })
    }
}

/// The event in Rust's types, if they can hold it.
fn typed(event: &Spelled) -> Option<NewEvent> {
    let [("type", kind), ("data", data)] = &event.members[..] else { return None };
    let (kind, data) = (serde_json::from_str(kind).ok()?, RawValue::from_string(data.clone()).ok()?);
    Some(NewEvent { id: None, kind, occurred_at: None, data, metadata: None })
}

async fn every_way_agrees(world: &World, store: &Store, case: usize, event: &Spelled) -> Result<bool> {
    let in_file = Kept::in_file(event.text(r#""stream":"note-1","#));
    // An event that is alone in its append takes another path than one of several.
    let (before, place) = if case.is_multiple_of(2) { ("", 1) } else { (r#"{"type":"Fine"}, "#, 2) };
    let events = format!("[{before}{}]", event.text(""));
    let about = format!("case {case}: {events:.600}\nthe file's reader: {:.600}", format!("{in_file:?}"));
    for way in ["text", "json", "jsonb"] {
        let stream = format!("note-{way}-{case}");
        match (append_as(&world.db, way, &stream, &events).await, &in_file) {
            (Ok(_), Ok(kept)) => {
                let expected = if way == "jsonb" { kept.as_jsonb(world).await? } else { kept.clone() };
                assert_eq!(Kept::in_store(world, &stream).await?, expected, "{way}, {about}");
            }
            // The cast to jsonb has dropped the key before the call.
            (Ok(_), Err(_)) if way == "jsonb" && event.repeats_a_key => {}
            (Err(refusal), Err(_)) if refusal.starts_with("FL400") => {
                let is_named = refusal.contains(&format!("event {place}: "));
                assert!(is_named || refusal.contains("not JSON"), "{way}: {refusal}, {about}");
            }
            (Err(refusal), Err(_)) => {
                let cast = sqlx::AssertSqlSafe(format!("select $1::{way}"));
                let cast = sqlx::query(cast).bind(&events).execute(&world.db).await;
                assert!(cast.is_err(), "{way} reached the function, which gave {refusal}, {about}");
            }
            (verdict, _) => panic!("{way}: {verdict:?}, {about}"),
        }
    }
    if let Some(typed) = typed(event) {
        let stream = format!("note-rust-{case}");
        match (store.append(&Append::to(&stream, [typed])).await, &in_file) {
            (Ok(_), Ok(kept)) => assert_eq!(&Kept::in_store(world, &stream).await?, kept, "Rust, {about}"),
            (Err(AppendError::Refused(_)), Err(_)) => {}
            (verdict, _) => panic!("Rust: {verdict:?}, {about}"),
        }
    }
    Ok(in_file.is_ok())
}

#[tokio::test]
async fn every_way_in_gives_an_event_the_same_verdict_and_value() -> Result<()> {
    let (world, store) = new_store().await;
    // Thousands of commits need not wait for the disk, on the open connection or on later ones.
    execute(&world, &format!("alter database {} set synchronous_commit = off", world.namespace)).await;
    execute(&world, "set synchronous_commit = off").await;
    let seed = std::env::var("FOLDLINE_SEED").map_or(Ok(SEED), |seed| seed.parse())?;
    let (mut seeds, mut taken) = (StdRng::seed_from_u64(seed), 0);
    for case in 0..CASES {
        taken += usize::from(every_way_agrees(&world, &store, case, &Spelled::from_seed(seeds.random())).await?);
    }
    assert!((CASES / 4..CASES * 3 / 4).contains(&taken), "{taken} of {CASES} were taken, which tests only one side");
    Ok(())
}

#[tokio::test]
async fn each_spelling_of_a_time_is_the_moment_that_it_names() -> Result<()> {
    let (world, store) = new_store().await;
    for (index, (spelled, moment)) in [
        ("2025-03-01T08:26Z", "2025-03-01T08:26:00Z"),
        ("2025-03-01T08:26:00+0000", "2025-03-01T08:26:00Z"),
        ("2025-03-01 08:26:00,5-03", "2025-03-01T11:26:00.5Z"),
        ("20250301t082600z", "2025-03-01T08:26:00Z"),
        ("2025-03-01T08:26+01:00[Europe/Paris]", "2025-03-01T07:26:00Z"),
        ("2024-02-28T24:00:00Z", "2024-02-29T00:00:00Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z"),
        ("2024-12-31T23:59:59.999999999999Z", "2024-12-31T23:59:59.999999Z"),
    ]
    .into_iter()
    .enumerate()
    {
        let stream = format!("note-{index}");
        world.append(&stream, json!([{"type": "T", "data": null, "occurredAt": spelled}])).await;
        let stored = store.read_stream(&stream).await?.remove(0);
        assert_eq!((stored.occurred_at.to_string().as_str(), stored.data.as_str()), (moment, "{}"), "{spelled}");
    }
    Ok(())
}

#[tokio::test]
async fn text_keeps_the_order_of_its_keys_and_may_not_repeat_one() -> Result<()> {
    let (world, store) = new_store().await;
    let card = r#"{"$type":"Card","Id":1}"#;
    let events = format!(r#"[{{"type":"T","data":{card},"metadata":{card}}}]"#);
    execute(&world, &format!("select foldline.append('note-1', 0, '{events}')")).await;
    execute(&world, &format!("select foldline.append('note-1', 1, '{events}'::json)")).await;
    let stored = store.read_stream("note-1").await?;
    assert!(stored.iter().all(|event| event.data == card && event.metadata.as_deref() == Some(card)), "{stored:?}");

    // Escapes take this past the limit on size, and it sheds them.
    let long = |letter: &str| format!(r#"{{"$type":"{}","Id":null}}"#, letter.repeat(100_000));
    let escaped = NewEvent::new("T", &RawValue::from_string(long(r"\u00e9"))?)?;
    store.append(&Append::to("note-2", [escaped])).await?;
    let line = format!(r#"{{"stream":"note-3","type":"T","data":{}}}"#, long(r"\u00e9"));
    store.import(Reader::new(Cursor::new(line))?).await?;
    for stream in ["note-2", "note-3"] {
        assert!(store.read_stream(stream).await?[0].data == long("é"), "{stream}");
    }

    for data in [r#"{"a":1,"a":2}"#, r#"{"b":[{"a":1,"\u0061":1}]}"#, r#"{"a":1,"a":"\u003a"}"#] {
        let events = format!(r#"[{{"type":"T"}},{{"type":"T","data":{data}}}]"#);
        let refusal = append_as(&world.db, "json", "note-4", &events).await;
        assert_eq!(refusal, Err(r#"FL400 cannot append to 'note-4': event 2: the key "a" is given twice"#.into()));
    }
    Ok(())
}

#[tokio::test]
async fn an_event_may_say_where_it_belongs_only_if_the_call_agrees() {
    let (world, _) = new_store().await;
    world.append("note-1", json!([bare("T")])).await;
    let with = |member: &str, value: Value| json!([{"type": "T", member: value}]);
    for (member, value) in [("stream", json!("note-2")), ("version", json!(1)), ("priority", json!("low"))] {
        let refusal = super::append(&world.db, "note-1", None, &with(member, value)).await.unwrap_err();
        assert!(refusal.starts_with("FL400") && refusal.contains(&format!("event 1: its {member} is")), "{refusal}");
    }
    assert_eq!(world.append("note-1", with("version", json!("2"))).await, 2);

    let exported = world.foldline(&["export"]).await;
    let (copy, _) = new_store().await;
    let lines = format!("[{}]", Vec::from_iter(exported.lines()).join(","));
    assert_eq!(append_as(&copy.db, "text", "note-1", &lines).await, Ok(2));
    assert_eq!(copy.foldline(&["export"]).await, exported);
}

#[tokio::test]
async fn an_event_that_was_appended_on_several_lines_is_exported_on_one() {
    let (world, _) = new_store().await;
    append_as(&world.db, "text", "note-1", "[{\"type\": \"T\", \"data\": {\r\n  \"b\": 1,\n  \"a\": 2\n}}]")
        .await
        .unwrap();
    let exported = world.foldline(&["export"]).await;
    assert!(exported.lines().count() == 1 && exported.ends_with("\"data\":{\"b\": 1,\"a\": 2}}\n"), "{exported}");
}
