//! `order-api`, as its clients see it.

mod commands;
mod connections;
mod limits;
mod openapi;
mod outages;
mod pairs;
mod queries;
mod trouble;

use harness::{DEADLINE, Process, TOKEN, World, until};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

const WAIT_MS: &str = "FOLDLINE_API_WAIT_MS";
const PROJECTORS: [&str; 3] = ["stats-projector", "search-projector", "cache-projector"];

/// A migrated world without these servers.
async fn world_without(servers: &[&str]) -> World {
    let mut world = World::new().await;
    world.settings.retain(|name, _| !servers.contains(&name.as_str()));
    world.foldline(&["migrate"]).await;
    world
}

async fn postgres_only() -> World {
    world_without(&["KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL"]).await
}

fn projectors(world: &World) -> [Process; 3] {
    PROJECTORS.map(|name| world.spawn(name))
}

struct Api {
    process: Process,
    url: String,
    client: reqwest::Client,
}

#[derive(Debug)]
struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Value,
}

impl Api {
    async fn start(world: &World) -> Self {
        Self::of(world.spawn("order-api")).await
    }

    async fn of(mut process: Process) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(DEADLINE);
        Self { url: process.url("api").await, process, client: client.build().unwrap() }
    }

    fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(TOKEN)
    }

    async fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).await
    }

    async fn post(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::POST, path).json(&body)).await
    }

    /// The first answer that is not a 503, which must be a success.
    async fn read(&self, path: &str) -> Value {
        let answered = async || Some(self.get(path).await).filter(|reply| reply.status != 503);
        until(&format!("{path} is answered"), answered).await.ok()
    }

    /// Places and confirms an order of two mugs for Ada, and gives the write token.
    async fn sell(&self, id: &str) -> String {
        self.post("/orders", json!({ "orderId": id, "customerId": "ada", "currency": "EUR" })).await.ok();
        self.post(&format!("/orders/{id}/items"), mugs()).await.ok();
        self.post(&format!("/orders/{id}/confirm"), json!({})).await.ok()["writeToken"].as_str().unwrap().into()
    }
}

fn mugs() -> Value {
    json!({ "productId": "mug", "name": "Blue mug", "quantity": 2, "unitPrice": "1.25" })
}

async fn send(request: RequestBuilder) -> Reply {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let text = response.text().await.unwrap();
    Reply { status, headers, body: serde_json::from_str(&text).unwrap_or(text.into()) }
}

impl Reply {
    #[track_caller]
    fn ok(self) -> Value {
        assert!(matches!(self.status, 200 | 201), "{self:?}");
        self.body
    }

    /// Checks for a problem with this status, and with these words in its detail.
    #[track_caller]
    fn refused(self, status: u16, words: &str) -> Value {
        assert_eq!((self.status, &self.body["status"]), (status, &json!(status)), "{self:?}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(self.headers.contains_key("retry-after"), status == 503, "{self:?}");
        assert!(self.body["detail"].as_str().unwrap().contains(words), "{words:?} is not in {self:?}");
        self.body
    }
}
