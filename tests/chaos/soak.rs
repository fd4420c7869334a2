//! Kills, freezes and cuts off services and servers at random under load. Then all heals, and no row may differ.
//!
//! `SOAK_SEED` picks the faults and the orders. `SOAK_SECONDS` is the least length, with a fault for every six.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use foldline::{Append, AppendError, Lane, NewEvent, Store, Uuid};
use foldline_orders::history::{Generated, History, Shape};
use foldline_servers::{Kind, Server};
use harness::{Model, Process, Proxy, Signal, World};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::time::{sleep, timeout};

use crate::rig::*;

const DEFAULT_SECONDS: u64 = 600;
const SECONDS_A_FAULT: u64 = 6;
const MOST_AT_ONCE: usize = 4;
/// Longer than a lease and than a consumer's session, so that some faults cause a takeover and some do not.
const LONGEST_FAULT_MILLIS: u64 = 9_000;
const PAUSE_BETWEEN_APPENDS: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    Cut,
    BlackHole,
}

enum Victim {
    Service(&'static str, Process),
    /// Services reach it only through the proxy.
    Server(Kind, Server, Proxy),
}

impl Victim {
    async fn server(kind: Kind) -> Result<Self> {
        let mut server = Server::new(kind)?;
        let proxy = Proxy::to(&server.addr().to_string()).await;
        if kind == Kind::Kafka {
            server.set("advertised.listeners", &format!("PLAINTEXT://{}", proxy.addr()));
        }
        server.start()?;
        Ok(Self::Server(kind, server, proxy))
    }

    fn name(&self) -> String {
        match self {
            Self::Service(name, _) => (*name).into(),
            Self::Server(kind, ..) => format!("{kind:?}"),
        }
    }

    fn faults(&self) -> &'static [Fault] {
        match self {
            Self::Service(..) => &[Fault::Kill, Fault::Freeze],
            Self::Server(..) => &[Fault::Kill, Fault::Freeze, Fault::Cut, Fault::BlackHole],
        }
    }

    /// Fails if a service has ended by itself.
    fn suffer(&mut self, fault: Fault) -> Result<()> {
        match (self, fault) {
            (Self::Service(_, process), Fault::Kill) => process.signal(Signal::KILL),
            (Self::Service(_, process), _) => process.signal(Signal::STOP),
            (Self::Server(_, server, _), Fault::Kill) => server.kill()?,
            (Self::Server(_, server, _), Fault::Freeze) => server.freeze()?,
            (Self::Server(.., proxy), Fault::Cut) => proxy.cut(),
            (Self::Server(.., proxy), Fault::BlackHole) => proxy.black_hole(),
        }
        Ok(())
    }

    fn recover(&mut self, fault: Fault, world: &World) -> Result<()> {
        match (self, fault) {
            (Self::Service(name, process), Fault::Kill) => *process = world.spawn(name),
            (Self::Service(_, process), _) => process.signal(Signal::CONT),
            (Self::Server(_, server, _), Fault::Kill) => server.start()?,
            (Self::Server(_, server, _), Fault::Freeze) => server.thaw()?,
            (Self::Server(.., proxy), Fault::Cut | Fault::BlackHole) => proxy.restore(),
        }
        Ok(())
    }
}

/// Private servers, and two replicas of each service.
async fn stage() -> Result<(World, Vec<Victim>)> {
    let (mut victims, mut direct, mut proxied) = (Vec::new(), Vec::new(), Vec::new());
    for kind in [Kind::Postgres, Kind::Kafka, Kind::Elasticsearch, Kind::Valkey] {
        victims.push(Victim::server(kind).await?);
        if let Some(Victim::Server(_, server, proxy)) = victims.last() {
            direct.extend(server.settings());
            proxied.push((server.settings()[0].0, server.addr().to_string(), proxy.addr().to_string()));
        }
    }
    let mut world = World::with(direct).await;
    for (setting, server, proxy) in proxied {
        world.set(setting, world.settings[setting].replace(&server, &proxy));
    }
    world.foldline(&["migrate"]).await;
    victims.extend([PIPELINE; 2].concat().into_iter().map(|name| Victim::Service(name, world.spawn(name))));
    Ok((world, victims))
}

/// Appends to both lanes as a careful client does, repeating each append until it is answered. Returns how many were.
async fn write_until(stop: Arc<AtomicBool>, store: Store, seed: u64) -> Result<i64> {
    let mut answered = 0;
    for Generated { stream, version, event } in History::new(u64::MAX, seed, Shape::Realistic) {
        let priority = if answered % 4 == 0 { Lane::Low } else { Lane::High };
        let event = NewEvent { id: Some(Uuid::new_v4()), ..event };
        let append = Append { priority, ..Append::to(stream, [event]).expecting(version - 1) };
        loop {
            match timeout(Duration::from_secs(5), store.append(&append)).await {
                Ok(Ok(_)) => break,
                Ok(Err(AppendError::Store(_))) | Err(_) => sleep(Duration::from_millis(100)).await,
                Ok(Err(refusal)) => return Err(refusal.into()),
            }
        }
        answered += 1;
        if stop.load(Ordering::Relaxed) {
            break;
        }
        sleep(PAUSE_BETWEEN_APPENDS).await;
    }
    Ok(answered)
}

/// Makes a few faults at once, heals them, and returns how many they were.
async fn round(victims: &mut [Victim], world: &World, random: &mut StdRng) -> Result<u64> {
    let (count, mut faults) = (random.random_range(1..=MOST_AT_ONCE), Vec::new());
    for index in rand::seq::index::sample(random, victims.len(), count) {
        let fault = *victims[index].faults().choose(random).expect("there are some");
        println!("{fault:?} {}", victims[index].name());
        victims[index].suffer(fault)?;
        faults.push((index, fault));
    }
    sleep(Duration::from_millis(random.random_range(0..LONGEST_FAULT_MILLIS))).await;
    for (index, fault) in faults {
        victims[index].recover(fault, world)?;
    }
    sleep(Duration::from_millis(random.random_range(0..LONGEST_FAULT_MILLIS / 2))).await;
    Ok(count as u64)
}

fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

// The proxies and the writer go on while this thread waits for a server to start.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes ten minutes"]
async fn random_faults_under_load_leave_no_row_different() -> Result<()> {
    let seed = setting("SOAK_SEED").unwrap_or_else(|| rand::random::<u32>().into());
    let seconds = setting("SOAK_SECONDS").unwrap_or(DEFAULT_SECONDS);
    println!("SOAK_SEED={seed} SOAK_SECONDS={seconds}");
    let (world, mut victims) = stage().await?;
    let stop = Arc::new(AtomicBool::new(false));
    let writer = tokio::spawn(write_until(stop.clone(), Store::at(&world.settings["DATABASE_URL"])?, seed));

    let (mut random, began, mut faults) = (StdRng::seed_from_u64(seed), Instant::now(), 0);
    while began.elapsed().as_secs() < seconds || faults < seconds / SECONDS_A_FAULT {
        faults += round(&mut victims, &world, &mut random).await?;
    }
    let lasted = began.elapsed().as_secs();
    stop.store(true, Ordering::Relaxed);
    let events = timeout(harness::DEADLINE, writer).await???;

    world.foldline(&["wait", "--timeout", "170"]).await;
    let differences = world.differences(Model::ALL).await?;
    println!("seed {seed}: {faults} faults in {lasted} s, {events} events, {} differing rows", differences.len());
    assert_eq!(differences, [""; 0]);
    assert_eq!(number(&world, "select count(*) from foldline.events").await, events);
    Ok(())
}
