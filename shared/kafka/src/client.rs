//! What every librdkafka client here has in common.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldline_engine::{Class, Error, Result};
use foldline_projection::Lane;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

/// A cluster, and this installation's names on it.
#[derive(Clone)]
pub struct Kafka {
    pub(crate) config: Arc<[(String, String)]>,
    pub(crate) prefix: String,
    pub(crate) partitions: i32,
    pub(crate) replication_factor: Option<i32>,
    /// The client that every [`Topics`](crate::Topics) shares, once there is one.
    pub(crate) inspector: Arc<Mutex<Option<Arc<BaseConsumer<Complaint>>>>>,
}

const EVERY_CLIENT: [(&str, &str); 6] = [
    ("client.id", "foldline"),
    ("allow.auto.create.topics", "false"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.keepalive.enable", "true"),
    ("topic.metadata.refresh.interval.ms", "30000"),
    ("enable.metrics.push", "false"),
];

const ALIASES: [(&str, &str); 4] = [
    ("sasl.mechanisms", "sasl.mechanism"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
];

impl Kafka {
    /// `foldline.<category>.<lane>`, after the namespace if there is one.
    pub fn topic(&self, category: &str, lane: Lane) -> String {
        format!("{}.{category}.{lane}", self.prefix)
    }

    pub(crate) fn client<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        own: &[(&str, &str)],
        context: C,
    ) -> Result<T> {
        let mut config = ClientConfig::new();
        for (key, value) in EVERY_CLIENT.iter().chain(own) {
            config.set(*key, *value);
        }
        for (key, value) in self.config.iter() {
            // Settings reach librdkafka in no order, so one under another name would override only by chance.
            let key = ALIASES.iter().find(|(alias, _)| alias == key).map_or(key.as_str(), |(_, name)| name);
            if value.is_empty() {
                config.remove(key)
            } else {
                config.set(key, value)
            };
        }
        config.create_with_context(context).map_err(|error| match error {
            // Its own message would show the value, which may be a password.
            KafkaError::ClientConfig(_, _, key, _) => {
                Error::fatal(format!("Kafka: the setting {key} is unknown or has a bad value"))
            }
            other => Error::fatal(format!("Kafka: {other}")),
        })
    }
}

/// librdkafka explains a failed connection in a callback, and gives the call that suffers from it only a code.
#[derive(Clone, Default)]
pub(crate) struct Complaint(Arc<Mutex<Option<String>>>);

impl ClientContext for Complaint {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            // The timings in the tail would make each repeat look like news.
            *lock(&self.0) = reason.split(" (after ").next().map(Into::into);
        }
    }
}

impl Complaint {
    pub fn explain(&self, error: &KafkaError) -> Error {
        match (classify(error), lock(&self.0).take()) {
            (Error { class, .. }, Some(reason)) => Error { class, message: format!("Kafka: {reason}") },
            (error, None) => error,
        }
    }
}

pub(crate) fn classify(error: &KafkaError) -> Error {
    let class = match error.rdkafka_error_code() {
        Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord) => Class::Poison,
        Some(Code::UnknownTopic | Code::UnknownPartition | Code::UnknownTopicOrPartition | Code::Fatal) => {
            Class::Conflict
        }
        _ => Class::Transient,
    };
    let cause = error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| code.to_string());
    Error { class, message: format!("Kafka: {cause}") }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use rdkafka::consumer::DefaultConsumerContext;

    use super::*;

    #[test]
    fn a_passed_setting_replaces_or_unsets_one_of_ours() {
        let takes = |own: (&str, &str), (key, value): (&str, &str)| {
            let config = [(key.into(), value.into())].into();
            let kafka = Kafka {
                config,
                prefix: String::new(),
                partitions: 1,
                replication_factor: None,
                inspector: Arc::default(),
            };
            kafka.client::<_, BaseConsumer>(&[own], DefaultConsumerContext).is_ok()
        };
        let flawed = ("linger.ms", "soon");
        assert!(!takes(flawed, ("client.rack", "a")));
        assert!(takes(flawed, ("queue.buffering.max.ms", "1")));
        assert!(takes(flawed, ("linger.ms", "")));
    }
}
