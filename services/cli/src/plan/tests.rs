//! The formulas against a seeded simulation of the queue that they describe.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::fleet::Demand;
use super::measure::fit;
use super::queue::{Cost, Queue};

fn queue(arrival_rate: f64, fixed_ms: f64, per_event_us: f64, jitter_ms: f64, batch_limit: f64) -> Queue {
    let cost =
        Cost { fixed_seconds: fixed_ms / 1e3, per_event_seconds: per_event_us / 1e6, jitter_seconds: jitter_ms / 1e3 };
    Queue { arrival_rate, cost, batch_limit }
}

/// When each event arrived and when its batch ended. The first `backlog` of them are there from the start.
fn simulate(queue: &Queue, backlog: usize, events: usize) -> Vec<(f64, f64)> {
    let mut random = StdRng::seed_from_u64(9);
    let mut exponential = move || -(1.0 - random.random::<f64>()).ln();
    let mut arrivals = vec![0.0; backlog];
    while arrivals.len() < events {
        arrivals.push(arrivals.last().unwrap_or(&0.0) + exponential() / queue.arrival_rate);
    }
    let (mut now, mut served) = (0.0_f64, Vec::new());
    while let waiting @ [first, ..] = &arrivals[served.len()..] {
        now = now.max(*first);
        let batch = &waiting[..waiting.partition_point(|at| *at <= now).min(queue.batch_limit as usize)];
        now += queue.cost.of(batch.len() as f64) + queue.cost.jitter_seconds * (exponential() - 1.0);
        served.extend(batch.iter().map(|at| (*at, now)));
    }
    served
}

/// The predicted mean and 99th percentile, each over the simulated one.
fn ratios(queue: &Queue) -> [f64; 2] {
    let mut waits = Vec::from_iter(simulate(queue, 0, 400_000).into_iter().map(|(arrived, done)| done - arrived));
    let (count, predicted) = (waits.len(), queue.wait(0.99).unwrap());
    let mean = waits.iter().sum::<f64>() / count as f64;
    [predicted.mean / mean, predicted.percentile / *waits.select_nth_unstable_by(count * 99 / 100, f64::total_cmp).1]
}

#[test]
fn predicted_waits_match_a_simulation_from_idle_to_busy() {
    for queue in [
        queue(10.0, 5.0, 20.0, 0.0, 25_000.0),
        queue(200.0, 5.0, 20.0, 0.0, 25_000.0),
        queue(200.0, 5.0, 20.0, 3.0, 25_000.0),
        queue(5_000.0, 5.0, 20.0, 2.0, 25_000.0),
        queue(40_000.0, 2.0, 20.0, 0.0, 25_000.0),
        queue(500.0, 0.0, 1000.0, 0.0, 25_000.0),
    ] {
        let [mean, p99] = ratios(&queue);
        assert!((0.95..1.05).contains(&mean) && (0.85..1.15).contains(&p99), "{mean} and {p99} for {queue:?}");
    }
}

#[test]
fn near_the_batch_limit_the_prediction_errs_on_the_safe_side() {
    for queue in [queue(8_000.0, 10.0, 20.0, 0.0, 100.0), queue(1_800.0, 10.0, 20.0, 2.0, 20.0)] {
        let found = ratios(&queue);
        assert!(found.iter().all(|ratio| (0.95..1.5).contains(ratio)), "{found:?} for {queue:?}");
    }
}

#[test]
fn the_drain_time_matches_a_simulation() {
    let queue = queue(10_000.0, 10.0, 20.0, 0.0, 1_000.0);
    let caught_up = |(arrived, done): &(f64, f64)| *arrived > 0.0 && done - arrived < queue.cost.of(queue.batch_limit);
    let (_, simulated) = simulate(&queue, 200_000, 400_000).into_iter().find(caught_up).unwrap();
    let predicted = queue.drain_seconds(200_000.0).unwrap();
    assert!((predicted / simulated - 1.0).abs() < 0.02, "{predicted} s, and {simulated} s in the simulation");
}

fn demand(arrival_rate: f64, target_seconds: f64) -> Demand {
    Demand {
        arrival_rate,
        cost: queue(0.0, 5.0, 100.0, 0.0, 0.0).cost,
        batch_limit: 25_000,
        transit_seconds: 0.0,
        partitions: 6,
        backlog: 60_000,
        target_seconds,
        percentile: 99.0,
    }
}

#[test]
fn the_replica_with_the_most_partitions_decides() {
    let demand = demand(24_000.0, 0.25);
    assert_eq!(Vec::from_iter(demand.choices().iter().map(|fleet| fleet.replicas)), [1, 2, 3, 6]);
    assert_eq!(demand.served_by(5, 6).drain_seconds, demand.served_by(3, 6).drain_seconds);
    assert_eq!((demand.served_by(2, 6).mean_wait_seconds, demand.served_by(2, 6).drain_seconds), (None, None));
    assert_eq!(demand.smallest_fleet().map(|fleet| (fleet.replicas, fleet.partitions)), Some((3, 6)));
}

#[test]
fn partitions_are_added_only_when_replicas_are_not_enough() {
    let size = |demand: Demand| demand.smallest_fleet().map(|fleet| (fleet.replicas, fleet.partitions));
    assert_eq!(size(demand(0.0, 0.25)), Some((1, 6)));
    assert_eq!(size(demand(100_000.0, 0.25)), Some((11, 11)));
    assert_eq!(size(demand(100.0, 0.004)), None, "no fleet is faster than one batch");
}

#[test]
fn the_cost_of_a_batch_is_fitted_from_all_replicas_of_one_projection() {
    let class = |name: &str, size: u32, times: &[f64]| {
        let count = times.len() as f64;
        let sums = [count, count * f64::from(size), times.iter().sum(), times.iter().map(|time| time * time).sum()];
        let lines = std::iter::zip(foldline::engine::metrics::COST_SUMS, sums);
        String::from_iter(
            lines.map(|((metric, _), sum)| format!("{metric}{{projection=\"{name}\",size=\"{size}\"}} {sum}\n")),
        )
    };
    let small = class("stats", 1, &[0.00301]) + &class("stats", 1, &[0.00501]) + &class("stats2", 1024, &[9.0]);
    assert_eq!(fit("stats", &small), None, "one size shows no slope");
    let cost = fit("stats", &(small + &class("stats", 1024, &[0.01424]))).unwrap();
    for (found, right) in [(cost.fixed_seconds, 0.004), (cost.per_event_seconds, 1e-5), (cost.jitter_seconds, 0.001)] {
        assert!((found / right - 1.0).abs() < 1e-6, "{cost:?}");
    }
}
