//! Search finds words as people type them.

use anyhow::Result;
use foldline_servers::{Kind, Server};
use harness::{TOKEN, World};
use serde_json::{Value, json};

use crate::rig::*;

/// The Elasticsearch of the tests lacks the module with these filters, which every usual distribution has.
#[tokio::test]
async fn accents_and_apostrophes_need_not_be_typed() -> Result<()> {
    let opensearch = Server::started(Kind::OpenSearch, &[])?;
    let world = migrated(World::with(opensearch.settings()).await, &["ELASTICSEARCH_URL"]).await;
    let mut run = world.launch("foldline").args(["run"]).spawn();
    for (id, name) in [("jacket", "Women’s jacket"), ("jug", "Crème jug"), ("cup", "Cafe\u{301} cup, Straße")] {
        let line = json!({"type": "OrderItemAdded", "data": {"name": name, "quantity": 1, "unitPrice": 1}});
        world.append(&format!("order-{id}"), json!([created("c"), line])).await;
    }
    world.foldline(&["wait"]).await;

    let (client, url) = (reqwest::Client::builder().no_proxy().build()?, run.url("api").await + "/orders");
    for (id, typed) in [
        ("jacket", &["women's", "womens", "WOMEN’S jacket"][..]),
        ("jug", &["creme", "crème", "CREME jug"]),
        ("cup", &["cafe", "café", "strasse"]),
    ] {
        for words in typed {
            let found: Value = client.get(&url).query(&[("q", words)]).bearer_auth(TOKEN).send().await?.json().await?;
            let ids = Vec::from_iter(found["orders"].as_array().into_iter().flatten().map(|order| &order["id"]));
            assert_eq!(ids, [id], "{words}");
        }
    }
    Ok(())
}
