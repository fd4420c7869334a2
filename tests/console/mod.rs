//! The console: its metrics, its API, its schema registry and its page.

mod api;
mod browser;
mod metrics;
mod registry;

use harness::{DEADLINE, Process, READ_TOKEN, TOKEN, World, until};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};

/// A migrated world with no server but Postgres and these.
async fn world_with(servers: &[&str]) -> World {
    let mut world = World::new().await;
    for server in ["KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL"] {
        if !servers.contains(&server) {
            world.settings.remove(server);
        }
    }
    world.foldline(&["migrate"]).await;
    world
}

/// An order that every stock projection parks at its second event.
fn unreadable_order() -> Value {
    json!([{"type": "OrderCreated", "data": {}}, {"type": "OrderItemAdded", "data": {"quantity": "many"}}])
}

/// A running console, and a client of it.
struct Console {
    process: Process,
    url: String,
    client: Client,
}

impl Console {
    async fn start(world: &World) -> Self {
        Self::within(world.spawn("console")).await
    }

    async fn within(mut process: Process) -> Self {
        let client = Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(DEADLINE).build().unwrap();
        Self { url: process.url("console").await, process, client }
    }

    /// With no token.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    async fn get(&self, path: &str) -> (StatusCode, Value) {
        answer(self.request(Method::GET, path).bearer_auth(READ_TOKEN)).await
    }

    async fn read(&self, path: &str) -> Value {
        let (status, body) = self.get(path).await;
        assert_eq!(status, StatusCode::OK, "{path}: {body}");
        body
    }

    async fn post(&self, path: &str, body: Value) -> (StatusCode, Value) {
        answer(self.request(Method::POST, path).bearer_auth(TOKEN).json(&body)).await
    }

    /// An operation on `stats` that must be accepted.
    async fn operate(&self, operation: Value) -> Value {
        let (status, body) = self.post("/api/projections/stats", operation.clone()).await;
        assert_eq!(status, StatusCode::OK, "{operation}: {body}");
        body
    }

    /// Waits for the status of `stats` to meet a condition, and gives it.
    async fn stats(&self, description: &str, condition: impl Fn(&Value) -> bool) -> Value {
        until(description, async || {
            let (_, status) = self.get("/api/status").await;
            let mut all = status["projections"].as_array().into_iter().flatten();
            all.find(|each| each["name"] == "stats" && condition(each)).cloned().ok_or(status.to_string())
        })
        .await
    }
}

async fn answer(request: RequestBuilder) -> (StatusCode, Value) {
    let response = request.send().await.expect("the console answers");
    (response.status(), response.json().await.expect("the answer is JSON"))
}
