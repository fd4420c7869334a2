//! Checks the settings that it is given against the servers that they name. It changes nothing that it finds.

use std::time::Duration;

use foldline::engine::Generation;
use foldline::kafka::Topics;
use foldline::postgres::control::{Phase, ProjectionState, Status};
use foldline::postgres::sqlx;
use foldline::{Destination, Error, ProjectorSettings, Result, ServerSettings, Servers, Store};
use serde::Serialize;
use tracing_subscriber::EnvFilter;

use crate::output::{Format, table};
use crate::{Outcome, migrate, rebuild, run};

/// The checks without which that of ownership cannot be made.
const SERVERS: [&str; 7] = ["postgres", "store", "migrations", "status", "kafka", "elasticsearch", "redis"];
const PATIENCE: Duration = Duration::from_secs(10);
/// A wait for a server takes up to 30 s, and a back-off follows it.
const LONGEST_TURN_SECONDS: u64 = 35;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    settings: run::Args,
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
    fn note(&mut self, subject: &str, result: Result<String>) {
        let ok = result.is_ok();
        self.0.push(Finding { subject: subject.into(), ok, detail: result.unwrap_or_else(|error| error.message) });
    }

    /// All is well if there is no remedy.
    fn advise(&mut self, subject: &str, remedy: Option<String>) {
        self.0.push(Finding { subject: subject.into(), ok: remedy.is_none(), detail: remedy.unwrap_or_default() });
    }

    /// Tries the server whose settings start with `prefix`, and says whether all is well.
    async fn reach(&mut self, subject: &str, prefix: &str, call: impl Future<Output = Result<String>>) -> bool {
        let silent = |_| Err(Error::transient(format!("no answer in {} s", PATIENCE.as_secs())));
        let result = tokio::time::timeout(PATIENCE, call).await.unwrap_or_else(silent);
        let ok = result.is_ok();
        let advised = |error: Error| Error::fatal(format!("{error}; check the server and the {prefix}_* settings"));
        self.note(subject, result.map_err(advised));
        ok
    }
}

pub async fn main(args: Args) -> Outcome {
    let mut findings = Findings::default();
    let settings = &args.settings.migrate.servers;
    match settings.servers() {
        Ok(servers) => {
            postgres(&servers.store, &mut findings).await;
            other_servers(&servers, settings, &mut findings).await;
            ownership(&servers, &args.settings.migrate, &mut findings).await;
        }
        Err(error) => findings.note("settings", Err(error)),
    }
    own_settings(&args.settings, &mut findings);

    let row = |each: &Finding| [if each.ok { "ok" } else { "FIX" }.into(), each.subject.clone(), each.detail.clone()];
    args.format.print(&findings.0, |all| table(["", "CHECK", "DETAIL"], all.iter().map(row)))?;
    Ok(findings.0.iter().all(|each| each.ok))
}

/// Values that parse, and yet would stop or harm a service.
fn own_settings(settings: &run::Args, findings: &mut Findings) {
    let tokens = run::access(&settings.access);
    let tokens = tokens.and_then(|(access, made_up)| settings.console.registry_access(&access).map(|_| made_up));
    let token = tokens.map(|made_up| match made_up {
        None => "set".into(),
        Some(_) => "FOLDLINE_TOKEN is not set; order-api and console need it, and `foldline run` makes one".into(),
    });
    findings.note("token", token);

    let least = ProjectorSettings::LEAST_POOL_SIZE;
    let small = settings.migrate.servers.postgres.database_pool_size < least;
    let remedy = format!("a projector needs a DATABASE_POOL_SIZE of {least} or more");
    findings.advise("pool size", small.then_some(remedy));

    let hasty = settings.process.stuck_seconds <= LONGEST_TURN_SECONDS;
    let remedy = format!("raise FOLDLINE_STUCK_SECONDS above {LONGEST_TURN_SECONDS}, or an outage fails /healthz");
    findings.advise("liveness", hasty.then_some(remedy));

    findings.advise("traces", settings.process.otlp_url().err().map(|flaw| flaw.message));

    let flaw = EnvFilter::try_new(&settings.process.log).err();
    findings.advise("log filter", flaw.map(|flaw| format!("{flaw}; set FOLDLINE_LOG to a filter such as info")));
}

async fn postgres(store: &Store, findings: &mut Findings) {
    if !findings.reach("postgres", "DATABASE", async { store.ping().await.map(|()| "it answers".into()) }).await {
        return;
    }
    postgres_facts(store, include_str!("server.sql"), findings).await;
    match store.pending_migrations().await {
        Ok(0) => postgres_facts(store, include_str!("store.sql"), findings).await,
        Ok(pending) => findings.advise("migrations", Some(format!("{pending} are pending; run `foldline migrate`"))),
        // The status says why.
        Err(_) => {}
    }
    match store.control().status().await {
        Ok(status) => pipeline(&status, findings),
        Err(error) => findings.note("status", Err(error)),
    }
}

