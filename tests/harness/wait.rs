//! Waiting on conditions.

use std::fmt::Debug;
use std::time::Duration;

use tokio::time::{sleep, timeout};

/// How long any one wait may take. It is generous, since only a failing test ever reaches it.
pub const DEADLINE: Duration = Duration::from_secs(180);

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// What a condition may answer: `true`, `Some` and `Ok` end the wait.
pub trait Outcome {
    /// What the wait then returns.
    type Value;

    /// The value, or the reason to go on waiting.
    fn reached(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn reached(self) -> Result<(), String> {
        if self { Ok(()) } else { Err("false".into()) }
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn reached(self) -> Result<T, String> {
        self.ok_or_else(|| "None".into())
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;

    fn reached(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Polls `condition` until it holds. Past the [`DEADLINE`], panics with `description` and the last answer.
pub async fn until<O: Outcome>(description: &str, condition: impl AsyncFnMut() -> O) -> O::Value {
    until_within(DEADLINE, description, condition).await
}

/// [`until`] with a deadline of its own.
pub async fn until_within<O: Outcome>(
    deadline: Duration,
    description: &str,
    mut condition: impl AsyncFnMut() -> O,
) -> O::Value {
    let mut last_answer = "none".to_owned();
    let mut pause = FIRST_PAUSE;
    let polling = async {
        loop {
            match condition().await.reached() {
                Ok(value) => return value,
                Err(answer) => last_answer = answer,
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    let result = timeout(deadline, polling).await;
    result.unwrap_or_else(|_| {
        panic!("gave up after {deadline:?} of waiting until {description}. Last answer: {last_answer}")
    })
}
