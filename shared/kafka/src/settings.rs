use std::path::PathBuf;

use foldline_engine::{Error, Result, Secret};

use crate::Kafka;

/// How to reach Kafka, and how to make topics there.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Kafka")]
pub struct Settings {
    /// Such as host:9092,other:9092. Without it, projections read straight from Postgres
    #[arg(long, env, value_name = "HOSTS")]
    pub kafka_brokers: Option<String>,

    /// plaintext, ssl, sasl_plaintext or sasl_ssl [default: sasl_ssl with a username, ssl with a certificate file]
    #[arg(long, env, value_name = "PROTOCOL")]
    pub kafka_security_protocol: Option<String>,

    /// The certificate of a private CA
    #[arg(long, env, value_name = "FILE")]
    pub kafka_ca_file: Option<PathBuf>,

    /// This client's certificate
    #[arg(long, env, value_name = "FILE", requires = "kafka_key_file")]
    pub kafka_cert_file: Option<PathBuf>,

    /// The private key of this client's certificate
    #[arg(long, env, value_name = "FILE", requires = "kafka_cert_file")]
    pub kafka_key_file: Option<PathBuf>,

    /// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512
    #[arg(long, env, default_value = "PLAIN", value_name = "MECHANISM")]
    pub kafka_sasl_mechanism: String,

    /// The SASL user
    #[arg(long, env, value_name = "NAME")]
    pub kafka_username: Option<String>,

    /// The SASL password
    #[arg(long, env, hide_env_values = true, value_name = "PASSWORD")]
    pub kafka_password: Option<Secret>,

    /// A file that holds the SASL password
    #[arg(long, env, value_name = "FILE")]
    pub kafka_password_file: Option<PathBuf>,

    /// Any librdkafka settings, as key=value;key=value. They override Foldline's own, and an empty value unsets one
    #[arg(long, env, hide_env_values = true, value_name = "SETTINGS")]
    pub kafka_config: Option<Secret>,

    /// The partitions of each topic that the relay creates. It is the most replicas that a projector can use
    #[arg(long, env, default_value_t = 6, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    pub kafka_partitions: i32,

    /// The replicas of each topic that the relay creates [default: 3, or every broker if there are fewer]
    #[arg(long, env, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    pub kafka_replication_factor: Option<i32>,
}

impl Settings {
    /// `None` if no brokers are set. Nothing connects yet.
    pub fn kafka(&self, namespace: Option<&str>) -> Result<Option<Kafka>> {
        let Some(brokers) = self.kafka_brokers.clone().filter(|brokers| !brokers.is_empty()) else { return Ok(None) };
        let mut config = vec![("bootstrap.servers".to_owned(), brokers)];
        let mut set = |key: &str, value: &str| config.push((key.trim().into(), value.trim().into()));

        let files = [
            ("ssl.ca.location", &self.kafka_ca_file),
            ("ssl.certificate.location", &self.kafka_cert_file),
            ("ssl.key.location", &self.kafka_key_file),
        ];
        // A password goes in the clear only if that is asked for by name.
        let implied = match &self.kafka_username {
            Some(_) => "sasl_ssl",
            None if files.iter().any(|(_, file)| file.is_some()) => "ssl",
            None => "plaintext",
        };
        set("security.protocol", self.kafka_security_protocol.as_deref().unwrap_or(implied));
        for (key, file) in files {
            file.iter().for_each(|file| set(key, &file.to_string_lossy()));
        }
        if let Some(username) = &self.kafka_username {
            set("sasl.mechanism", &self.kafka_sasl_mechanism);
            set("sasl.username", username);
        }
        let passed = self.kafka_config.iter().flat_map(|passed| passed.expose().split(';'));
        for (index, pair) in passed.enumerate().filter(|(_, pair)| !pair.trim().is_empty()) {
            let malformed = || Error::fatal(format!("setting {} of KAFKA_CONFIG is not key=value", index + 1));
            pair.split_once('=').map(|(key, value)| set(key, value)).ok_or_else(malformed)?;
        }
        let password = Secret::from_file_or(self.kafka_password_file.as_deref(), self.kafka_password.as_ref())?;
        config.extend(password.map(|password| ("sasl.password".into(), password.expose().into())));

        let prefix = namespace.map_or("foldline".into(), |namespace| format!("{namespace}.foldline"));
        let (partitions, replication_factor) = (self.kafka_partitions, self.kafka_replication_factor);
        Ok(Some(Kafka { config: config.into(), prefix, partitions, replication_factor, inspector: Default::default() }))
    }
}