async fn other_servers(servers: &Servers, settings: &ServerSettings, findings: &mut Findings) {
    findings.reach("kafka", "KAFKA", kafka(servers, settings.kafka.kafka_replication_factor)).await;
    if let Some(registry) = &servers.registry {
        let call = async { registry.schema(1).await.map(|_| "it answers".into()) };
        findings.reach("schema registry", "SCHEMA_REGISTRY", call).await;
    }

    // No generation has the number 0, so these calls show only that the server lets this user in.
    let probe = Generation { projection: "doctor".into(), number: 0 };
    let search = async {
        if servers.elasticsearch.is_none() {
            return Ok("ELASTICSEARCH_URL is not set, so there is no search".into());
        }
        search_projector::index().sink(servers)?.marks(&probe).await.map(|_| "it answers".into())
    };
    findings.reach("elasticsearch", "ELASTICSEARCH", search).await;
    let cache = async {
        let Some(redis) = &servers.redis else { return Ok("REDIS_URL is not set, so there is no cache".into()) };
        redis.check_server().await?;
        cache_projector::hashes().sink(servers)?.marks(&probe).await.map(|_| "it answers, and will not evict".into())
    };
    findings.reach("redis", "REDIS", cache).await;
}

/// Each row of the query is what to check, whether it holds, and what to do if it does not.
async fn postgres_facts(store: &Store, query: &'static str, findings: &mut Findings) {
    let facts: sqlx::Result<Vec<(String, bool, Option<String>)>> = sqlx::query_as(query).fetch_all(store.pool()).await;
    for (subject, ok, remedy) in facts.unwrap_or_else(|error| vec![("postgres".into(), false, Some(error.to_string()))])
    {
        findings.advise(&subject, (!ok).then(|| remedy.unwrap_or_default()));
    }
}

/// Whether the stock models' names and the topics are this installation's. What cannot be reached has been noted.
async fn ownership(servers: &Servers, settings: &migrate::Settings, findings: &mut Findings) {
    if findings.0.iter().any(|each| !each.ok && SERVERS.contains(&each.subject.as_str())) {
        return;
    }
    let checked = async {
        let stock = settings.stock_services(servers).await?;
        tokio::try_join!(migrate::check_topics(&stock, servers), settings.check(&stock, servers))
    };
    findings.advise("ownership", checked.await.err().map(|clash| clash.message));
}

async fn kafka(servers: &Servers, replicas: Option<i32>) -> Result<String> {
    let Some(kafka) = &servers.kafka else {
        return Ok("KAFKA_BROKERS is not set, so projections read Postgres".into());
    };
    let (brokers, topics) = Topics::new(kafka)?.list().await?;
    if let Some(replicas) = replicas.filter(|&replicas| replicas as usize > brokers) {
        return Err(Error::fatal(format!("{brokers} brokers cannot hold a KAFKA_REPLICATION_FACTOR of {replicas}")));
    }
    Ok(format!("{brokers} brokers answer, and show {} topics", topics.len()))
}

fn pipeline(status: &Status, findings: &mut Findings) {
    if let Some(relay) = &status.relay {
        let stopped = (!relay.running).then(|| "it is not running; start outbox-relay or `foldline run`".into());
        findings.advise("relay", stopped.or_else(|| relay.troubles.first().cloned()));
    }
    for each in &status.projections {
        let name = &each.name;
        let stuck = each.rebuild.as_ref().filter(|rebuild| matches!(rebuild.phase, Phase::Failed | Phase::Halted));
        let remedy = match each.state {
            _ if status.rolled_back => Some("the store was rolled back; run `foldline rebuild --all`".into()),
            ProjectionState::Stopped => Some(format!("it is not running; start it, or run `foldline forget {name}`")),
            ProjectionState::Paused => Some(format!("it is paused; run `foldline resume {name}`")),
            _ if each.parked > 0 => Some(format!("{} streams are parked; see `foldline parked {name}`", each.parked)),
            ProjectionState::Halted if each.rebuild.is_none() => {
                Some(format!("it is halted; run `foldline resume {name}`, or after a restore `foldline rebuild --all`"))
            }
            _ => stuck.map(rebuild::describe).or_else(|| each.troubles.first().cloned()),
        };
        findings.advise(&format!("projection {name}"), remedy);
    }
}
