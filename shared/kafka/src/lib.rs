//! Publishes events to Kafka, and follows them from it.

mod claims;
mod client;
mod consumer;
mod headers;
mod publisher;
mod settings;
mod source;
mod topics;

pub use claims::TopicClaims;
pub use client::Kafka;
pub use publisher::{Acknowledged, Publisher};
pub use settings::Settings;
pub use source::{Seat, Subscription, TopicSource};
pub use topics::Topics;
