use std::path::Path;

use harness::{READ_TOKEN, TOKEN};
use serde_json::json;
use tokio::process::Command;

use super::{Console, world_with};

/// An order that is parked, on an event with markup and a number that no double holds.
const AWKWARD_ORDER: &str = r#"select foldline.append('order-<b>&#?/ü', 0, '[
    {"type": "OrderCreated", "data": {}},
    {"type": "OrderItemAdded", "data": {"name": "<img src=x onerror=alert(1)>", "unitPrice": "1",
                                        "quantity": 123456789012345678901234567890.10}}]')"#;

fn script(name: &str) -> Command {
    let python = foldline_servers::virtualenv("playwright", &["playwright==1.66.1"]).unwrap().join("bin/python");
    let mut script = Command::new(python);
    script.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("console").join(name));
    script
}

#[tokio::test]
#[ignore = "needs Chromium: run cargo xtask browser"]
async fn the_order_apis_page_asks_for_the_token_and_places_an_order() {
    let world = world_with(&[]).await;
    let mut api = world.spawn("order-api");
    let ended = script("try_it.py").args([&api.url("api").await, TOKEN, "tried"]).status().await.unwrap();
    assert!(ended.success());
    let customer = sqlx::query_scalar::<_, String>("select customer_id from orders_view where id = 'tried'");
    assert_eq!(customer.fetch_one(&world.db).await.unwrap(), "ada");
}

#[tokio::test]
#[ignore = "needs Chromium: run cargo xtask browser"]
async fn an_operator_can_watch_and_operate_the_pipeline_from_the_page() {
    let screenshots = Path::new(env!("CARGO_TARGET_TMPDIR")).join("console");

    let world = world_with(&["KAFKA_BROKERS"]).await;
    let console = Console::within(world.launch("foldline").args(["run"]).spawn()).await;
    world.append("order-edited", json!([{"type": "OrderCreated", "data": {}}])).await;
    world.foldline(&["wait", "--timeout", "150"]).await;
    console.stats("its first fill is verified", |stats| stats["rebuild"].is_null()).await;
    crate::rig::spoil(&world, "stats", "orders_view set item_count = 777").await;
    sqlx::query(AWKWARD_ORDER).execute(&world.db).await.unwrap();
    let _traffic = world.launch("foldline").args(["generate", "--live", "20"]).spawn();

    let mut script = script("browser.py");
    let ended = script.args([&console.url, TOKEN, READ_TOKEN]).arg(&screenshots).status().await.unwrap();
    assert!(ended.success(), "the page failed; see the screenshots in {}", screenshots.display());
}
