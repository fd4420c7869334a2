use harness::{READ_TOKEN, TOKEN, until};
use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::{Api, WAIT_MS, postgres_only, send};

#[tokio::test]
async fn nothing_but_the_probes_is_open_and_the_read_token_cannot_write() {
    let world = postgres_only().await;
    let unguarded = world.launch("order-api").without("FOLDLINE_TOKEN").output().await;
    assert!(!unguarded.status.success() && unguarded.stderr.contains("FOLDLINE_TOKEN is not set"), "{unguarded:?}");

    let mut api = Api::start(&world).await;
    api.process.ready().await;
    api.sell("1").await;
    for path in ["/orders/1", "/openapi.json", "/docs/", "/docs/swagger-ui-bundle.js"] {
        send(api.anonymous(Method::GET, path)).await.refused(401, "token");
        send(api.anonymous(Method::GET, path).bearer_auth("wrong")).await.refused(401, "token");
        send(api.anonymous(Method::GET, path).basic_auth("anyone", Some(READ_TOKEN))).await.ok();
    }
    send(api.anonymous(Method::POST, "/orders").bearer_auth(READ_TOKEN)).await.refused(403, "only read");
    for (name, value) in [("Sec-Fetch-Site", "cross-site"), ("Origin", "http://shop.example")] {
        send(api.request(Method::POST, "/orders").header(name, value)).await.refused(403, "another site");
    }
    send(api.request(Method::POST, "/orders").header("Origin", &api.url)).await.ok();

    send(api.anonymous(Method::GET, "/readyz")).await.ok();
    let metrics = send(api.anonymous(Method::GET, "/metrics")).await.ok();
    let counted = r#"foldline_http_request_seconds_count{route="/orders/{id}",status="401"} 2"#;
    assert!(metrics.as_str().unwrap().contains(counted), "{metrics}");
}

#[tokio::test]
async fn foldline_run_makes_a_token_and_keeps_it_out_of_the_log() {
    let world = postgres_only().await;
    let mut api = Api::of(world.launch("foldline").args(["run"]).without("FOLDLINE_TOKEN").spawn()).await;
    let token = api.process.log().lines().next().unwrap().rsplit(' ').next().unwrap().to_owned();
    send(api.anonymous(Method::POST, "/orders").bearer_auth(&token)).await.ok();

    assert!(api.process.terminate().await.success());
    let output = api.process.output().await;
    assert_eq!((output.stdout.matches(&token).count(), output.stderr.matches(&token).count()), (1, 0));
}

/// Sends a request, and leaves it to the caller when to hang up.
async fn begin(api: &Api, call: &str) -> TcpStream {
    let mut client = TcpStream::connect(api.url.trim_start_matches("http://")).await.unwrap();
    let request = format!("{call} HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer {TOKEN}\r\n\r\n");
    client.write_all(request.as_bytes()).await.unwrap();
    client
}

#[tokio::test]
async fn a_request_past_the_limit_is_refused_until_a_waiter_hangs_up() {
    let world = postgres_only().await;
    let api = world.launch("order-api").env("FOLDLINE_API_MAX_REQUESTS", "1").env(WAIT_MS, "60000");
    let api = Api::of(api.spawn()).await;
    let mut waiters = Vec::new();
    until("a waiter has the only place", async || {
        waiters.push(begin(&api, "GET /orders/1?after=order-1@1").await);
        Some(api.get("/inventory/mug").await).filter(|reply| reply.status != 200)
    })
    .await
    .refused(503, "limit of 1");
    drop(waiters);
    api.read("/inventory/mug").await;
}

#[tokio::test]
async fn clients_that_hang_up_leave_the_only_connection_out_of_any_transaction() {
    let world = postgres_only().await;
    let api = Api::of(world.launch("order-api").env("DATABASE_POOL_SIZE", "1").spawn()).await;
    let sessions = async |condition: &str| {
        let sql = format!(
            "select count(*) from pg_stat_activity
             where datname = current_database() and application_name = 'foldline' and {condition}"
        );
        sqlx::query_scalar::<_, i64>(sqlx::AssertSqlSafe(sql)).fetch_one(&world.db).await.unwrap()
    };

    // One that surely hangs up inside its transaction, since it waits for a lock there.
    let mut blocker = world.db.begin().await.unwrap();
    sqlx::query("lock table foldline.events").execute(&mut *blocker).await.unwrap();
    let blocked = begin(&api, "POST /orders").await;
    until("the command is blocked", async || sessions("wait_event_type = 'Lock'").await == 1).await;
    drop(blocked);
    blocker.rollback().await.unwrap();
    // And others at every stage of a command.
    for round_trips in (0..100).map(|client| client % 10) {
        let _client = begin(&api, "POST /orders").await;
        for _ in 0..round_trips {
            sqlx::query("select").execute(&world.db).await.unwrap();
        }
    }

    until("no transaction is open", async || sessions("state <> 'idle'").await == 0).await;
    until("a command is taken", async || api.post("/orders", json!({ "orderId": "last" })).await.status == 201).await;
    let whole = "select exists (select from orders_view where id = 'last')
                    and (select count(*) from orders_view) = (select count(*) from foldline.events)";
    assert!(sqlx::query_scalar::<_, bool>(whole).fetch_one(&world.db).await.unwrap());
}
