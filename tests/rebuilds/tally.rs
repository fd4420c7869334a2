//! A user's service in two versions, chosen by `TALLY_VERSION`. The first adds amounts up, and the second their squares.

use std::process::ExitCode;

use foldline::testkit::counter::CounterEvent;
use foldline::{Hashes, Head, Index, Projection, Service, Sums, Tables, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Default, Serialize)]
struct Tally<const VERSION: u32>(i64);

impl<const VERSION: u32> Projection for Tally<VERSION> {
    const VERSION: u32 = VERSION;
    type Event = CounterEvent;
    type View = Value;

    fn apply(&mut self, event: CounterEvent, _: Timestamp) {
        if let CounterEvent::Added { amount } = event {
            self.0 += amount.pow(VERSION);
        }
    }

    fn view(&self, stream: Head<'_>) -> Option<Value> {
        Some(json!({ "id": stream.id, format!("only_v{VERSION}"): true, "total": self.0, "version": stream.version }))
    }

    fn sums(&self, _: Head<'_>, sums: &mut Sums) {
        sums.add("grand_total", ["all"], (self.0,));
    }
}

fn run<const VERSION: u32>() -> ExitCode {
    let columns = ["id text primary key", &format!("only_v{VERSION} boolean"), "total bigint", "version bigint"];
    let tables = Tables::new().rows("tallies", &columns).sums("grand_total", &["of text"], &["total bigint"]);
    Service::new("tally")
        .project::<Tally<VERSION>>("tables", tables)
        .project::<Tally<VERSION>>("index", Index::new("tallies", json!({})))
        .project::<Tally<VERSION>>("hashes", Hashes::new("tally:{id}"))
        .main()
}

fn main() -> ExitCode {
    if std::env::var("TALLY_VERSION").is_ok_and(|version| version == "2") { run::<2>() } else { run::<1>() }
}
