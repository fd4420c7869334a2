//! Consumer groups change while their sink is slow or silent.

use anyhow::Result;
use futures_util::future::join_all;
use harness::{Model, Process, Proxy, World, until};

use crate::rig::topic::Topic;
use crate::rig::*;

#[tokio::test]
#[ignore = "waits for many rebalances"]
async fn scaling_under_load_never_lowers_an_offset_and_leaves_no_lag() -> Result<()> {
    let world = kafka_world().await;
    let slow_sink = "
        create function dawdle() returns trigger language plpgsql as $$ begin perform pg_sleep(0.3); return null; end $$;
        create trigger dawdle after update on foldline_stats_g1._marks for each row execute function dawdle()";
    execute(&world, slow_sink).await;
    let (_relay, topic) = (open_relay(&world).await, Topic::of(&world, "high")?);
    let mut highest = until("a new broker has the group's coordinator", async || topic.committed().ok()).await;
    let (load, mut projectors) = (traffic(&world, 300), Vec::<Process>::new());
    let mut committed = || {
        let now = topic.committed().expect("the group's offsets");
        assert!(now.iter().all(|(partition, offset)| *offset >= highest[partition]), "{now:?} after {highest:?}");
        highest = now;
        highest.values().sum::<i64>()
    };

    for replicas in [1, 4, 2, 3] {
        let mut leaving = projectors.split_off(replicas.min(projectors.len()));
        projectors.resize_with(replicas, || world.spawn("stats-projector"));
        let settled =
            until("the group has settled", async || Some(committed()).filter(|_| topic.has_members(replicas).is_ok()));
        let (before, _) = tokio::join!(settled, join_all(leaving.iter_mut().map(Process::terminate)));
        until("the group makes progress", async || committed() > before + 500).await;
    }
    drop(load);
    world.converges(Model::POSTGRES).await;
    topic.is_consumed().await;
    committed();
    Ok(())
}

#[tokio::test]
#[ignore = "waits past the poll interval"]
async fn a_sink_that_never_answers_holds_up_only_its_own_projection_in_bounded_memory() -> Result<()> {
    let world = migrated(World::new().await, &["KAFKA_BROKERS", "ELASTICSEARCH_URL"]).await;
    let proxy = Proxy::to(&world.settings["ELASTICSEARCH_URL"]).await;
    let searcher = || world.launch("search-projector").env("ELASTICSEARCH_URL", proxy.url()).spawn();
    let _others = [open_relay(&world).await, world.spawn("stats-projector")];
    let (mut first, mut second, mut leaver) = (searcher(), searcher(), searcher());
    let (mut topic, generation) = (Topic::of(&world, "high")?, status_of(&world, "search").await["generation"].take());
    topic.group = format!("{}.foldline.search.g{generation}.high", world.namespace);
    until("all have joined", async || topic.has_members(3)).await;
    sell(&world, "before", 20).await;
    world.foldline(&["wait"]).await;

    proxy.black_hole();
    sell(&world, "during", 20).await;
    leaver.terminate().await;
    until("the group has rebalanced", async || topic.has_members(2)).await;
    // 200 MB, in a type that projections pass over.
    let ballast = "select foldline.append('order-ballast' || n, 0, jsonb_build_array(
        jsonb_build_object('type', 'Ballast', 'data', jsonb_build_object('text', repeat('x', 100000)))))
        from generate_series(1, 2000) n";
    execute(&world, ballast).await;
    sell(&world, "after", 20).await;
    world.converges(Model::POSTGRES).await;
    until("a member outstays the poll interval", async || topic.has_members(0)).await;
    until("the status names it", async || status_of(&world, "search").await["troubles"][0].is_string()).await;
    for searcher in [&mut first, &mut second] {
        assert_eq!(probe(searcher, "/healthz").await.0, 200);
        assert!(peak_megabytes(searcher) < 160, "{} MB", peak_megabytes(searcher));
    }

    proxy.restore();
    world.foldline(&["wait"]).await;
    assert_eq!(world.differences(&[Model::Search]).await?, [""; 0]);
    Ok(())
}
