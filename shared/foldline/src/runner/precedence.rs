use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use foldline_projection::Lane;
use tokio::time::{Instant, sleep_until};

/// A batch this large means that its lane has a backlog.
const BACKLOG_BYTES: usize = 128 << 10;
/// How long the low lane stands back after each such batch. It then takes one of its own, and so is never starved.
const GIVE_WAY: Duration = Duration::from_millis(250);
const LOW_BATCH_BYTES: usize = 600 << 10;

/// Lets the high lane go first. The lanes run side by side, and this matters only while both have a backlog.
#[derive(Clone, Default)]
pub(crate) struct Precedence(Arc<Mutex<Option<Instant>>>);

impl Precedence {
    /// Small batches keep the low lane from holding a core, or a row of sums that the high lane needs, for long.
    pub fn batch_bytes(lane: Lane, wanted: usize) -> usize {
        if lane == Lane::Low { wanted.min(LOW_BATCH_BYTES) } else { wanted }
    }

    /// Notes that a lane has taken a batch of this many bytes. Returns when it may take the next.
    pub fn after_batch(&self, lane: Lane, bytes: usize) -> Turn {
        let mut high_is_busy_until = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if lane == Lane::High && bytes >= BACKLOG_BYTES {
            *high_is_busy_until = Some(Instant::now() + GIVE_WAY);
        }
        Turn(high_is_busy_until.filter(|_| lane == Lane::Low && bytes > 0))
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Turn(Option<Instant>);

impl Turn {
    pub async fn comes(self) {
        if let Some(at) = self.0.filter(|at| *at > Instant::now()) {
            sleep_until(at).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_low_lane_gives_way_to_a_high_backlog_for_a_bounded_time() {
        let precedence = Precedence::default();
        assert_eq!(precedence.after_batch(Lane::High, BACKLOG_BYTES - 1).0, None);
        assert_eq!(precedence.after_batch(Lane::Low, BACKLOG_BYTES).0, None, "a trickle holds nothing up");

        let before = Instant::now();
        assert_eq!(precedence.after_batch(Lane::High, BACKLOG_BYTES).0, None, "the high lane never waits");
        let turn = precedence.after_batch(Lane::Low, 1).0.unwrap();
        assert!((before + GIVE_WAY..=Instant::now() + GIVE_WAY).contains(&turn));
    }
}
