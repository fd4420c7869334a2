//! The four servers that the whole pipeline needs.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::folder::{checkout, data_dir, fingerprint, open_folder};
use crate::kafka::CLIENT_CERTIFICATE_PORT;
use crate::{Credentials, Kind, Server};

/// One server of each role. None is started until [`Self::start`], so options can be set first.
pub struct Servers {
    /// The event store and the Postgres read models.
    pub postgres: Server,
    /// The broker between the relay and the projectors.
    pub kafka: Server,
    /// Elasticsearch or OpenSearch.
    pub search: Server,
    /// The cache.
    pub valkey: Server,
    /// Keeps two runs from starting or stopping the persistent servers at once.
    _lock: Option<File>,
}

impl Servers {
    /// Servers that go away when they are dropped. `search` is [`Kind::Elasticsearch`] or [`Kind::OpenSearch`].
    pub fn private(search: Kind) -> Result<Self> {
        Self::of(search, None, Server::new)
    }

    /// Private servers that accept only TLS under these credentials, and only clients with the password.
    ///
    /// Postgres asks for SCRAM, and Kafka for PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512. Elasticsearch's own security
    /// module asks for basic authentication. It cannot make API keys: their index needs an analysis module that this
    /// distribution lacks.
    pub fn secured(credentials: &Arc<Credentials>) -> Result<Self> {
        let mut servers = Self::private(Kind::Elasticsearch)?;
        for server in servers.each() {
            server.credentials = Some(credentials.clone());
        }
        Ok(servers)
    }

    /// This checkout's development servers, which outlive the process and keep their data. They may be running.
    ///
    /// Another caller waits until this value is dropped.
    pub fn persistent(search: Kind) -> Result<Self> {
        let folder = Self::persistent_dir()?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        Self::of(search, Some(lock), |kind| Server::persistent(kind, &folder))
    }

    /// The folder with the data and logs of [`Self::persistent`].
    pub fn persistent_dir() -> Result<PathBuf> {
        open_folder(&data_dir()?.join(format!("dev-{}", fingerprint(checkout()))))
    }

    fn of(search: Kind, lock: Option<File>, server: impl Fn(Kind) -> Result<Server>) -> Result<Self> {
        Ok(Self {
            postgres: server(Kind::Postgres)?,
            kafka: server(Kind::Kafka)?,
            search: server(search)?,
            valkey: server(Kind::Valkey)?,
            _lock: lock,
        })
    }

    /// Installs and starts, side by side, those that are not running, and waits until all are ready.
    pub fn start(&mut self) -> Result<()> {
        self.side_by_side(Server::start)
    }

    /// Shuts all of them down in good order.
    pub fn stop(&mut self) -> Result<()> {
        self.side_by_side(Server::stop)
    }

    /// Kills all of them and deletes their data.
    pub fn wipe(&mut self) -> Result<()> {
        self.side_by_side(Server::wipe)
    }

    /// The environment that points Foldline at all four.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        [&self.postgres, &self.kafka, &self.search, &self.valkey].into_iter().flat_map(Server::settings).collect()
    }

    /// The Kafka settings for a [`Self::secured`] broker's other listener, which asks for a client certificate.
    pub fn kafka_client_certificate_settings(&self) -> Result<Vec<(&'static str, String)>> {
        let credentials = self.kafka.credentials.as_ref().context("these servers are not secured")?;
        let (certificate, key) = credentials.client_files();
        Ok(vec![
            ("KAFKA_BROKERS", format!("127.0.0.1:{}", self.kafka.port(CLIENT_CERTIFICATE_PORT))),
            ("KAFKA_SECURITY_PROTOCOL", "SSL".into()),
            ("KAFKA_CA_FILE", credentials.ca_file()),
            ("KAFKA_CERT_FILE", certificate),
            ("KAFKA_KEY_FILE", key),
        ])
    }

    fn each(&mut self) -> [&mut Server; 4] {
        [&mut self.postgres, &mut self.kafka, &mut self.search, &mut self.valkey]
    }

    fn side_by_side(&mut self, action: fn(&mut Server) -> Result<()>) -> Result<()> {
        std::thread::scope(|scope| {
            let threads = self.each().map(|server| scope.spawn(move || action(server)));
            threads.into_iter().try_for_each(|thread| thread.join().expect("a server's thread does not panic"))
        })
    }
}
