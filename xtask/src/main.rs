//! The project's own commands, a file for each.

mod bench;
mod browser;
mod chaos;
mod demo;
mod dist;
mod down;
mod kubernetes;
mod shell;
mod test;
mod up;
mod upgrade;

use std::process::ExitCode;

use clap::Parser;

/// Sets up, runs and tests Foldline, with real servers on loopback
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install and start Postgres, Kafka, Elasticsearch and Valkey, and print their settings
    #[command(after_help = "Example:\n  eval \"$(cargo xtask up)\"")]
    Up(up::Args),
    /// Stop the servers that `up` or `demo` started
    Down(down::Args),
    /// Run the whole pipeline on an order history, and show what it made
    Demo(demo::Args),
    /// Check formatting and lints, then run the tests on servers of their own
    Test(test::Args),
    /// Pack the release binaries and the docs into an archive, and print its path
    Dist,
    /// Run the slow fault tests, the search tests on OpenSearch, and a ten-minute soak
    Chaos(test::Suite),
    /// Operate the console's page and the API's in Chromium, which is on the PATH or named by CHROMIUM
    Browser(test::Suite),
    /// Test the Helm chart, the Compose file, the alerts and the dashboards
    Kubernetes(test::Suite),
    /// Upgrade from the last release, which is built from this repository's history
    Upgrade(test::Suite),
    /// Time a release build against named baselines, on servers of its own
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Up(args) => up::main(&args),
        Task::Down(args) => down::main(&args),
        Task::Demo(args) => demo::main(&args),
        Task::Test(args) => test::main(&args),
        Task::Dist => dist::main(),
        Task::Chaos(suite) => chaos::main(&suite),
        Task::Browser(suite) => browser::main(&suite),
        Task::Kubernetes(suite) => kubernetes::main(&suite),
        Task::Upgrade(suite) => upgrade::main(&suite),
        Task::Bench(args) => bench::main(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
