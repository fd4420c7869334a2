//! A read model that loses data under a running projector is refilled, with no new event and no operator.

use anyhow::Result;
use foldline_servers::{Kind, Server};
use harness::{Model, World, until};
use reqwest::Method;
use serde_json::Value;

use crate::rig::*;

async fn is_whole(world: &World, models: &[Model]) {
    world.converges(models).await;
    world.foldline(&["wait"]).await;
}

#[tokio::test]
async fn a_truncated_or_dropped_table_is_refilled() {
    let world = kafka_world().await;
    let _services = [open_relay(&world).await, world.spawn("stats-projector")];
    import_history(&world, 30).await;
    for loss in [
        "truncate foldline_stats_g1.orders_view",
        "truncate foldline_stats_g1.daily_sales_report",
        "drop table foldline_stats_g1.customer_stats cascade",
        "drop schema foldline_stats_g1 cascade",
    ] {
        is_whole(&world, Model::POSTGRES).await;
        // It may lose a deadlock to the projector's look at the same tables.
        until(loss, async || sqlx::raw_sql(loss).execute(&world.db).await).await;
    }
    is_whole(&world, Model::POSTGRES).await;
    sell(&world, "later", 5).await;
    world.converges(Model::POSTGRES).await;
}

#[tokio::test]
async fn a_deleted_index_is_refilled_with_its_own_mapping() -> Result<()> {
    let world = migrated(World::new().await, &["ELASTICSEARCH_URL"]).await;
    let _projectors = ["search-projector", "stats-projector"].map(|name| world.spawn(name));
    let mappings = async || -> Result<Value> {
        let path = format!("/{}-orders/_mapping", world.namespace);
        Ok(world.elasticsearch(Method::GET, &path).send().await?.error_for_status()?.json().await?)
    };
    sell(&world, "first", 10).await;
    is_whole(&world, &[Model::Search]).await;
    let before = mappings().await?;
    let index = before.as_object().and_then(|indexes| indexes.keys().next()).expect("one index");

    for new_orders in [0, 10] {
        world.elasticsearch(Method::DELETE, &format!("/{index}")).send().await?.error_for_status()?;
        sell(&world, "second", new_orders).await;
        is_whole(&world, &[Model::Search]).await;
        assert_eq!(mappings().await?, before);
    }
    Ok(())
}

#[tokio::test]
async fn a_redis_that_is_flushed_restarted_or_full_is_refilled() -> Result<()> {
    let mut valkey = Server::started(Kind::Valkey, &[])?;
    let world = migrated(World::with(valkey.settings()).await, &["REDIS_URL"]).await;
    let _projectors = ["cache-projector", "stats-projector"].map(|name| world.spawn(name));
    let command = async |words: &[&str]| {
        anyhow::Ok(redis::cmd(words[0]).arg(&words[1..]).exec_async(&mut world.redis().await?).await?)
    };
    sell(&world, "first", 10).await;
    is_whole(&world, &[Model::Cache]).await;

    command(&["FLUSHALL"]).await?;
    is_whole(&world, &[Model::Cache]).await;
    valkey.kill()?;
    valkey.start()?;
    is_whole(&world, &[Model::Cache]).await;

    command(&["CONFIG", "SET", "maxmemory", "1"]).await?;
    sell(&world, "second", 10).await;
    trouble_is_named(&world, "cache", "memory").await;
    command(&["CONFIG", "SET", "maxmemory", "0"]).await?;
    is_whole(&world, &[Model::Cache]).await;
    Ok(())
}
