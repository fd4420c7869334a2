use anyhow::Result;
use foldline::{Append, AppendError, Lane, NewEvent, Store, Timestamp, Uuid};
use futures_util::future::join_all;
use harness::{Proxy, until};
use serde_json::{Value, json};

use super::{append, new_store, note};
use crate::rig::*;

const COUNT: &str = "select count(*) from foldline.events";

#[tokio::test]
async fn an_append_needs_the_expected_version_and_returns_the_new_one() -> Result<()> {
    let (world, store) = new_store().await;
    assert_eq!(append(&world.db, "order-1", Some(0), &sale()).await, Ok(3));
    assert_eq!(append(&world.db, "order-1", Some(3), &sale()).await, Ok(6));
    assert_eq!(append(&world.db, "order-1", None, &sale()).await, Ok(9));
    for wrong in [0, 8, 10] {
        let refusal = append(&world.db, "order-1", Some(wrong), &sale()).await;
        assert_eq!(refusal, Err(format!("FL409 'order-1' is at version 9, not {wrong}")));
    }
    assert_eq!(store.append(&Append::to("order-1", [note()]).expecting(9)).await?, 10);
    let stale = store.append(&Append::to("order-1", [note()]).expecting(9)).await;
    assert!(matches!(stale, Err(AppendError::WrongVersion { actual: 10 })), "{stale:?}");
    assert_eq!(number(&world, COUNT).await, 10);
    Ok(())
}

