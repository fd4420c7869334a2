//! What an ordinary Postgres has and does: publications, settings, read-only spells, a full disk, a stale sequence.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::Result;
use foldline_servers::{Kind, Server};
use harness::{Launch, Model, TOKEN, World, until};
use serde_json::json;

use super::*;

const END_CONNECTIONS: &str = "select pg_terminate_backend(pid) from pg_stat_activity
    where datname = current_database() and application_name like 'foldline%'";

#[tokio::test]
async fn a_publication_of_all_tables_stops_nothing() -> Result<()> {
    let cluster = Server::started(Kind::Postgres, &[("wal_level", "logical")])?;
    for is_first in [true, false] {
        let world = postgres_only(World::with(cluster.settings()).await);
        if !is_first {
            world.foldline(&["migrate"]).await;
        }
        execute(&world, "create publication cdc for all tables").await;
        let _run = shop(&world).await;
        execute(&world, "truncate foldline_stats_g1.orders_view").await;
        world.converges(Model::POSTGRES).await;
        world.foldline(&["rebuild", "--all"]).await;
        world.foldline(&["rollback", "--all"]).await;
        crate::toolkit::tables::replaces_several_rows(&world, &crate::toolkit::support::servers(&world).await).await;
    }
    Ok(())
}

#[tokio::test]
async fn any_usual_setting_of_a_database_is_borne() -> Result<()> {
    let world = postgres_only(World::new().await);
    // The test's own connection is older than the settings.
    let mut observer = world.db.acquire().await?.detach();
    for setting in [
        "statement_timeout = 300",
        "transaction_timeout = 600",
        "idle_in_transaction_session_timeout = 100",
        "idle_session_timeout = 1000",
        "lock_timeout = 1",
        "default_transaction_isolation = serializable",
        "search_path = ''",
        "standard_conforming_strings = off",
        "quote_all_identifiers = on",
        "array_nulls = off",
        "datestyle = 'SQL, DMY'",
        "timezone = 'Pacific/Kiritimati'",
    ] {
        let set = format!("alter database {} set {setting}", world.namespace);
        sqlx::raw_sql(AssertSqlSafe(set)).execute(&mut observer).await?;
    }
    world.foldline(&["migrate"]).await;
    let mut run = world.launch("foldline").args(["run"]).spawn();

    let mut import = Command::new(Launch::path_of("foldline"));
    let mut import = import.args(["import", "-"]).envs(&world.settings).stdin(Stdio::piped()).spawn()?;
    let mut pipe = import.stdin.take().expect("a pipe");
    let file = world.foldline(&["generate", "--orders", "20"]).await;
    pipe.write_all(file.as_bytes())?;
    let outlasted = "select from pg_stat_activity
        where datname = current_database() and query like 'copy%' and state = 'active' and query_start < now() - interval '1s'";
    until("the import has outlasted every timeout", async || sqlx::query(outlasted).fetch_one(&mut observer).await)
        .await;
    drop(pipe);
    assert!(import.wait()?.success());

    for command in [&["wait"][..], &["rebuild", "--all"], &["verify"], &["doctor"]] {
        world.foldline(command).await;
    }
    let report = reqwest::Client::builder().no_proxy().build()?.get(run.url("api").await + "/orders/1?from=postgres");
    report.bearer_auth(TOKEN).send().await?.error_for_status()?;
    let reset = format!("alter database {} reset all", world.namespace);
    sqlx::raw_sql(AssertSqlSafe(reset)).execute(&mut observer).await?;
    assert_eq!(world.differences(Model::POSTGRES).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_read_only_spell_is_named_and_then_everything_recovers() -> Result<()> {
    let world = kafka_world().await;
    let mut run = shop(&world).await;
    let order = reqwest::Client::builder().no_proxy().build()?.post(run.url("api").await + "/orders");
    let order = order.bearer_auth(TOKEN).json(&json!({}));
    let mut admin = world.db.acquire().await?.detach();
    let spell = format!("alter database {} set default_transaction_read_only = on", world.namespace);
    for sql in [&spell, END_CONNECTIONS] {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut admin).await?;
    }
    for _ in 0..30 {
        assert_eq!(order.try_clone().expect("a body in memory").send().await?.status(), 503);
    }
    trouble_is_named(&world, "relay", "read-only").await;
    trouble_is_named(&world, "stats", "read-only").await;

    let end = format!("alter database {} reset default_transaction_read_only", world.namespace);
    sqlx::raw_sql(AssertSqlSafe(end)).execute(&mut admin).await?;
    until("orders are taken", async || order.try_clone().expect("a body in memory").send().await?.error_for_status())
        .await;
    world.foldline(&["wait"]).await;
    assert_eq!(world.differences(Model::POSTGRES).await?, [""; 0]);
    Ok(())
}

/// Filling a file system takes root, so triggers give the server's error for each write that a runner makes.
#[tokio::test]
async fn the_status_names_a_full_disk() {
    let world = postgres_only(World::new().await);
    let _run = shop(&world).await;
    let mut fill = "create function no_space() returns trigger language plpgsql as $$ begin
        raise disk_full using message = 'could not extend file: No space left on device'; end $$;"
        .to_owned();
    for table in ["leases", "troubles", "journal"] {
        fill += &format!(
            "create trigger no_space before insert or update on foldline.{table} execute function no_space();"
        );
    }
    execute(&world, &fill).await;
    sell(&world, "b", 1).await;
    let leased = "select count(*) from foldline.leases where expires_at > now() - interval '2 seconds'";
    until("the leases have run out", async || number(&world, leased).await == 0).await;
    let stats = status_of(&world, "stats").await;
    assert!(stats["state"] != "stopped" && stats["troubles"].to_string().contains("the disk is full"), "{stats}");

    until("there is room", async || sqlx::raw_sql("drop function no_space cascade").execute(&world.db).await).await;
    world.converges(Model::POSTGRES).await;
    until("the trouble is gone", async || status_of(&world, "stats").await["troubles"] == json!([])).await;
}

/// Leaves the first and third numbers as holes that the journal has forgotten.
async fn with_forgotten_holes() -> (World, Process) {
    let world = postgres_only(World::new().await);
    world.foldline(&["migrate"]).await;
    let run = world.spawn("stats-projector");
    for id in ["a", "b"] {
        let undone = format!("select foldline.append('order-undone', 0, '[{}]')", created("c"));
        hold(&world, &undone).await.rollback().await.unwrap();
        world.append(&format!("order-{id}"), json!([created("c")])).await;
    }
    let forgotten = "select count(*) from foldline.head where unseen = '{[5,)}'";
    until("the holes are forgotten", async || number(&world, forgotten).await == 1).await;
    (world, run)
}

#[tokio::test]
async fn a_sequence_that_was_set_back_fails_no_append_and_hides_no_event() {
    for (next_number, appends) in [(1, 1), (1, 4), (3, 2)] {
        let (world, mut projector) = with_forgotten_holes().await;
        projector.terminate().await;
        execute(&world, &format!("alter table foldline.events alter seq restart {next_number}")).await;
        for _ in 0..appends {
            world.append("order-a", json!([item("p1", 1)])).await;
        }
        let _projector = world.spawn("stats-projector");
        world.converges(Model::POSTGRES).await;
        assert_eq!(status(&world).await["position"], 2 + appends);
    }
}

#[tokio::test]
async fn an_append_that_runs_from_a_hole_into_used_numbers_stores_nothing_and_can_be_repeated() {
    let (world, mut projector) = with_forgotten_holes().await;
    projector.terminate().await;
    let append = format!("select foldline.append('order-c', 0, '{}')", sale());
    execute(&world, "alter table foldline.events alter seq restart").await;
    assert_names(&sql_error(&world, &append).await, &["sequence", "try again"]);
    execute(&world, &append).await;
    assert_eq!(status(&world).await["position"], 5);
}

#[tokio::test]
async fn an_import_is_not_upset_by_a_sequence_that_was_set_back() {
    let (world, mut projector) = with_forgotten_holes().await;
    sell(&world, "more", 20).await;
    projector.terminate().await;
    execute(&world, "alter table foldline.events alter seq restart").await;
    import_history(&world, 10).await;
    assert_eq!(status(&world).await["position"], number(&world, "select count(*) from foldline.events").await);
}

#[tokio::test]
async fn generations_keep_rising_after_their_sequence_was_set_back() {
    let world = migrated(World::new().await, &["REDIS_URL"]).await;
    let _run = shop(&world).await;
    world.foldline(&["rebuild", "--all"]).await;
    execute(&world, "alter sequence foldline.generations_number_seq restart").await;
    world.foldline(&["rebuild", "cache"]).await;
    assert_eq!(status_of(&world, "cache").await["generation"], 7);
}

#[tokio::test]
async fn what_is_left_of_another_store_is_refused_by_name() {
    let world = postgres_only(World::new().await);
    shop(&world).await.terminate().await;
    execute(&world, "truncate foldline.migrations").await;
    assert_names(&refusal(&world, &["migrate"]).await, &["a dump of the schema alone"]);

    let drop = "drop schema foldline cascade; drop view orders_view, customer_stats, daily_sales_report, inventory";
    execute(&world, drop).await;
    assert_names(&refusal(&world, &["migrate"]).await, &["foldline_stats_g1", "did not make"]);
    assert_eq!(number(&world, "select count(*) from foldline_stats_g1.orders_view").await, 5);
}

#[tokio::test]
async fn a_publication_of_one_generations_table_is_named_and_stops_no_process() {
    let world = postgres_only(World::new().await);
    let _run = shop(&world).await;
    execute(&world, "create publication cdc for table foldline_stats_g1.orders_view where (status = 'shipped')").await;
    sell(&world, "b", 1).await;
    trouble_is_named(&world, "stats", "change the publication").await;

    execute(&world, "alter publication cdc set table foldline_stats_g1.orders_view").await;
    world.foldline(&["rebuild", "stats"]).await;
    trouble_is_named(&world, "stats", "the publication cdc").await;
}

#[tokio::test]
async fn an_event_that_is_hidden_all_the_same_is_named_by_doctor_and_revealed_by_migrate() {
    let (world, _projector) = with_forgotten_holes().await;
    let by_hand = "insert into foldline.events (seq, version, occurred_at, id, keyed, low, stream, type, data) overriding system value
                   values (3, 1, now(), gen_random_uuid(), false, false, 'order-hidden', 'OrderCreated', '{}')";
    execute(&world, by_hand).await;
    assert_names(&world.launch("foldline").args(["doctor"]).output().await.stdout, &["no projection has seen them"]);
    world.foldline(&["migrate"]).await;
    world.converges(Model::POSTGRES).await;
}

#[tokio::test]
async fn stored_events_cannot_be_changed_by_accident() {
    let world = store_world().await;
    sell(&world, "a", 1).await;
    for change in [
        "delete from foldline.events",
        "update foldline.events set type = 'X'",
        "truncate foldline.events",
        "truncate foldline.journal",
    ] {
        assert_names(&sql_error(&world, change).await, &["cannot", "foldline."]);
    }
    assert_eq!(number(&world, "select count(*) from foldline.events where type <> 'X'").await, 3);
    execute(&world, "alter table foldline.events disable trigger all").await;
    assert_names(&world.launch("foldline").args(["doctor"]).output().await.stdout, &["enable trigger append_only"]);
}

#[tokio::test]
async fn a_store_remembers_that_it_has_no_order_models() {
    let world = postgres_only(World::new().await);
    world.foldline(&["migrate", "--store-only"]).await;
    let own = json!({"stream": "order-1", "type": "order.created", "data": {"CustomerId": 1}}).to_string();
    world.launch("foldline").args(["import", "-"]).stdin(own).output().await.success();
    world.foldline(&["migrate"]).await;
    world.launch("foldline").args(["run"]).spawn().addr("console").await;
    assert_eq!(status(&world).await["projections"], json!([]));

    assert_names(&world.foldline(&["migrate", "--store-only=false"]).await, &["stats"]);
}
