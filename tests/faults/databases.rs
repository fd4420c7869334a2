//! No guarantee rests on a cluster's transaction ids, on a privilege, or on a connection's state.

use std::process::Command;

use anyhow::Result;
use foldline_servers::{Kind, Server, run, server_program};
use harness::{Model, World};

use crate::rig::topic::Topic;
use crate::rig::*;

#[tokio::test]
async fn a_dump_restored_into_a_cluster_with_lower_transaction_ids_goes_on_where_it_was() -> Result<()> {
    let old = kafka_world().await;
    let mut services = [open_relay(&old).await, old.spawn("stats-projector")];
    execute(&old, "do $$ begin for n in 1 .. 5000 loop perform pg_current_xact_id(); rollback; end loop; end $$").await;
    let never_commits = hold(&old, &format!("select foldline.append('order-open', 0, '{}')", sale())).await;
    sell(&old, "applied", 10).await;
    old.foldline(&["wait"]).await;
    futures_util::future::join_all(services.iter_mut().map(|service| service.terminate())).await;
    sell(&old, "unpublished", 10).await;

    let cluster = Server::started(Kind::Postgres, &[])?;
    let mut new = World::with(cluster.settings()).await;
    let dump = old.folder().join("dump");
    run(Command::new(server_program("pg_dump")?).args([&old.settings["DATABASE_URL"], "-Fc", "-f"]).arg(&dump))?;
    run(Command::new(server_program("pg_restore")?).args(["-1", "-d", &new.settings["DATABASE_URL"]]).arg(&dump))?;
    never_commits.rollback().await?;
    let transaction_id = "select pg_current_xact_id()::text::bigint";
    assert!(number(&new, transaction_id).await + 4000 < number(&old, transaction_id).await);

    new.set("FOLDLINE_NAMESPACE", &old.namespace);
    let _services = ["outbox-relay", "stats-projector"].map(|name| new.spawn(name));
    sell(&new, "restored", 10).await;
    new.foldline(&["wait"]).await;
    assert_eq!(new.differences(Model::POSTGRES).await?, [""; 0]);
    Topic::of(&old, "high")?.holds_the_store(&new).await;
    Ok(())
}

#[tokio::test]
async fn a_plain_role_whose_connections_are_ended_at_random_loses_nothing() -> Result<()> {
    let cluster = Server::started(Kind::Postgres, &[])?;
    let mut world = World::with(cluster.settings()).await;
    let database = world.namespace.clone();
    execute(&world, &format!("create role plain login; alter database {database} owner to plain")).await;
    world.set("DATABASE_URL", format!("postgres://plain@{}/{database}", cluster.addr()));
    let world = migrated(world, &["KAFKA_BROKERS"]).await;
    let mut services = [open_relay(&world).await, world.spawn("stats-projector")];

    let end_some = "select count(pg_terminate_backend(pid)) from (
        select pid from pg_stat_activity where usename = 'plain' order by random() limit 4) some_of_them";
    for round in 0..8 {
        sell(&world, &format!("round{round}-"), 20).await;
        assert!(number(&world, end_some).await > 0);
        world.converges(Model::POSTGRES).await;
    }
    Topic::of(&world, "high")?.holds_the_store(&world).await;
    services.iter_mut().for_each(|service| service.assert_running());
    Ok(())
}
