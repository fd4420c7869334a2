//! What a user made is never changed or deleted.

use anyhow::Result;
use foldline::testkit::counter::Counter;
use foldline::{Hashes, Index, Service};
use foldline_servers::{Kind, Server};
use harness::{Model, TOKEN, World, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::*;

const KETTLES: &str = "select count(*) from inventory where sku = 'kettle'";

#[tokio::test]
async fn a_users_view_or_table_of_a_models_name_is_refused_and_another_schema_holds_the_models() -> Result<()> {
    for kind in ["table", "materialized view", "view"] {
        let world = postgres_only(World::new().await);
        execute(&world, &format!("create {kind} inventory as select 'kettle' sku")).await;
        for command in ["migrate", "run"] {
            assert_names(&refusal(&world, &[command]).await, &[&format!("{kind} public.inventory"), "--view-schema"]);
        }
        assert_names(&failure(world.launch("stats-projector").output().await), &["public.inventory"]);
        assert_eq!(number(&world, "select count(*) from foldline.projections").await, 0);
        assert_eq!(number(&world, "select count(*) from pg_class where relname = 'orders_view'").await, 0);

        world.foldline(&["migrate", "--view-schema", "reads"]).await;
        let mut run = shop(&world).await;
        assert_eq!(number(&world, "select reserved from reads.inventory").await, 10);
        assert_eq!(reserved(&mut run).await?, 10);
        assert_eq!(number(&world, KETTLES).await, 1);
    }
    Ok(())
}

async fn reserved(api: &mut Process) -> Result<Value> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let request = client.get(api.url("api").await + "/inventory/p1").bearer_auth(TOKEN);
    Ok(request.send().await?.error_for_status()?.json::<Value>().await?["reserved"].take())
}

#[tokio::test]
async fn views_move_to_another_schema_under_running_services_with_their_grants() -> Result<()> {
    let world = postgres_only(World::new().await);
    let mut run = shop(&world).await;
    assert_eq!(reserved(&mut run).await?, 10);
    execute(&world, "grant select on inventory to pg_monitor; create schema taken; create table taken.orders_view ()")
        .await;
    assert_names(&refusal(&world, &["migrate", "--view-schema", "taken"]).await, &["taken.orders_view"]);

    world.foldline(&["migrate", "--view-schema", "reads"]).await;
    execute(&world, "create view inventory as select 'kettle' sku").await;
    world.foldline(&["rebuild", "--all"]).await;
    assert_eq!((reserved(&mut run).await?, number(&world, KETTLES).await), (10.into(), 1));
    assert_eq!(
        number(&world, "select (has_table_privilege('pg_monitor', 'reads.inventory', 'select') and has_schema_privilege('pg_monitor', 'reads', 'usage'))::int::bigint").await,
        1
    );
    Ok(())
}

#[tokio::test]
async fn a_view_that_its_user_has_redefined_holds_the_rebuild_and_outlives_the_projection() {
    let world = postgres_only(World::new().await);
    let mut run = shop(&world).await;
    execute(
        &world,
        "create or replace view orders_view as select * from foldline_stats_g1.orders_view where id = 'a1'",
    )
    .await;
    assert_names(&refusal(&world, &["rebuild", "stats"]).await, &["view public.orders_view"]);
    assert_eq!(number(&world, "select count(*) from orders_view").await, 1);

    execute(&world, "drop view orders_view").await;
    world.foldline(&["rebuild", "stats"]).await;
    assert_eq!(number(&world, "select count(*) from orders_view").await, 5);

    run.terminate().await;
    execute(&world, "drop view orders_view; create view orders_view as select 7::bigint as own").await;
    world.foldline(&["forget", "stats"]).await;
    assert_eq!(number(&world, "select own from orders_view").await, 7);
}

#[tokio::test]
async fn what_rests_on_a_generations_table_survives_rebuilds_and_is_named() {
    let world = postgres_only(World::new().await);
    let _run = shop(&world).await;
    let own = "create view own as select * from foldline_stats_g1.orders_view;
               create table foldline_stats_g1.notes as select 7::bigint as note";
    execute(&world, own).await;
    assert_names(&world.launch("foldline").args(["doctor"]).output().await.stdout, &["public.own"]);
    for _ in 0..2 {
        world.foldline(&["rebuild", "stats"]).await;
    }
    trouble_is_named(&world, "stats", "the view public.own").await;
    assert_eq!(number(&world, "select count(*) from own").await, 5);

    execute(&world, "drop view own").await;
    trouble_is_named(&world, "stats", "foldline_stats_g1.notes").await;
    assert_eq!(number(&world, "select note from foldline_stats_g1.notes").await, 7);
    execute(&world, "drop table foldline_stats_g1.notes").await;
    let left = "select count(*) from pg_namespace where nspname = 'foldline_stats_g1'";
    until("the generation is dropped", async || number(&world, left).await == 0).await;
}

#[tokio::test]
async fn a_cascading_foreign_key_on_a_generations_table_loses_no_row() {
    let world = postgres_only(World::new().await);
    let _run = shop(&world).await;
    let notes = "create table notes (id text references foldline_stats_g1.orders_view on delete cascade);
                 insert into notes values ('a1')";
    execute(&world, notes).await;
    world.append("order-a1", json!([item("p1", 1)])).await;
    trouble_is_named(&world, "stats", "notes_id_fkey").await;

    execute(&world, "alter table notes drop constraint notes_id_fkey").await;
    world.converges(Model::POSTGRES).await;
    assert_eq!(number(&world, "select count(*) from notes").await, 1);
}

