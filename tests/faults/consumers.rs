//! Projectors start, stop and catch up whatever state the servers are in.

use anyhow::Result;
use futures_util::future::join_all;
use harness::{Model, Process, Proxy, World, until};

use crate::rig::topic::Topic;
use crate::rig::*;

/// A world whose stopped projector has read some records, and has more waiting.
async fn with_unread_records(read: u32) -> Result<(World, Process, Topic)> {
    let world = kafka_world().await;
    let (relay, topic) = (open_relay(&world).await, Topic::of(&world, "high")?);
    if read > 0 {
        let mut stats = world.spawn("stats-projector");
        sell(&world, "read", read).await;
        topic.holds_the_store(&world).await;
        topic.is_consumed().await;
        stats.terminate().await;
    }
    sell(&world, "unread", 20).await;
    until("they are published", async || status(&world).await["relay"]["lagEvents"] == 0).await;
    Ok((world, relay, topic))
}

async fn catches_up_and_follows_again(world: &World, topic: &Topic) {
    let _stats = world.spawn("stats-projector");
    world.converges(Model::POSTGRES).await;
    sell(world, "later", 20).await;
    world.converges(Model::POSTGRES).await;
    topic.is_consumed().await;
}

#[tokio::test]
async fn records_deleted_before_they_were_read_are_caught_up_from_the_store() -> Result<()> {
    let (world, _relay, topic) = with_unread_records(20).await?;
    topic.expire().await?;
    until("the group is deleted", async || topic.delete_group().await).await;
    catches_up_and_follows_again(&world, &topic).await;
    Ok(())
}

/// No offset is out of range then, and no new event shows the relay that the topic is shorter.
#[tokio::test]
async fn a_topic_deleted_and_made_again_before_any_of_it_was_read_is_caught_up_from_the_store() -> Result<()> {
    let (world, _relay, topic) = with_unread_records(0).await?;
    topic.delete().await?;
    until("the topic is there again", async || topic.create(&[]).await.is_ok() || topic.ends().is_ok()).await;
    catches_up_and_follows_again(&world, &topic).await;
    Ok(())
}

#[tokio::test]
async fn a_topic_deleted_under_running_services_is_made_again() -> Result<()> {
    let world = kafka_world().await;
    let _services = [open_relay(&world).await, world.spawn("stats-projector")];
    sell(&world, "before", 20).await;
    world.converges(Model::POSTGRES).await;
    Topic::of(&world, "high")?.delete().await?;
    sell(&world, "after", 20).await;
    world.converges(Model::POSTGRES).await;
    Ok(())
}

#[tokio::test]
async fn services_started_before_their_servers_and_the_migration_wait_for_them() {
    let mut world = World::new().await;
    let (direct, mut proxies) = (world.settings.clone(), Vec::new());
    for setting in ["DATABASE_URL", "KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL"] {
        let proxy = Proxy::to(&world.settings[setting]).await;
        proxy.cut();
        world.set(setting, proxy.url());
        proxies.push(proxy);
    }
    let mut services = PIPELINE.map(|name| world.spawn(name));
    world.settings = direct;
    for service in &mut services {
        until("it has met the outage", async || service.log().contains("will try again")).await;
        assert_eq!((probe(service, "/readyz").await.0, probe(service, "/healthz").await.0), (503, 200));
    }

    proxies[0].restore();
    until("it has met the empty database", async || services[0].log().contains("foldline migrate")).await;
    world.foldline(&["migrate", "--store-only"]).await;
    sell(&world, "", 10).await;
    join_all(services.iter_mut().map(Process::ready)).await;
    for (name, server) in [("relay", "Kafka"), ("search", "Elasticsearch"), ("cache", "Redis")] {
        trouble_is_named(&world, name, server).await;
    }
    proxies.iter().for_each(Proxy::restore);
    world.converges(Model::ALL).await;
}

#[tokio::test]
async fn sigterm_ends_a_service_just_after_its_start_mid_rebalance_and_with_no_broker() -> Result<()> {
    let world = kafka_world().await;
    let (_relay, topic) = (open_relay(&world).await, Topic::of(&world, "high")?);
    let silent = Proxy::to(&world.settings["KAFKA_BROKERS"]).await;
    silent.black_hole();
    let mut first = world.spawn("stats-projector");
    until("the group is stable", async || topic.has_members(1)).await;

    let mut ending = Vec::from_iter(
        ["outbox-relay", "stats-projector"].map(|name| world.launch(name).env("KAFKA_BROKERS", silent.url()).spawn()),
    );
    join_all(ending.iter_mut().map(Process::ready)).await;
    // A frozen member keeps the rebalance from ending.
    first.signal(harness::Signal::STOP);
    ending.push(world.spawn("stats-projector"));
    until("the group is rebalancing", async || topic.has_members(0)).await;
    for name in ["outbox-relay", "stats-projector"] {
        let mut newborn = world.spawn(name);
        newborn.addr("metrics").await;
        ending.push(newborn);
    }
    for status in join_all(ending.iter_mut().map(Process::terminate)).await {
        assert_eq!(status.code(), Some(0));
    }
    Ok(())
}
