//! Deploying another version of a user's projection, and the earlier one again.

use std::collections::BTreeMap;

use anyhow::ensure;
use harness::{Process, World, until};
use serde_json::json;

use super::support::{Names, execute, repeating, serving_generations, value};

const TALLIES: Names = Names { table: "tallies", alias: "tallies", key: "tally" };

fn deploy(world: &World, version: u32) -> Process {
    world.launch("tally").env("TALLY_VERSION", version.to_string()).spawn()
}

async fn add(world: &World, turn: u64) {
    world.append(&format!("counter-{}", turn % 5), json!([{"type": "Added", "data": {"amount": 2 + turn % 7}}])).await;
}

async fn until_served_by(world: &World, version: u32) {
    let serving = format!(
        "select count(*) from foldline.generations where state = 'serving' and verified and version = {version}"
    );
    until(&format!("version {version} serves all three"), async || value(world, &serving).await == "3").await;
    world.foldline(&["wait"]).await;
}

/// With the writer stopped, holds the three stores to the version's fold, done in SQL.
async fn until_folded_by(world: &World, version: u32) {
    let fold = "select substr(stream, 9), sum((data ->> 'amount')::int ^ $1)::bigint from foldline.events group by 1";
    let rows = sqlx::query_as(fold).bind(f64::from(version)).fetch_all(&world.db).await.unwrap();
    let expected = BTreeMap::<String, i64>::from_iter(rows);
    until(&format!("every store holds {expected:?}"), async || {
        let found = TALLIES.read(world, "total").await?;
        ensure!(found.iter().all(|totals| *totals == expected), "they hold {found:?}");
        Ok(())
    })
    .await;
    assert_eq!(value(world, "select total from grand_total").await, expected.values().sum::<i64>().to_string());
}

#[tokio::test]
async fn a_projection_goes_to_another_fold_and_back_under_writes() {
    let world = World::new().await;
    world.foldline(&["migrate", "--store-only"]).await;
    let (_relay, mut first) = (world.spawn("outbox-relay"), deploy(&world, 1));
    add(&world, 0).await;
    until_served_by(&world, 1).await;
    let original = serving_generations(&world).await;
    execute(
        &world,
        "grant select on tallies to pg_monitor; grant select (id, total, only_v1) on tallies to pg_signal_backend",
    )
    .await;
    let granted = "has_table_privilege('pg_monitor', 'tallies', 'select')
                   and has_column_privilege('pg_signal_backend', 'tallies', 'total', 'select')
                   and not has_column_privilege('pg_signal_backend', 'tallies', 'version', 'select')";
    let write = async |turn| add(&world, turn).await;

    let operate = async {
        let mut second = deploy(&world, 2);
        repeating(write, until_served_by(&world, 2)).await;
        // Both run side by side, as in a rolling update, and the older one leaves the newer's model alone.
        repeating(write, world.foldline(&["verify"])).await;
        until_folded_by(&world, 2).await;
        first.assert_running();
        assert_eq!(value(&world, &format!("select bool_and(only_v2) and {granted} from tallies")).await, "true");

        execute(&world, "create view own as select id, only_v2 from tallies").await;
        let go_back = async {
            assert!(second.terminate().await.success());
            until_served_by(&world, 1).await;
        };
        repeating(write, go_back).await;
        until_folded_by(&world, 1).await;
    };
    TALLIES.watched(&world, operate).await;

    let back = serving_generations(&world).await;
    assert_eq!([back["tables"], back["index"]], [original["tables"], original["index"]]);
    let kept =
        format!("select bool_and(only_v1 and own.only_v2 is null) and {granted} from tallies join own using (id)");
    assert_eq!(value(&world, &kept).await, "true");
    world.foldline(&["verify"]).await;
}
