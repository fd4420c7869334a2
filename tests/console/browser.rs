use std::path::Path;

use harness::{READ_TOKEN, TOKEN};
use serde_json::json;

use super::{Console, world_with};

/// An order that is parked, on an event with markup and a number that no double holds.
const AWKWARD_ORDER: &str = r#"select foldline.append('order-<b>&#?/ü', 0, '[
    {"type": "OrderCreated", "data": {}},
    {"type": "OrderItemAdded", "data": {"name": "<img src=x onerror=alert(1)>", "unitPrice": "1",
                                        "quantity": 123456789012345678901234567890.10}}]')"#;

#[tokio::test]
#[ignore = "needs Chromium: run cargo xtask browser"]
async fn an_operator_can_watch_and_operate_the_pipeline_from_the_page() {
    let python = foldline_servers::virtualenv("playwright", &["playwright==1.66.1"]).unwrap().join("bin/python");
    let screenshots = Path::new(env!("CARGO_TARGET_TMPDIR")).join("console");

    let world = world_with(&["KAFKA_BROKERS"]).await;
    let console = Console::within(world.launch("foldline").args(["run"]).spawn()).await;
    world.append("order-edited", json!([{"type": "OrderCreated", "data": {}}])).await;
    world.foldline(&["wait", "--timeout", "150"]).await;
    console.stats("its first fill is verified", |stats| stats["rebuild"].is_null()).await;
    sqlx::query("update orders_view set item_count = 777").execute(&world.db).await.unwrap();
    sqlx::query(AWKWARD_ORDER).execute(&world.db).await.unwrap();
    let _traffic = world.launch("foldline").args(["generate", "--live", "20"]).spawn();

    let mut script = tokio::process::Command::new(python);
    script.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/console/browser.py"));
    let ended = script.args([&console.url, TOKEN, READ_TOKEN]).arg(&screenshots).status().await.unwrap();
    assert!(ended.success(), "the page failed; see the screenshots in {}", screenshots.display());
}