#[tokio::test]
async fn a_users_redis_keys_survive_a_rebuild_and_a_repair_and_park_only_the_stream_that_needs_one() -> Result<()> {
    let world = migrated(World::new().await, &["REDIS_URL"]).await;
    let _run = shop(&world).await;
    let (mut redis, key) = (world.redis().await?, |name: &str| format!("{}:{name}", world.namespace));
    let own = ["order:settings", "order:next", "customer:vip:orders"].map(key);
    redis::pipe().hset(&own[0], "a", 1).set(&own[1], 7).sadd(&own[2], "x").exec_async(&mut redis).await?;
    let dump = own.iter().fold(&mut redis::pipe(), |dump, key| dump.cmd("DUMP").arg(key)).clone();
    let before: Vec<Vec<u8>> = dump.query_async(&mut redis).await?;

    world.foldline(&["rebuild", "cache"]).await;
    world.foldline(&["verify", "cache", "--repair"]).await;
    world.append("order-next", sale()).await;
    until("it is parked", async || world.foldline(&["parked", "cache"]).await.contains("order:next")).await;
    assert_eq!(dump.query_async::<Vec<Vec<u8>>>(&mut redis).await?, before);

    redis::Cmd::del(&own).exec_async(&mut redis).await?;
    world.foldline(&["parked", "retry", "cache"]).await;
    world.converges(&[Model::Cache]).await;
    Ok(())
}

#[tokio::test]
async fn a_users_indices_and_aliases_are_neither_joined_nor_deleted() -> Result<()> {
    let mut world = World::new().await;
    world.settings.retain(|name, _| name != "KAFKA_BROKERS" && name != "REDIS_URL");
    let call = async |method, path: &str| {
        let request = world.elasticsearch(method, &path.replace('@', &format!("{}-orders", world.namespace)));
        anyhow::Ok(request.send().await?.error_for_status()?.json::<Value>().await?)
    };
    call(Method::PUT, "/@-global").await?;
    call(Method::PUT, "/@-global/_alias/@").await?;
    assert_names(&refusal(&world, &["migrate"]).await, &["-orders-global", "FOLDLINE_NAMESPACE"]);
    assert_eq!(call(Method::GET, "/@*/_alias").await?.as_object().map(|indices| indices.len()), Some(1));

    call(Method::DELETE, "/@-global/_alias/@").await?;
    let _run = shop(&world).await;
    call(Method::PUT, "/@-global/_alias/@").await?;
    call(Method::PUT, &format!("/@-g{}/_alias/@-own", status_of(&world, "search").await["generation"])).await?;
    for _ in 0..3 {
        world.foldline(&["rebuild", "search"]).await;
    }
    trouble_is_named(&world, "search", "-orders-own").await;
    until("only the next oldest is deleted", async || call(Method::GET, "/@-g4").await.is_err()).await;
    call(Method::GET, "/@-own/_count").await?;
    call(Method::GET, "/@-global/_alias/@").await?;
    Ok(())
}

#[tokio::test]
async fn a_template_puts_no_index_behind_a_users_alias_and_a_clone_is_the_users() -> Result<()> {
    let search = Server::started(Kind::Elasticsearch, &[])?;
    let mut world = World::with(search.settings()).await;
    world.settings.retain(|name, _| name != "KAFKA_BROKERS" && name != "REDIS_URL");
    let orders = format!("{}-orders", world.namespace);
    let send = async |request: reqwest::RequestBuilder| {
        anyhow::Ok(request.send().await?.error_for_status()?.json::<Value>().await?)
    };
    let template = json!({"index_patterns": [format!("{orders}-*")], "template": {"aliases": {"own": {}}}});
    send(world.elasticsearch(Method::PUT, "/_index_template/own").json(&template)).await?;
    send(world.elasticsearch(Method::PUT, &format!("/{orders}-2027"))).await?;
    let _run = shop(&world).await;
    send(world.elasticsearch(Method::POST, "/own/_doc?refresh").json(&json!({}))).await?;
    assert_eq!(send(world.elasticsearch(Method::GET, "/own/_count")).await?["count"], 1);

    let retired = format!("/{orders}-g{}", status_of(&world, "search").await["generation"]);
    world.foldline(&["rebuild", "search"]).await;
    send(world.elasticsearch(Method::PUT, &format!("{retired}/_clone/{orders}-g20270104"))).await?;
    world.foldline(&["rebuild", "search"]).await;
    until("the old index is deleted", async || send(world.elasticsearch(Method::GET, &retired)).await.is_err()).await;
    send(world.elasticsearch(Method::GET, &format!("/{orders}-g20270104"))).await?;
    Ok(())
}

#[tokio::test]
async fn two_projections_cannot_have_one_index_or_key_pattern() {
    let (world, servers) = crate::toolkit::support::without_kafka().await;
    let services = |name: &str| {
        let index =
            Service::new("test").project::<Counter>(&format!("{name}_index"), Index::new("counters", json!({})));
        [index, Service::new("test").project::<Counter>(&format!("{name}_hashes"), Hashes::new("counter:{id}"))]
    };
    for (first, second) in services("first").into_iter().zip(services("second")) {
        first.register(&servers, &<_>::default()).await.unwrap();
        let refused = second.register(&servers, &<_>::default()).await.unwrap_err();
        assert_names(&refused.message, &["counter", "belongs to the projection first_"]);
    }
    assert_eq!(number(&world, "select count(*) from foldline.projections").await, 2);
}
