//! Lag, measured from outside the relay and the projectors, so that it keeps rising when they are dead.

use std::sync::Arc;

use foldline::postgres::control::{Phase, ProjectionState, ProjectionStatus, Rebuild, Status};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts, Registry};

use crate::status::SharedStatus;

/// The series of one scrape. None outlives it, so none can go stale.
struct Scrape(Registry);

pub async fn measure(status: Arc<SharedStatus>) -> Vec<MetricFamily> {
    let (scrape, status) = (Scrape(Registry::new()), status.read().await);
    scrape.single("store_up", "1 if the console could read the store for this scrape", status.is_ok().into());
    if let Ok(status) = status {
        scrape.store(&status);
        scrape.projections(&status.projections);
        scrape.partitions(&status.projections);
    }
    scrape.0.gather()
}

impl Scrape {
    fn store(&self, status: &Status) {
        self.single("store_events", "Events in the store", status.position as f64);
        self.single("store_rolled_back", "1 if the store has lost events that were applied", status.rolled_back.into());
        if let Some(relay) = &status.relay {
            self.single("relay_lag_events", "Stored events that are not published", relay.lag_events as f64);
            self.single(
                "relay_lag_seconds",
                "How long the oldest unpublished event has been stored",
                relay.lag_seconds,
            );
        }
    }

    fn projections(&self, projections: &[ProjectionStatus]) {
        let gauge = |name, help| self.gauge(name, help, &["projection"]);
        let events = gauge("projection_lag_events", "Stored events that are not applied, parked streams aside");
        let seconds = gauge("projection_lag_seconds", "How long the oldest unapplied event has been stored");
        let parked = gauge("parked_streams", "Streams that are stopped on an event");
        let progress = gauge("rebuild_progress_ratio", "How much of a rebuild's current phase is done");
        let states = self.gauge("projection_state", "1 for the current state", &["projection", "state"]);
        for each in projections {
            let name = each.name.as_str();
            events.with_label_values(&[name]).set(each.lag_events as f64);
            seconds.with_label_values(&[name]).set(each.lag_seconds);
            parked.with_label_values(&[name]).set(each.parked as f64);
            if let Some(rebuild) = &each.rebuild {
                progress.with_label_values(&[name]).set(ratio(rebuild));
            }
            for state in ProjectionState::ALL {
                states.with_label_values(&[name, state.as_str()]).set((state == each.state).into());
            }
        }
    }

    fn partitions(&self, projections: &[ProjectionStatus]) {
        let gauge = |name, help| self.gauge(name, help, &["projection", "lane", "partition"]);
        let events = gauge("partition_lag_events", "Records of one partition that are not applied");
        let seconds = gauge("partition_lag_seconds", "How long a partition's oldest unapplied event has been stored");
        for each in projections {
            for partition in &each.partitions {
                let labels = [&each.name, partition.lane.as_str(), &partition.partition.to_string()];
                events.with_label_values(&labels).set(partition.lag_events as f64);
                seconds.with_label_values(&labels).set(partition.lag_seconds);
            }
        }
    }

    fn single(&self, name: &str, help: &str, value: f64) {
        self.gauge(name, help, &[]).with_label_values::<&str>(&[]).set(value);
    }

    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        let gauge = GaugeVec::new(Opts::new(name, help).namespace("foldline"), labels).expect("the names are valid");
        self.0.register(Box::new(gauge.clone())).expect("each name is used once");
        gauge
    }
}

fn ratio(rebuild: &Rebuild) -> f64 {
    match rebuild.phase {
        Phase::Held | Phase::Switching => 1.0,
        _ => rebuild.done as f64 / rebuild.total.max(1) as f64,
    }
}
