//! Checks the settings that it is given against the servers that they name. It changes nothing that it finds.

use std::time::Duration;

use foldline::engine::Generation;
use foldline::kafka::Topics;
use foldline::postgres::control::{ProjectionState, Status};
use foldline::postgres::sqlx;
use foldline::process::AccessSettings;
use foldline::{Destination, Error, Result, ServerSettings, Servers, Store};
use serde::Serialize;

use crate::Outcome;
use crate::output::{Format, table};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    servers: ServerSettings,
    #[command(flatten)]
    access: AccessSettings,
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    ok: bool,
    detail: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn note(&mut self, subject: &str, result: Result<String>) -> bool {
        let ok = result.is_ok();
        self.0.push(Finding { subject: subject.into(), ok, detail: result.unwrap_or_else(|error| error.message) });
        ok
    }

    async fn check(&mut self, subject: &str, check: impl Future<Output = Result<String>>) -> bool {
        let silent = |_| Err(Error::transient("no answer in 10 s; check the address and any firewall"));
        self.note(subject, tokio::time::timeout(Duration::from_secs(10), check).await.unwrap_or_else(silent))
    }
}

pub async fn main(args: Args) -> Outcome {
    let mut findings = Findings::default();
    match args.servers.servers() {
        Ok(servers) => examine(&servers, &mut findings).await,
        Err(error) => _ = findings.note("settings", Err(error)),
    }
    let token = match args.access.token.is_some() || args.access.token_file.is_some() {
        true => args.access.access().map(|_| "set".into()),
        false => Ok("FOLDLINE_TOKEN is not set; order-api and console need it, and `foldline run` makes one".into()),
    };
    findings.note("token", token);

    let row = |each: &Finding| [if each.ok { "ok" } else { "FIX" }.into(), each.subject.clone(), each.detail.clone()];
    args.format.print(&findings.0, |all| table(["", "CHECK", "DETAIL"], all.iter().map(row)))?;
    Ok(findings.0.iter().all(|each| each.ok))
}

async fn examine(servers: &Servers, findings: &mut Findings) {
    let store = &servers.store;
    if findings.check("postgres", async { store.ping().await.map(|()| "it answers".into()) }).await {
        for (subject, ok, remedy) in
            postgres_facts(store).await.unwrap_or_else(|error| vec![("postgres".into(), false, error.to_string())])
        {
            findings.note(&subject, if ok { Ok(String::new()) } else { Err(Error::fatal(remedy)) });
        }
        match store.control().status().await {
            Ok(status) => pipeline(&status, findings),
            Err(error) => _ = findings.note("status", Err(error)),
        }
    }
    findings.check("kafka", kafka(servers)).await;
    if let Some(registry) = &servers.registry {
        findings.check("schema registry", async { registry.schema(1).await.map(|_| "it answers".into()) }).await;
    }

    // No generation has the number 0, so these calls show only that the server lets this user in.
    let probe = Generation { projection: "doctor".into(), number: 0 };
    let search = async {
        if servers.elasticsearch.is_none() {
            return Ok("ELASTICSEARCH_URL is not set, so there is no search".into());
        }
        search_projector::index().sink(servers)?.marks(&probe).await.map(|_| "it answers".into())
    };
    findings.check("elasticsearch", search).await;
    let cache = async {
        if servers.redis.is_none() {
            return Ok("REDIS_URL is not set, so there is no cache".into());
        }
        // Redis has no storage to make, so this only checks its settings.
        cache_projector::hashes().sink(servers)?.create(&probe).await.map(|()| "it answers, and will not evict".into())
    };
    findings.check("redis", cache).await;
}

async fn postgres_facts(store: &Store) -> sqlx::Result<Vec<(String, bool, String)>> {
    sqlx::query_as(include_str!("doctor.sql")).fetch_all(store.pool()).await
}

async fn kafka(servers: &Servers) -> Result<String> {
    let Some(kafka) = &servers.kafka else {
        return Ok("KAFKA_BROKERS is not set, so projections read Postgres".into());
    };
    let (brokers, topics) = Topics::new(kafka)?.list().await?;
    Ok(format!("{brokers} brokers answer, and show {} topics", topics.len()))
}

fn pipeline(status: &Status, findings: &mut Findings) {
    let verdict = |remedy: Option<String>| remedy.map_or(Ok(String::new()), |remedy| Err(Error::fatal(remedy)));
    if let Some(relay) = &status.relay {
        let stopped = (!relay.running).then(|| "it is not running; start outbox-relay or `foldline run`".into());
        findings.note("relay", verdict(stopped.or_else(|| relay.troubles.first().cloned())));
    }
    for each in &status.projections {
        let name = &each.name;
        let remedy = match each.state {
            _ if status.rolled_back => Some("the store was rolled back; run `foldline rebuild --all`".into()),
            ProjectionState::Stopped => Some(format!("it is not running; start it, or run `foldline forget {name}`")),
            ProjectionState::Paused => Some(format!("it is paused; run `foldline resume {name}`")),
            _ if each.parked > 0 => Some(format!("{} streams are parked; see `foldline parked {name}`", each.parked)),
            _ => each.troubles.first().cloned(),
        };
        findings.note(&format!("projection {name}"), verdict(remedy));
    }
}
