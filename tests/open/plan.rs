use std::collections::BTreeMap;

use harness::Launch;
use serde_json::{Value, json};

use super::{confirmed_order, follows_topics, json_of, world};

#[tokio::test]
async fn a_plan_from_given_rates_needs_no_server() {
    let plan = |flags: &str| Launch::new("foldline", &BTreeMap::new()).args(["plan"]).args(flags.split(' ')).output();
    let text = plan("--arrival-rate 24000 --service-rate 10000 --batch-ms 5").await.success();
    assert!(text.contains("replicas 3, partitions 6"), "{text}");

    let hopeless = plan("--arrival-rate 1 --service-rate 1 --json").await;
    assert_eq!(hopeless.status.code(), Some(1));
    assert_eq!(serde_json::from_str::<Value>(&hopeless.stdout).unwrap()["recommended"], Value::Null);
    let refused = plan("--arrival-rate NaN --service-rate 1").await;
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("--arrival-rate"), "{refused:?}");
}

#[tokio::test]
async fn a_plan_takes_its_rates_from_the_running_system() {
    let world = world().await;
    let (_relay, mut projector) = (world.spawn("outbox-relay"), world.spawn("stats-projector"));
    follows_topics(&mut projector, "stats", &["high"]).await;
    world.append("product-p1", json!([{"type": "StockAdjusted", "data": {"quantity": 1}}])).await;
    let url = projector.url("metrics").await + "/metrics";

    // On a loaded machine, it may take several rounds for large batches to show as the slower ones.
    let mut rounds = 0;
    let args = ["plan", "stats", "--metrics", &url, "--window", "1000", "--target-ms", "1e9"];
    harness::until("the cost of a batch can be fitted", async || {
        rounds += 1;
        for orders in [1, 1000] {
            let append = "select foldline.append('order-' || gen_random_uuid(), 0, $1) from generate_series(1, $2)";
            sqlx::query(append).bind(confirmed_order("1")).bind(orders).execute(&world.db).await.unwrap();
            world.foldline(&["wait"]).await;
        }
        world.launch("foldline").args(args).output().await.status.success()
    })
    .await;

    let plan = json_of(&world, &args).await;
    assert_eq!(plan["given"]["arrivalRate"], f64::from(rounds * 3003) / 1000.0, "{plan}");
    assert_eq!((&plan["given"]["partitions"], &plan["given"]["backlog"]), (&json!(2), &json!(0)));
    assert!(plan["given"]["perEventSeconds"].as_f64().unwrap() > 0.0);
    assert_eq!(plan["recommended"]["replicas"], 1);
}
