//! Postgres crashes, or is left waiting for longer than anything else waits.

use std::time::Duration;

use anyhow::Result;
use foldline_servers::{Kind, Server};
use harness::{Model, World, until};

use crate::rig::topic::Topic;
use crate::rig::*;

#[tokio::test]
#[ignore = "crashes a Postgres of its own"]
async fn nothing_is_published_that_a_crash_of_postgres_takes_back() -> Result<()> {
    // With these, a crash loses the latest commits, unless a reader has made them durable.
    let mut postgres = Server::started(Kind::Postgres, &[("synchronous_commit", "off"), ("wal_writer_delay", "10s")])?;
    let world = World::with(postgres.settings()).await;
    world.foldline(&["migrate"]).await;
    let _relay = open_relay(&world).await;
    let _projectors = Vec::from_iter(PIPELINE[1..].iter().map(|name| world.spawn(name)));
    for crash in 0..3 {
        let (load, orders) = (traffic(&world, 500), "select count(*) from orders_view");
        let before = number(&world, orders).await;
        until("orders flow", async || number(&world, orders).await > before + 60).await;
        postgres.kill()?;
        drop(load);
        postgres.start()?;
        sell(&world, &format!("crash{crash}-"), 20).await;
        world.converges(Model::ALL).await;
    }
    world.foldline(&["wait"]).await;
    Ok(())
}

#[tokio::test]
#[ignore = "outwaits every timeout"]
async fn an_append_left_open_past_every_timeout_delays_nothing_and_is_not_lost() -> Result<()> {
    let world = kafka_world().await;
    let _services = [open_relay(&world).await, world.spawn("stats-projector")];
    let open = hold(&world, &format!("select foldline.append('order-slow', 0, '{}')", sale())).await;
    // The longest is the 30 s that a server gets to answer.
    for round in 0..8 {
        sell(&world, &format!("round{round}-"), 5).await;
        world.converges(Model::POSTGRES).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
    open.commit().await?;
    world.converges(Model::POSTGRES).await;
    Topic::of(&world, "high")?.holds_the_store(&world).await;
    Ok(())
}

#[tokio::test]
#[ignore = "waits for the projector's housekeeping"]
async fn a_dropped_view_comes_back() {
    let world = store_world().await;
    let _stats = world.spawn("stats-projector");
    sell(&world, "", 5).await;
    world.foldline(&["wait"]).await;
    execute(&world, "drop view orders_view").await;
    world.converges(Model::POSTGRES).await;
}
