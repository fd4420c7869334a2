//! `foldline.append` runs in the application's session, under its isolation level, settings and role.

use anyhow::Result;
use foldline::Uuid;
use harness::{World, checkout_file};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use super::{append, append_as, new_store};
use crate::rig::*;

#[tokio::test]
async fn appends_to_distinct_new_streams_do_not_fail_to_serialize() -> Result<()> {
    let (world, _) = new_store().await;
    world.append("note-0", json!([bare("T")])).await;
    let mut streams = (1..).map(|number| format!("note-{number}"));
    for level in ["serializable", "repeatable read"] {
        for (expected, is_keyed) in [(Some(0), false), (Some(0), true), (None, false), (None, true)] {
            // All four are open at once and the last commits first, which is the worst case.
            let mut writers = Vec::new();
            for stream in streams.by_ref().take(4) {
                let mut writer = hold(&world, &format!("set transaction isolation level {level}")).await;
                let events = json!([{"type": "T", "id": is_keyed.then(Uuid::new_v4)}, bare("T")]);
                assert_eq!(append(&mut *writer, &stream, expected, &events).await, Ok(2));
                writers.push(writer);
            }
            for writer in writers.into_iter().rev() {
                writer.commit().await?;
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn under_a_snapshot_a_lost_race_is_40001_and_its_retry_sees_the_winner() -> Result<()> {
    let (world, _) = new_store().await;
    for level in ["serializable", "repeatable read"] {
        let (stream, begin) = (format!("note-{level}"), format!("set transaction isolation level {level}; select 1"));
        let keyed = json!([{"type": "T", "id": Uuid::new_v4()}]);
        let mut late = hold(&world, &begin).await;
        world.append(&stream, keyed.clone()).await;
        let lost = append(&mut *late, &stream, None, &keyed).await.unwrap_err();
        assert!(lost.starts_with("40001"), "{lost}");

        let mut retry = hold(&world, &begin).await;
        assert_eq!(append(&mut *retry, &stream, Some(0), &keyed).await, Ok(1));
        assert_eq!(append(&mut *retry, &stream, None, &json!([bare("T")])).await, Ok(2));
        assert_eq!(append(&mut *retry, &stream, None, &json!([{"type": "T", "version": 3}])).await, Ok(3));
        assert!(append(&mut *retry, &stream, Some(0), &json!([])).await.unwrap_err().starts_with("FL409"));
    }
    Ok(())
}

#[tokio::test]
async fn no_setting_of_the_session_changes_what_is_stored() -> Result<()> {
    let (world, store) = new_store().await;
    let escaped = format!(r#"{{"z":"\"{}","a":null}}"#, r"\u0078".repeat(100_000));
    let events = format!(
        r#"[{{"type":"T","id":"urn:uuid:{}","occurredAt":"2025-03-01T08:26:00.1234567Z","data":{{"b":"\\","a":1}}}},
            {{"type":"T","occurredAt":"0012-03-01T08:26+0100","data":{escaped}}}]"#,
        Uuid::new_v4()
    );
    for (index, setting) in [
        "standard_conforming_strings = off",
        "search_path = ''",
        "search_path = foldline, public, pg_catalog",
        "timezone = 'Pacific/Chatham'",
        "timezone_abbreviations = 'Australia'",
        "datestyle = 'ISO, DMY'",
        "intervalstyle = sql_standard",
        "array_nulls = off",
        "transform_null_equals = on",
        "plan_cache_mode = force_generic_plan",
        "plpgsql.extra_errors = 'all'",
    ]
    .into_iter()
    .enumerate()
    {
        // A session reads a function's text once, so each setting gets its own.
        let mut session = PgConnection::connect(&world.settings["DATABASE_URL"]).await?;
        session.execute(AssertSqlSafe(format!("set {setting}"))).await?;
        let stream = format!("note{index}-1");
        assert_eq!(append_as(&mut session, "text", &stream, &events).await, Ok(2), "{setting}");
        let [first, second] = &store.read_stream(&stream).await?[..] else { panic!("two events") };
        let times = [first, second].map(|event| event.occurred_at.to_string());
        assert_eq!(times, ["2025-03-01T08:26:00.123456Z", "0012-03-01T07:26:00Z"], "{setting}");
        assert!(first.data == r#"{"b":"\\","a":1}"# && second.data == escaped.replace(r"\u0078", "x"), "{setting}");
    }
    Ok(())
}

#[tokio::test]
async fn a_stream_name_may_come_from_a_column_with_its_own_collation() {
    let (world, _) = new_store().await;
    let from_a_table = r#"
        create table orders (name text collate "POSIX", events text collate "POSIX");
        insert into orders values ('note-1', '[{"type":"T"}]'), ('note-1', '[{"type":"T"}]');
        select foldline.append(name, null, events), foldline.append(name, null, events::jsonb) from orders"#;
    execute(&world, from_a_table).await;
    assert_eq!(number(&world, "select max(version) from foldline.events").await, 4);
}

#[tokio::test]
async fn a_role_that_may_only_read_and_insert_events_appends_in_every_form() -> Result<()> {
    let (world, _) = new_store().await;
    let role = format!("{}_writer", world.namespace);
    let grants = format!(
        "create role {role}; grant usage on schema foldline to {role};
         grant select, insert on foldline.events, foldline.categories to {role}; set local role {role}"
    );
    // The role goes with the transaction.
    let mut writer = hold(&world, &grants).await;
    let events = json!([{"type": "T", "id": Uuid::new_v4(), "occurredAt": "2025-03-01T08Z", "metadata": {}}]);
    for way in ["text", "json", "jsonb"] {
        assert_eq!(append_as(&mut *writer, way, "note-1", &events.to_string()).await, Ok(1));
    }
    Ok(())
}

#[tokio::test]
async fn the_forms_of_append_are_open_to_those_who_had_the_first_and_to_nobody_else() {
    let world = World::new().await;
    let migration = |name: &str| checkout_file(&format!("shared/postgres/migrations/{name}.sql"));
    let (writer, other) = (format!("{}_writer", world.namespace), format!("{}_other", world.namespace));
    let upgrade = format!(
        "create schema foldline; {}
         create role {writer}; create role {other};
         revoke all on function foldline.append from public; grant execute on function foldline.append to {writer};
         alter default privileges grant execute on functions to {other}; {}",
        migration("1_events"),
        migration("7_append")
    );
    let mut upgraded = hold(&world, &upgrade).await;
    for (role, forms) in [(writer, 3_i64), (other, 0)] {
        let open =
            "select count(*) from pg_proc where proname = 'append' and has_function_privilege($1, oid, 'execute')";
        let open: i64 = sqlx::query_scalar(open).bind(&role).fetch_one(&mut *upgraded).await.unwrap();
        assert_eq!(open, forms, "{role}");
    }
}
