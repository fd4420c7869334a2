//! Keeps a summary of each order, and each customer's set of orders, in Redis.

use foldline::{Hashes, Service};
use foldline_orders::OrderSummary;

/// The projection `cache`.
pub fn service() -> Service {
    Service::new("cache-projector").project::<OrderSummary>("cache", hashes())
}

/// The keys that it writes.
pub fn hashes() -> Hashes {
    Hashes::new("order:{id}").set("customer:{customerId}:orders")
}
