//! Clients that hold a connection and do little with it, at each of the three HTTP servers.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
use harness::{DEADLINE, Launch, Signal, TOKEN, World, until};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{interval, timeout};

use super::{Api, WAIT_MS, postgres_only};
use crate::rig::{blocked, hold};

const TIMEOUT: &str = "FOLDLINE_HTTP_TIMEOUT_SECONDS";
const PROBE: &str = "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n";
/// Each server, and a path at which it reads a body if it has one.
const SERVERS: [(&str, &str); 3] = [("api", "/orders"), ("console", "/subjects/a"), ("metrics", "/healthz")];

/// How each kind of client starts, and what it then sends ten times a second.
fn slow_clients(path: &str) -> [(String, &'static str); 4] {
    let head = format!("POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n");
    [
        (String::new(), ""),
        (PROBE.into(), ""),
        (format!("{head}Slow: "), "a"),
        (format!("{head}Content-Length: 60000\r\n\r\n"), " "),
    ]
}

async fn connect(addr: SocketAddr, start: &str) -> TcpStream {
    let mut client = TcpStream::connect(addr).await.unwrap();
    client.write_all(start.as_bytes()).await.unwrap();
    client
}

async fn until_closed(addr: SocketAddr, (start, drip): (String, &str)) {
    let (mut reader, mut writer) = connect(addr, &start).await.into_split();
    let (mut pace, mut answers) = (interval(Duration::from_millis(100)), Vec::new());
    let dripping = async {
        while writer.write_all(drip.as_bytes()).await.is_ok() {
            pace.tick().await;
        }
    };
    let closed = async {
        tokio::select! { () = dripping => {}, _ = reader.read_to_end(&mut answers) => {} }
    };
    timeout(DEADLINE, closed).await.unwrap_or_else(|_| panic!("{addr} still holds a client that sent {start:?}"));
}

/// Asks until the answers fill every buffer on the way, and never reads one.
async fn until_closed_unread(addr: SocketAddr) {
    let (mut client, requests) = (connect(addr, "").await, PROBE.repeat(100));
    let closed = async { while client.write_all(requests.as_bytes()).await.is_ok() {} };
    timeout(DEADLINE, closed).await.unwrap_or_else(|_| panic!("{addr} still holds a client that never reads"));
}

#[tokio::test]
async fn every_server_closes_idle_slow_and_deaf_connections() {
    let world = postgres_only().await;
    let mut run = world.launch("foldline").args(["run"]).env(TIMEOUT, "1").spawn();
    for (server, path) in SERVERS {
        let addr = run.addr(server).await;
        tokio::join!(join_all(slow_clients(path).map(|client| until_closed(addr, client))), until_closed_unread(addr));
    }
    run.ready().await;
}

#[tokio::test]
async fn a_slow_answer_outlasts_the_timeout_and_a_shutdown() {
    let world = postgres_only().await;
    let mut api = Api::of(world.launch("order-api").env(TIMEOUT, "1").env(WAIT_MS, "60000").spawn()).await;
    let addr = api.process.addr("api").await;
    let lock = hold(&world, "lock table foldline.events").await;
    let command = tokio::spawn(super::send(api.request(reqwest::Method::POST, "/orders").json(&json!({}))));
    blocked(&world, "").await;
    until_closed(addr, (String::new(), "")).await;

    api.process.signal(Signal::TERM);
    until("it takes no more connections", async || TcpStream::connect(addr).await.is_err()).await;
    lock.rollback().await.unwrap();
    command.await.unwrap().ok();
    assert!(api.process.exited().await.success());
}

/// `foldline run` with few files to spend, and with a timeout that no test outlasts.
fn cramped(world: &World) -> Launch {
    let shell = Launch::program("sh", &world.settings).args(["-c", r#"ulimit -n 1024 && exec "$0" run"#]);
    shell.args([Launch::path_of("foldline")]).env(TIMEOUT, "3600")
}

#[tokio::test]
async fn a_thousand_idle_connections_to_each_server_keep_out_no_probe_and_no_order() {
    let hard = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard }).unwrap();
    let world = postgres_only().await;
    let mut api = Api::of(cramped(&world).spawn()).await;
    let mut held = Vec::new();
    for (server, path) in SERVERS {
        let addr = api.process.addr(server).await;
        for (start, _) in slow_clients(path).iter().cycle().take(1000) {
            held.push(timeout(DEADLINE, connect(addr, start)).await.expect("the server still accepts"));
        }
    }
    for (server, _) in SERVERS {
        super::send(api.client.get(api.process.url(server).await + "/healthz")).await.ok();
    }
    let token = api.sell("1").await;
    assert_eq!(api.read(&format!("/inventory/mug?after={token}")).await["reserved"], 2);
    assert!(!api.process.log().contains("Too many open files"));
}
