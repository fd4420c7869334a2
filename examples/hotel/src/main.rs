//! Keeps the table `occupancy`: from Kafka if `KAFKA_BROKERS` is set, and otherwise straight from Postgres.

use foldline::Service;
use hotel::{Occupancy, occupancy_table};

fn main() -> std::process::ExitCode {
    Service::new("hotel").project::<Occupancy>("occupancy", occupancy_table()).main()
}
