//! Takes a plan's inputs from the running system.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use foldline::engine::metrics::COST_SUMS;
use foldline::postgres::sqlx;
use foldline::{Lane, Store};

use super::queue::Cost;

/// A class of this many batches has a mean that is trusted fully.
const ENOUGH_BATCHES: f64 = 30.0;

/// What the store knows of one lane of a projection.
pub struct Observed {
    pub arrival_rate: f64,
    /// `None` until it follows a topic.
    pub partitions: Option<u32>,
    pub backlog: u64,
}

pub async fn observe(store: &Store, name: &str, lane: Lane, window_seconds: u32) -> Result<Observed> {
    let status = store.control().status().await?;
    let projection = status.projections.iter().find(|each| each.name == name);
    let projection = projection.with_context(|| format!("there is no projection named {name:?}"))?;
    let arrivals = sqlx::query_scalar(include_str!("arrivals.sql"));
    let arrivals = arrivals.bind(&projection.category).bind(lane == Lane::Low).bind(f64::from(window_seconds));
    let partitions = projection.partitions.iter().filter(|each| each.lane == lane).count();
    Ok(Observed {
        arrival_rate: arrivals.fetch_one(store.pool()).await?,
        partitions: u32::try_from(partitions).ok().filter(|count| *count > 0),
        backlog: projection.lag_events,
    })
}

/// The cost of the batches that these replicas have written since they started.
pub async fn cost(name: &str, urls: &[reqwest::Url]) -> Result<Cost> {
    let client = reqwest::Client::builder().timeout(Duration::from_secs(10)).build()?;
    let mut pages = Vec::new();
    for url in urls {
        let page = async { client.get(url.clone()).send().await?.error_for_status()?.text().await }.await;
        let place = || format!("cannot read metrics from {}", url.origin().ascii_serialization());
        pages.push(page.map_err(reqwest::Error::without_url).with_context(place)?);
    }
    fit(name, &pages.join("\n")).with_context(|| {
        format!(
            "those metrics do not show how the batches of {name} slow as they grow; \
             let it work off a backlog first, or give --service-rate"
        )
    })
}

/// Fits a line through the mean batch of each size class, for the least relative error.
pub(super) fn fit(name: &str, metrics: &str) -> Option<Cost> {
    let mut classes = BTreeMap::<&str, [f64; 4]>::new();
    for (index, (metric, _)) in COST_SUMS.iter().enumerate() {
        let start = format!("{metric}{{projection=\"{name}\",size=\"");
        for (size, value) in metrics.lines().filter_map(|line| line.strip_prefix(&start)?.split_once("\"} ")) {
            classes.entry(size).or_default()[index] += value.parse::<f64>().ok()?;
        }
    }
    classes.retain(|_, [batches, _, seconds, _]| *batches > 0.0 && *seconds > 0.0);
    let mean = |of: &dyn Fn(f64, f64) -> f64| {
        let (mut sum, mut weights) = (0.0, 0.0);
        for [batches, events, seconds, _] in classes.values() {
            let weight = batches.min(ENOUGH_BATCHES) / (seconds / batches).powi(2);
            (sum, weights) = (sum + weight * of(events / batches, seconds / batches), weights + weight);
        }
        sum / weights
    };
    let (events, seconds) = (mean(&|n, _| n), mean(&|_, t| t));
    let slope = mean(&|n, t| (n - events) * (t - seconds)) / mean(&|n, _| (n - events).powi(2));
    let [batches, _, sum, squares] = classes.values().max_by(|one, other| one[0].total_cmp(&other[0]))?;
    (classes.len() > 1 && slope > 0.0).then(|| Cost {
        fixed_seconds: (seconds - slope * events).max(0.0),
        per_event_seconds: slope,
        jitter_seconds: (squares / batches - (sum / batches).powi(2)).max(0.0).sqrt(),
    })
}
