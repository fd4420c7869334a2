//! Reads the models out of the servers, in the shape that the fold gives them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Model, Row, Table, plain};
use crate::World;
use crate::world::redis_keys;

const ORDERS_VIEW: &str = "
    select array[id::text], array[customer_id::text, status::text, item_count::text, trim_scale(total)::text,
        currency::text, (extract(epoch from created_at) * 1000000)::bigint::text,
        (extract(epoch from updated_at) * 1000000)::bigint::text, version::text]
    from orders_view";
const CUSTOMER_STATS: &str = "
    select array[customer_id::text, currency::text],
        array[order_count::text, cancelled_count::text, trim_scale(total_spent)::text]
    from customer_stats";
const DAILY_SALES: &str = "
    select array[day::text, currency::text], array[order_count::text, units::text, trim_scale(revenue)::text]
    from daily_sales_report";
const INVENTORY: &str = "
    select array[product_id::text], array[stocked::text, reserved::text, shipped::text, available::text]
    from inventory";

type Rows = Vec<(Vec<String>, Row)>;

pub(super) async fn read(world: &World, model: Model) -> Result<Table> {
    let select = |sql: &'static str| sqlx::query_as(sql).fetch_all(&world.db);
    let rows: Rows = match model {
        Model::OrdersView => select(ORDERS_VIEW).await?,
        Model::CustomerStats => select(CUSTOMER_STATS).await?,
        Model::DailySales => select(DAILY_SALES).await?,
        Model::Inventory => select(INVENTORY).await?,
        Model::Search => documents(world).await?,
        Model::Cache => cached(world).await?,
    };
    let mut table = Table::new();
    for (key, row) in rows {
        ensure!(table.insert(key.clone(), row).is_none(), "{key:?} is there twice");
    }
    Ok(table)
}

async fn documents(world: &World) -> Result<Rows> {
    let call = async |method, path: &str, body: Value| -> Result<Value> {
        Ok(world.elasticsearch(method, path).json(&body).send().await?.error_for_status()?.json().await?)
    };
    let alias = format!("/{}-orders", world.namespace);
    world.elasticsearch(Method::POST, &format!("{alias}/_refresh")).send().await?.error_for_status()?;
    let mut page =
        call(Method::POST, &format!("{alias}/_search?scroll=5m"), json!({"size": 2000, "sort": ["_doc"]})).await?;
    let mut rows = Rows::new();
    while let Some(hits) = page["hits"]["hits"].as_array().filter(|hits| !hits.is_empty()) {
        for hit in hits {
            let id = hit["_id"].as_str().context("a hit without an id")?;
            rows.push((vec![id.into()], document(id, &hit["_source"]).with_context(|| format!("in {hit}"))?));
        }
        page = call(Method::POST, "/_search/scroll", json!({"scroll": "5m", "scroll_id": page["_scroll_id"]})).await?;
    }
    call(Method::DELETE, "/_search/scroll", json!({"scroll_id": page["_scroll_id"]})).await?;
    Ok(rows)
}

async fn cached(world: &World) -> Result<Rows> {
    let mut redis = world.redis().await?;
    let mut rows = Rows::new();
    let prefix = format!("{}:order:", world.namespace);
    let keys = redis_keys(&mut redis, &format!("{prefix}*")).await?;
    let hashes: Vec<BTreeMap<String, String>> = for_each_key(&mut redis, "HGETALL", &keys).await?;
    for (key, hash) in keys.iter().zip(hashes) {
        let id = &key[prefix.len()..];
        rows.push((vec![id.into()], summary(id, &json!(hash)).with_context(|| format!("in {key}"))?));
    }
    let (prefix, suffix) = (format!("{}:customer:", world.namespace), ":orders");
    let keys = redis_keys(&mut redis, &format!("{prefix}*{suffix}")).await?;
    let sets: Vec<Vec<String>> = for_each_key(&mut redis, "SMEMBERS", &keys).await?;
    for (key, orders) in keys.iter().zip(sets) {
        let customer = &key[prefix.len()..key.len() - suffix.len()];
        rows.extend(orders.into_iter().map(|order| (vec![customer.into(), order], Row::new())));
    }
    Ok(rows)
}

async fn for_each_key<T: redis::FromRedisValue>(
    redis: &mut redis::aio::MultiplexedConnection,
    command: &str,
    keys: &[String],
) -> Result<Vec<T>> {
    let mut answers = Vec::new();
    for keys in keys.chunks(5000) {
        let mut pipeline = redis::pipe();
        for key in keys {
            pipeline.cmd(command).arg(key);
        }
        answers.extend(pipeline.query_async::<Vec<T>>(redis).await?);
    }
    Ok(answers)
}

fn document(id: &str, order: &Value) -> Result<Row> {
    let mut row = summary(id, order)?;
    for item in order["items"].as_array().context("no items")? {
        row.extend([
            text(&item["productId"]),
            text(&item["name"]),
            text(&item["quantity"]),
            money(&item["unitPrice"])?,
        ]);
    }
    Ok(row)
}

fn summary(id: &str, order: &Value) -> Result<Row> {
    ensure!(order["id"] == id, "the id field differs from the key");
    Ok(vec![
        text(&order["customerId"]),
        text(&order["status"]),
        text(&order["itemCount"]),
        money(&order["total"])?,
        text(&order["currency"]),
        time(&order["createdAt"])?,
        time(&order["updatedAt"])?,
        text(&order["version"]),
    ])
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

fn money(value: &Value) -> Result<Option<String>> {
    Ok(Some(plain(&value.as_str().context("money must be a string")?.parse()?)))
}

fn time(value: &Value) -> Result<Option<String>> {
    let time: Timestamp = value.as_str().context("a time must be a string")?.parse()?;
    Ok(Some(time.as_microsecond().to_string()))
}
