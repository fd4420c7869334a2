//! A projector whose fold never returns, for the test of liveness.

use foldline::{Events, Head, Projection, Service, Tables, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
enum Job {
    Hung,
}

impl Events for Job {
    const CATEGORY: &str = "job";
}

#[derive(Default, Serialize)]
struct Hanging;

impl Projection for Hanging {
    type Event = Job;
    type View = ();

    fn apply(&mut self, _: Job, _: Timestamp) {
        loop {
            std::thread::park();
        }
    }

    fn view(&self, _: Head<'_>) -> Option<()> {
        None
    }
}

fn main() -> std::process::ExitCode {
    Service::new("hanging-projector").project::<Hanging>("hanging", Tables::new()).main()
}
