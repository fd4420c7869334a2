//! This checkout against the last release: its data, its running processes and its users' programs.
//!
//! `cargo xtask upgrade` builds the release, and runs these.

mod programs;
mod rolling;
mod stored;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::{Launch, Process, World, until};
use serde_json::Value;

use crate::rig::{PIPELINE, number};

/// A file of the release, under `source` or `bin`.
fn released(path: &str) -> PathBuf {
    let folder = std::env::var_os("FOLDLINE_RELEASE_DIR").expect("the release is not built: run cargo xtask upgrade");
    PathBuf::from(folder).join(path)
}

/// Whose programs to run.
#[derive(Clone, Copy)]
enum Build {
    Old,
    New,
}

impl Build {
    fn launch(self, world: &World, program: &str) -> Launch {
        let launch = match self {
            Self::Old => Launch::program(released("bin").join(program), &world.settings),
            Self::New => world.launch(program),
        };
        // One reaction is enough, and this one leaves a row for every event.
        launch.args((program == "fulfilment").then_some("audit-log"))
    }

    async fn start(self, world: &World, program: &str) -> Process {
        let mut process = self.launch(world, program).spawn();
        process.ready().await;
        process
    }

    /// Starts the relay and the projectors, in that order, and waits until events go through the topics.
    async fn start_pipeline(self, world: &World) -> Vec<Process> {
        let mut processes = Vec::new();
        for program in PIPELINE {
            processes.push(self.start(world, program).await);
        }
        self.until_all(world, "reads Kafka", |each| each["fromKafka"] == true).await;
        processes
    }

    async fn foldline(self, world: &World, args: &[&str]) -> String {
        self.launch(world, "foldline").args(args).output().await.success()
    }

    async fn json(self, world: &World, args: &[&str]) -> Value {
        serde_json::from_str(&self.foldline(world, &[args, &["--json"]].concat()).await).expect("a report in JSON")
    }

    async fn projections(self, world: &World) -> Vec<Value> {
        serde_json::from_value(self.json(world, &["status"]).await["projections"].take()).expect("a list")
    }

    /// Waits until the status of every projection and reaction meets a condition.
    async fn until_all(self, world: &World, description: &str, condition: impl Fn(&Value) -> bool) {
        until(&format!("every projection {description}"), async || -> Result<()> {
            for each in self.projections(world).await {
                ensure!(condition(&each), "{each}");
            }
            Ok(())
        })
        .await;
    }
}

/// How many events of these streams the reaction has not logged.
async fn unlogged(world: &World, streams: &str) -> i64 {
    let sql = format!(
        "select count(*) from foldline.events e where stream like '{streams}' and type like 'Order%'
           and not exists (select from fulfilment.audit_log l where (l.stream, l.version) = (e.stream, e.version))"
    );
    number(world, &sql).await
}

#[test]
#[ignore = "needs the last release: run cargo xtask upgrade"]
fn released_migrations_are_never_edited() {
    let folder = "shared/postgres/migrations";
    let files = Vec::from_iter(fs::read_dir(released("source").join(folder)).unwrap().map(Result::unwrap));
    assert!(!files.is_empty());
    for file in files {
        let path = format!("{folder}/{}", file.file_name().display());
        let is_same = harness::checkout_file(&path) == fs::read_to_string(file.path()).unwrap();
        assert!(is_same, "{path} differs from the released one; add a migration instead");
    }
}
