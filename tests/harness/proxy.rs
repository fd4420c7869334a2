//! A network between a process and a server that a test can break.

use std::io;
use std::net::SocketAddr;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use url::Url;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Open,
    Cut,
    BlackHole,
}

#[derive(Clone, Copy)]
struct State {
    link: Link,
    /// Counted, so that a cut ends the connections even if a restore follows before they are polled.
    cuts: u64,
}

/// A TCP proxy on loopback. It runs on the test's runtime, so a test that blocks its only thread stalls it.
///
/// Kafka's clients go where the broker tells them: give a private broker the proxy in `advertised.listeners`.
pub struct Proxy {
    addr: SocketAddr,
    url: String,
    state: watch::Sender<State>,
    task: JoinHandle<()>,
}

impl Proxy {
    /// Starts forwarding to `target`, which is `host:port` or a URL with a port.
    pub async fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let addr = listener.local_addr().expect("a bound address");
        let server = match Url::parse(target).ok().as_ref().and_then(|url| url.host_str().zip(url.port())) {
            Some((host, port)) => format!("{host}:{port}"),
            None => target.to_owned(),
        };
        let url = target.replacen(&server, &addr.to_string(), 1);
        let (state, watched) = watch::channel(State { link: Link::Open, cuts: 0 });
        Self { addr, url, state, task: tokio::spawn(accept(listener, server, watched)) }
    }

    /// Where the proxy listens.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The target as it was given, with the proxy's address in place of the server's.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Closes every connection, and each new one as it arrives.
    pub fn cut(&self) {
        self.state.send_modify(|state| *state = State { link: Link::Cut, cuts: state.cuts + 1 });
    }

    /// Keeps and accepts connections but passes nothing on. What is sent meanwhile arrives after a restore.
    pub fn black_hole(&self) {
        self.state.send_modify(|state| state.link = Link::BlackHole);
    }

    /// Forwards again.
    pub fn restore(&self) {
        self.state.send_modify(|state| state.link = Link::Open);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, server: String, state: watch::Receiver<State>) {
    let mut connections = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.expect("the proxy accepts");
        connections.spawn(forward(client, server.clone(), state.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn forward(mut client: TcpStream, server: String, mut state: watch::Receiver<State>) -> io::Result<()> {
    let mut copying = std::pin::pin!(async {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        copy_bidirectional(&mut client, &mut server).await.map(drop)
    });
    let cuts_before = state.borrow().cuts;
    loop {
        let State { link, cuts } = *state.borrow_and_update();
        if link == Link::Cut || cuts != cuts_before {
            return Ok(());
        }
        tokio::select! {
            biased;
            changed = state.changed() => changed.map_err(io::Error::other)?,
            result = &mut copying, if link == Link::Open => return result,
        }
    }
}