#[tokio::test]
async fn an_append_commits_and_rolls_back_with_the_writes_beside_it() -> Result<()> {
    let (world, store) = new_store().await;
    let mut undone = hold(&world, "create table beside ()").await;
    store.append_in(&mut undone, &Append::to("note-1", [note()])).await?;
    undone.rollback().await?;
    assert_eq!(store.read_stream("note-1").await?, []);

    let mut kept = hold(&world, "create table beside ()").await;
    assert_eq!(store.append_in(&mut kept, &Append::to("note-1", [note()]).expecting(0)).await?, 1);
    assert_eq!(store.read_stream("note-1").await?, []);
    kept.commit().await?;
    assert_eq!(store.read_stream("note-1").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn an_event_is_read_back_as_it_was_given() -> Result<()> {
    let (world, store) = new_store().await;
    let (id, stream, before) = (Uuid::new_v4(), "note-a-b 'é\"; --", Timestamp::now());
    let data = r#"{"exact": 12345678901234567890.0001, "text": "é\n\"'"}"#;
    let events = format!(
        r#"[{{"id": "{id}", "type": "Any thing", "data": {data}, "metadata": {{"correlationId": "c"}},
              "occurredAt": "1999-12-31T23:59:59.9999999+01:00"}}, {{"type": "Bare", "data": {{}}}}]"#
    );
    sqlx::query("select foldline.append($1, 0, $2::jsonb)").bind(stream).bind(events).execute(&world.db).await?;

    let [given, bare] = &store.read_stream(stream).await?[..] else { panic!("two events") };
    assert_eq!((given.stream.as_str(), given.version, given.id, given.kind.as_str()), (stream, 1, id, "Any thing"));
    assert_eq!(given.occurred_at.to_string(), "1999-12-31T22:59:59.999999Z");
    assert!(given.data.contains("12345678901234567890.0001"), "{}", given.data);
    assert_eq!(serde_json::from_str::<Value>(&given.data)?, serde_json::from_str::<Value>(data)?);
    assert_eq!(given.metadata.as_deref(), Some(r#"{"correlationId": "c"}"#));
    assert!(bare.version == 2 && !bare.id.is_nil() && bare.metadata.is_none() && bare.occurred_at >= before);
    Ok(())
}

#[tokio::test]
async fn a_stream_keeps_the_lane_of_its_first_event() -> Result<()> {
    let (world, store) = new_store().await;
    execute(&world, r#"select foldline.append('note-low', 0, '[{"type":"A","data":{}}]', priority => 'low')"#).await;
    store.append(&Append::to("note-high", [note()])).await?;
    store.append(&Append::to("note-low", [note()])).await?;
    store.append(&Append { priority: Lane::Low, ..Append::to("note-high", [note()]) }).await?;
    let lanes = Vec::from_iter(store.read_all(0, 10).await?.iter().map(|each| each.lane));
    assert_eq!(lanes, [Lane::Low, Lane::High, Lane::Low, Lane::High]);
    Ok(())
}

fn keyed_notes(count: usize) -> Vec<NewEvent> {
    Vec::from_iter((0..count).map(|_| NewEvent { id: Some(Uuid::new_v4()), ..note() }))
}

#[tokio::test]
async fn repeating_a_whole_append_adds_nothing_and_returns_the_first_result() -> Result<()> {
    let (world, store) = new_store().await;
    let first = Append::to("note-1", keyed_notes(2)).expecting(0);
    for version in join_all([(); 8].map(|()| store.append(&first))).await {
        assert_eq!(version?, 2);
    }
    store.append(&Append::to("note-1", [note()])).await?;
    assert_eq!(store.append(&first).await?, 2);
    assert_eq!(append(&world.db, "note-1", None, &json!(first.events)).await, Ok(2));

    let in_part = store.append(&Append::to("note-1", [first.events[1].clone(), keyed_notes(1).remove(0)])).await;
    assert!(matches!(in_part, Err(AppendError::Refused(_))), "{in_part:?}");
    assert_eq!(number(&world, COUNT).await, 3);
    Ok(())
}

#[tokio::test]
async fn a_stored_id_is_a_repeat_only_with_the_same_type_and_data() {
    let (world, _) = new_store().await;
    let first = json!({"id": Uuid::new_v4(), "type": "Deposited", "data": {"amount": 5, "to": "a"}});
    let with = |member: &str, value: Value| {
        let mut event = first.clone();
        event[member] = value;
        json!([event])
    };
    world.append("account-1", json!([first])).await;
    for expected in [Some(0), Some(1), None] {
        let again = async |events| append(&world.db, "account-1", expected, &events).await;
        assert_eq!(again(with("occurredAt", json!("2030-01-01T00:00:00Z"))).await, Ok(1));
        assert_eq!(again(with("metadata", json!({"traceparent": "new"}))).await, Ok(1));
        assert_eq!(again(with("data", json!({"to": "a", "amount": 5.0}))).await, Ok(1));
        for (events, cause) in [
            (with("type", json!("Withdrawn")), "version 1, which has another type"),
            (with("data", json!({"amount": 6, "to": "a"})), "version 1, which has other data"),
            (with("occurredAt", json!("soon")), "RFC 3339"),
        ] {
            let refusal = again(events).await.unwrap_err();
            assert!(
                refusal.starts_with("FL400") && refusal.contains("event 1: ") && refusal.contains(cause),
                "{refusal}"
            );
        }
    }
    assert_eq!(number(&world, COUNT).await, 1);
}

#[tokio::test]
async fn racing_appends_to_one_stream_have_one_winner() -> Result<()> {
    let (world, store) = new_store().await;
    for round in 0..20 {
        let next = Append::to("note-1", [note(), note()]).expecting(2 * round);
        let results = join_all([(); 8].map(|()| store.append(&next))).await;
        let lost = results.iter().filter(|result| matches!(result, Err(AppendError::WrongVersion { .. }))).count();
        assert_eq!((results.iter().flatten().count(), lost), (1, 7), "{results:?}");
    }
    let at_any_version = Append::to("note-1", [note(), note()]);
    futures_util::future::try_join_all([(); 30].map(|()| store.append(&at_any_version))).await?;
    assert!(store.read_stream("note-1").await?.iter().map(|event| event.version).eq(1..=100));
    assert_eq!(number(&world, COUNT).await, 100);
    Ok(())
}

#[tokio::test]
async fn an_append_whose_commit_went_unanswered_is_stored_once_when_repeated() -> Result<()> {
    let (world, direct) = new_store().await;
    let proxy = Proxy::to(&world.settings["DATABASE_URL"]).await;
    let (store, request) = (Store::at(proxy.url())?, Append::to("note-1", keyed_notes(2)).expecting(0));
    let stall_commits = "
        create function stall() returns trigger language plpgsql as
          $$ begin perform pg_advisory_xact_lock(1); return null; end $$;
        create constraint trigger stall after insert on foldline.events initially deferred
          for each row execute function stall()";
    execute(&world, stall_commits).await;
    let gate = hold(&world, "select pg_advisory_xact_lock(1)").await;

    let lose_the_reply = async {
        blocked(&world, "foldline.append").await;
        proxy.cut();
    };
    let (unanswered, ()) = tokio::join!(store.append(&request), lose_the_reply);
    assert!(matches!(unanswered, Err(AppendError::Store(_))), "{unanswered:?}");
    gate.commit().await?;
    until("the commit lands", async || number(&world, COUNT).await == 2).await;

    assert_eq!(direct.append(&request).await?, 2);
    assert_eq!(number(&world, COUNT).await, 2);
    Ok(())
}

#[tokio::test]
async fn racing_repeats_of_one_append_all_get_its_result() -> Result<()> {
    let (world, store) = new_store().await;
    for round in 1..=50 {
        let repeated = Append::to("note-1", keyed_notes(2));
        futures_util::future::try_join_all([(); 8].map(|()| store.append(&repeated))).await?;
        assert_eq!(number(&world, COUNT).await, 2 * round);
    }
    Ok(())
}

#[tokio::test]
async fn an_append_that_is_given_up_leaves_no_backend_waiting() -> Result<()> {
    let (world, store) = new_store().await;
    let _lock = hold(&world, "lock table foldline.events").await;
    let request = Append::to("note-1", [note()]);
    tokio::select! {
        stored = store.append(&request) => panic!("{stored:?}"),
        _ = blocked(&world, "foldline.append") => {}
    }
    let waiting =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    harness::until("the backend has gone", async || number(&world, waiting).await == 0).await;
    Ok(())
}
