//! One test's own installation.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use redis::aio::MultiplexedConnection;
use reqwest::{Certificate, Method, RequestBuilder};
use serde_json::Value;
use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool};
use tempfile::TempDir;
use url::Url;
use uuid::Uuid;

use crate::cleanup::Cleanup;
use crate::{DEADLINE, Launch, Model, Process, oracle, until};

/// The `FOLDLINE_TOKEN` of every world.
pub const TOKEN: &str = "test-token-that-may-write-0123456789";
/// The `FOLDLINE_READ_TOKEN` of every world.
pub const READ_TOKEN: &str = "test-token-that-may-read-0123456789";

const SERVERS: [&str; 4] = ["DATABASE_URL", "KAFKA_BROKERS", "ELASTICSEARCH_URL", "REDIS_URL"];
const DEFAULTS: [(&str, &str); 6] = [
    ("FOLDLINE_LOG_FORMAT", "json"),
    ("FOLDLINE_METRICS_ADDR", "127.0.0.1:0"),
    ("FOLDLINE_API_ADDR", "127.0.0.1:0"),
    ("FOLDLINE_CONSOLE_ADDR", "127.0.0.1:0"),
    ("FOLDLINE_TOKEN", TOKEN),
    ("FOLDLINE_READ_TOKEN", READ_TOKEN),
];

/// An empty database, and a namespace on the other servers. Dropping it removes both from the shared servers.
pub struct World {
    /// Connections to the world's database.
    pub db: PgPool,
    /// Its `FOLDLINE_NAMESPACE`, which also names the database.
    pub namespace: String,
    /// The environment of each process started from now on. Remove a server's entry to run without that server.
    pub settings: BTreeMap<String, String>,
    /// The settings as they were at first, so that the test's own clients go around a proxy put in later.
    direct: BTreeMap<String, String>,
    search_client: reqwest::Client,
    folder: TempDir,
    _cleanup: Cleanup,
}

impl World {
    /// A world on the servers that all tests share.
    pub async fn new() -> Self {
        Self::with::<&str, &str>([]).await
    }

    /// A world with further settings. Those that name a server, such as a private one, replace the shared server.
    pub async fn with<K: Into<String>, V: Into<String>>(overrides: impl IntoIterator<Item = (K, V)>) -> Self {
        let overrides: BTreeMap<String, String> = overrides.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        let shared: BTreeMap<_, _> =
            SERVERS.into_iter().filter(|name| !overrides.contains_key(*name)).map(shared_server).collect();
        let namespace = format!("t{}", &Uuid::new_v4().simple().to_string()[..12]);

        let mut settings = BTreeMap::from(DEFAULTS.map(|(name, value)| (name.to_owned(), value.to_owned())));
        settings.extend(shared.clone().into_iter().chain(overrides));
        let database = create_database(&settings["DATABASE_URL"], &namespace).await.expect("a new database");
        let db = PgPoolOptions::new().acquire_timeout(DEADLINE).connect_lazy(&database).expect("a valid URL");
        settings.insert("DATABASE_URL".into(), database);
        settings.insert("FOLDLINE_NAMESPACE".into(), namespace.clone());

        let mut search_client = http();
        if let Some(file) = settings.get("ELASTICSEARCH_CA_FILE") {
            let authority = Certificate::from_pem(&fs::read(file).expect("the CA file")).expect("a certificate");
            search_client = search_client.add_root_certificate(authority);
        }
        Self {
            db,
            direct: settings.clone(),
            settings,
            search_client: search_client.build().expect("an HTTP client"),
            folder: TempDir::new().expect("a temporary folder"),
            _cleanup: Cleanup { namespace: namespace.clone(), servers: shared },
            namespace,
        }
    }

