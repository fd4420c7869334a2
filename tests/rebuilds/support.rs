//! A running installation, a writer, and a reader that watches all three stores.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use harness::{Process, World};
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;
use tokio::time::sleep;

/// Leaves the machine's cores to the services.
const PACE: Duration = Duration::from_millis(20);

/// The public names of one model in the three stores. Each view has the fields `id` and `version`.
#[derive(Clone, Copy)]
pub struct Names {
    pub table: &'static str,
    pub alias: &'static str,
    pub key: &'static str,
}

pub const ORDERS: Names = Names { table: "orders_view", alias: "orders", key: "order" };

impl Names {
    /// A numeric field by id, as readers find it in Postgres, Elasticsearch and Redis.
    pub async fn read(self, world: &World, field: &str) -> Result<[BTreeMap<String, i64>; 3]> {
        let sql = format!("select id, {field} from {}", self.table);
        let rows = sqlx::query_as(AssertSqlSafe(sql)).fetch_all(&world.db).await?.into_iter().collect();

        let path = format!("/{}-{}/_search?size=10000&_source={field}", world.namespace, self.alias);
        let found: Value = world.elasticsearch(Method::GET, &path).send().await?.error_for_status()?.json().await?;
        let document = |hit: &Value| (hit["_id"].as_str().unwrap().into(), hit["_source"][field].as_i64().unwrap());
        let documents = found["hits"]["hits"].as_array().unwrap().iter().map(document).collect();

        let (mut redis, prefix) = (world.redis().await?, format!("{}:{}:", world.namespace, self.key));
        let keys: Vec<String> = redis::Cmd::keys(format!("{prefix}*")).query_async(&mut redis).await?;
        let mut reads = redis::pipe();
        let mut values = Vec::<i64>::new();
        if !keys.is_empty() {
            values = keys.iter().fold(&mut reads, |reads, key| reads.hget(key, field)).query_async(&mut redis).await?;
        }
        Ok([rows, documents, keys.iter().map(|key| key[prefix.len()..].into()).zip(values).collect()])
    }

    /// Does the work while polling, and fails if a read does, a view goes missing or a version falls.
    pub async fn watched<T>(self, world: &World, work: impl Future<Output = T>) -> T {
        let mut before = self.read(world, "version").await.unwrap();
        assert!(before.iter().all(|views| !views.is_empty()), "there is nothing to watch");
        let look = async |_| {
            let now = self.read(world, "version").await.expect("readers get no error");
            for (store, (before, now)) in ["Postgres", "Elasticsearch", "Redis"].iter().zip(before.iter().zip(&now)) {
                for (id, version) in before {
                    assert!(now.get(id) >= Some(version), "{id} in {store} went from {version} to {:?}", now.get(id));
                }
            }
            before = now;
            sleep(PACE).await;
        };
        repeating(look, work).await
    }
}

/// Repeats a step from before the work starts until after it has ended.
pub async fn repeating<T>(mut step: impl AsyncFnMut(u64), work: impl Future<Output = T>) -> T {
    let done = Cell::new(false);
    let steps = async {
        for turn in 0.. {
            let is_last = done.get();
            step(turn).await;
            if is_last {
                break;
            }
            sleep(PACE).await;
        }
    };
    let work = async { (work.await, done.set(true)).0 };
    tokio::join!(steps, work).1
}

pub fn item(quantity: u64) -> Value {
    json!({"type": "OrderItemAdded", "data": {"productId": "p", "quantity": quantity, "unitPrice": "2.50"}})
}

/// An order at version 3, which was sold on 2020-01-01.
pub async fn sell(world: &World, id: &str) {
    let created = json!({"type": "OrderCreated", "data": {"customerId": "c", "currency": "EUR"}});
    let confirmed = json!({"type": "OrderConfirmed", "data": {"confirmedAt": "2020-01-01T12:00:00Z"}});
    world.append(&format!("order-{id}"), json!([created, item(1), confirmed])).await;
}

/// Does the work while new orders come, and the first ones grow. All of them add to the same rows of sums.
pub async fn selling<T>(world: &World, work: impl Future<Output = T>) -> T {
    let write = async |turn| match turn % 20 {
        0 => sell(world, &uuid::Uuid::new_v4().to_string()).await,
        _ => drop(world.append(&format!("order-busy{}", turn % 4), json!([item(turn % 7)])).await),
    };
    repeating(write, work).await
}

/// Starts `foldline run`, and waits until the orders `a` to `d` and four busy ones show everywhere.
pub async fn shop(world: &World) -> Process {
    world.foldline(&["migrate"]).await;
    let run = start(world);
    for id in ["a", "b", "c", "d", "busy0", "busy1", "busy2", "busy3"] {
        sell(world, id).await;
    }
    world.append("product-p", json!([{"type": "StockAdjusted", "data": {"quantity": 100}}])).await;
    world.foldline(&["wait"]).await;
    run
}

pub fn start(world: &World) -> Process {
    world.launch("foldline").args(["run"]).spawn()
}

/// A projection's entry in `foldline status`.
pub async fn status(world: &World, name: &str) -> Value {
    let status: Value = serde_json::from_str(&world.foldline(&["status", "--json"]).await).unwrap();
    status["projections"].as_array().unwrap().iter().find(|each| each["name"] == name).cloned().unwrap_or_default()
}

pub async fn execute(world: &World, statements: &str) {
    sqlx::raw_sql(AssertSqlSafe(statements)).execute(&world.db).await.unwrap();
}

/// The value of an SQL expression, as text.
pub async fn value(world: &World, expression: &str) -> String {
    let query = sqlx::query_scalar(AssertSqlSafe(format!("select coalesce(({expression})::text, 'null')")));
    query.persistent(false).fetch_one(&world.db).await.unwrap()
}

pub async fn serving_generations(world: &World) -> BTreeMap<String, i64> {
    let query = sqlx::query_as("select projection, number from foldline.generations where state = 'serving'");
    query.fetch_all(&world.db).await.unwrap().into_iter().collect()
}
