use std::time::Duration;

use foldline_postgres::Store;
use foldline_postgres::control::Control;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

const FRESH_FOR: Duration = Duration::from_millis(500);
/// Reads that do not need the store are held up for no longer than this while it is silent.
const ANSWER_LIMIT: Duration = Duration::from_millis(200);

/// Knows whether a category's models may show events that the store has lost. It asks only while reads come.
pub(super) struct Lookout {
    control: Control,
    category: String,
    last: Mutex<(bool, Option<Instant>)>,
}

impl Lookout {
    pub fn new(store: &Store, category: &str) -> Self {
        Self { control: store.control(), category: category.into(), last: Mutex::default() }
    }

    /// While the store does not answer, its last answer stands.
    pub async fn sees_lost_events(&self) -> bool {
        let (sees, asked_at) = &mut *self.last.lock().await;
        if asked_at.is_none_or(|at| at.elapsed() > FRESH_FOR) {
            if let Ok(Ok(answer)) = timeout(ANSWER_LIMIT, self.control.shows_lost_events(&self.category)).await {
                *sees = answer;
            }
            *asked_at = Some(Instant::now());
        }
        *sees
    }
}