    /// Adds or replaces a setting, for the processes started from now on.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.settings.insert(name.into(), value.into());
    }

    /// A folder for the test's files, removed with the world.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Prepares a binary of the workspace to run with the world's settings.
    pub fn launch(&self, binary: &str) -> Launch {
        Launch::new(binary, &self.settings)
    }

    /// Starts a service, without waiting for it to be ready.
    pub fn spawn(&self, binary: &str) -> Process {
        self.launch(binary).spawn()
    }

    /// Runs a `foldline` command that must succeed, and gives its standard output.
    pub async fn foldline(&self, args: &[&str]) -> String {
        self.launch("foldline").args(args).output().await.success()
    }

    /// Appends a JSON array of events through `foldline.append`, at any version, and gives the new version.
    pub async fn append(&self, stream: &str, events: Value) -> i64 {
        // The events go in as a literal, as a user would write them, which suits a parameter of any JSON type.
        let events = events.to_string().replace('\'', "''");
        let sql = format!("select foldline.append($1, null, '{events}')::bigint");
        let query = sqlx::query_scalar(AssertSqlSafe(sql)).persistent(false).bind(stream);
        query.fetch_one(&self.db).await.expect("the append is accepted")
    }

    /// A request to Elasticsearch. `path` starts with a slash and spells out the namespace.
    pub fn elasticsearch(&self, method: Method, path: &str) -> RequestBuilder {
        let base = self.direct["ELASTICSEARCH_URL"].trim_end_matches('/');
        let request = self.search_client.request(method, format!("{base}{path}"));
        match self.direct.get("ELASTICSEARCH_USERNAME") {
            Some(user) => request.basic_auth(user, self.direct.get("ELASTICSEARCH_PASSWORD")),
            None => request,
        }
    }

    /// A new connection to Redis. Keys spell out the namespace.
    pub async fn redis(&self) -> Result<MultiplexedConnection> {
        let root_cert = self.direct.get("REDIS_CA_FILE").map(fs::read).transpose()?;
        connect_to_redis(&self.direct["REDIS_URL"], root_cert).await
    }

    /// Every row of these read models that differs, right now, from a plain fold of the stored events.
    pub async fn differences(&self, models: &[Model]) -> Result<Vec<String>> {
        oracle::differences(self, &oracle::stored_events(&self.db).await?, models).await
    }

    /// Waits until no row of these read models differs. The store must not be empty, as that would prove nothing.
    pub async fn converges(&self, models: &[Model]) {
        until("the read models equal a fold of the store", async || {
            let events = oracle::stored_events(&self.db).await?;
            assert!(!events.is_empty(), "the store holds no events to compare");
            let found = oracle::differences(self, &events, models).await?;
            ensure!(found.is_empty(), "{} rows differ:\n{}", found.len(), found[..found.len().min(10)].join("\n"));
            Ok(())
        })
        .await;
    }
}

fn shared_server(name: &str) -> (String, String) {
    (name.into(), std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run cargo xtask test")))
}

async fn create_database(server: &str, name: &str) -> Result<String> {
    let mut admin = PgConnection::connect(server).await?;
    sqlx::raw_sql(AssertSqlSafe(format!("create database {name}"))).execute(&mut admin).await?;
    admin.close().await?;
    let mut url = Url::parse(server)?;
    url.set_path(name);
    Ok(url.into())
}

pub(crate) fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(DEADLINE)
}

pub(crate) async fn connect_to_redis(url: &str, root_cert: Option<Vec<u8>>) -> Result<MultiplexedConnection> {
    let client = match root_cert {
        Some(_) => redis::Client::build_with_tls(url, redis::TlsCertificates { client_tls: None, root_cert })?,
        None => redis::Client::open(url)?,
    };
    let patient =
        redis::AsyncConnectionConfig::new().set_connection_timeout(Some(DEADLINE)).set_response_timeout(Some(DEADLINE));
    Ok(client.get_multiplexed_async_connection_with_config(&patient).await?)
}

pub(crate) async fn redis_keys(redis: &mut MultiplexedConnection, pattern: &str) -> Result<Vec<String>> {
    Ok(redis::cmd("KEYS").arg(pattern).query_async(redis).await?)
}
