//! The `foldline` command line.

mod doctor;
mod export;
mod generate;
mod import;
mod migrate;
mod output;
mod parked;
mod plan;
mod rebuild;
mod run;
mod schema;
mod status;
mod trace;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use foldline::postgres::control::Control;
use foldline::{Store, postgres};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  foldline run                                     Migrate, and run every service whose servers are set
  foldline generate --orders 1000 | foldline import -
  foldline wait && foldline status
  foldline rebuild search --hold && foldline promote search
  foldline verify stats --repair

Exit codes: 0 done; 1 failed, or found something wrong; 2 bad usage.";

/// Keeps read models equal to an event store, whatever crashes
#[derive(Parser)]
#[command(name = "foldline", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create or upgrade the store, and the stock read models whose servers are set
    Migrate(Box<migrate::Args>),
    /// Migrate, then run in one process every service whose servers are set
    Run(Box<run::Args>),
    /// Store the events of a file that the store lacks. A file with a bad line stores nothing
    Import(On<import::Args>),
    /// Write every stored event to standard output as JSON Lines, in the store's order
    Export(On<export::Args>),
    /// Invent an order history, as an event file on standard output or as live traffic
    Generate(On<generate::Args>),
    /// Wait until everything committed so far can be queried in every projection
    Wait(On<status::WaitArgs>),
    /// Show each projection's state, lag and parked streams
    Status(On<output::Format>),
    /// Fill a new generation from the store, verify it, and switch readers to it
    Rebuild(On<rebuild::Args>),
    /// Switch to a rebuild that is held
    Promote(On<rebuild::Which>),
    /// Catch the previous generation up, and switch back to it
    Rollback(On<rebuild::Which>),
    /// Fold the store again, and compare every row
    Verify(On<verify::Args>),
    /// List parked streams, fold them again, or skip the event that parked one
    Parked(On<parked::Args>),
    /// Stop a projection's writes, across restarts
    Pause(On<Named>),
    /// Let a paused or halted projection go on
    Resume(On<Named>),
    /// Delete a stopped projection's registration and its Postgres tables
    Forget(On<Named>),
    /// Show a stream's events, and how far each has travelled
    Trace(On<trace::Args>),
    /// Add, check and list the Avro schemas of event types
    Schema(On<schema::Args>),
    /// Work out the replicas and partitions that keep the wait under a target, and the time to drain a backlog
    Plan(On<plan::Args>),
    /// Check each server, permission and setting, and say what to fix
    Doctor(Box<doctor::Args>),
    /// Print a completion script for a shell
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
}

/// A command that needs the store, and no other server.
#[derive(clap::Args)]
#[group(skip)]
struct On<A: clap::Args> {
    #[command(flatten)]
    args: A,
    #[command(flatten)]
    postgres: postgres::Settings,
}

#[derive(clap::Args)]
struct Named {
    /// The projection or reaction, as `foldline status` lists it
    name: String,
}

impl<A: clap::Args> On<A> {
    async fn store(self, work: impl AsyncFnOnce(&Store, A) -> Outcome) -> Outcome {
        work(&reachable_store(&self.postgres).await?, self.args).await
    }

    async fn control(self, work: impl AsyncFnOnce(&Control, A) -> Outcome) -> Outcome {
        self.store(async |store, args| work(&store.control(), args).await).await
    }
}

/// Whether the command found all well. It has said what it found.
type Outcome = anyhow::Result<bool>;

async fn reachable_store(settings: &postgres::Settings) -> foldline::Result<Store> {
    let store = settings.store()?;
    store.ping().await.map(|()| store)
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(args) => return run::main(*args),
        command => tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
            let outcome = runtime.block_on(perform(command));
            runtime.shutdown_background();
            outcome
        }),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        // Whoever reads the output has seen enough.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("foldline: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn perform(command: Command) -> Outcome {
    match command {
        Command::Run(_) => unreachable!("it has a runtime of its own"),
        Command::Doctor(args) => doctor::main(*args).await,
        Command::Migrate(args) => migrate::main(*args).await,
        Command::Import(on) => on.store(import::main).await,
        Command::Export(on) => on.store(export::main).await,
        Command::Generate(on) => generate::main(on.args, &on.postgres).await,
        Command::Wait(on) => on.control(status::wait).await,
        Command::Status(on) => on.control(status::show).await,
        Command::Rebuild(on) => on.control(rebuild::rebuild).await,
        Command::Promote(on) => on.control(rebuild::promote).await,
        Command::Rollback(on) => on.control(rebuild::rollback).await,
        Command::Verify(on) => on.control(verify::main).await,
        Command::Parked(on) => on.control(parked::main).await,
        Command::Pause(on) => {
            on.control(async |control, Named { name }| done(control.pause(&name).await, &name, "paused")).await
        }
        Command::Resume(on) => {
            on.control(async |control, Named { name }| done(control.resume(&name).await, &name, "resumed")).await
        }
        Command::Forget(on) => {
            let what = "forgotten; what it wrote outside Postgres is still there";
            on.control(async |control, Named { name }| done(control.forget(&name).await, &name, what)).await
        }
        Command::Trace(on) => on.control(trace::main).await,
        Command::Schema(on) => on.store(schema::main).await,
        Command::Plan(on) => plan::main(on.args, &on.postgres).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "foldline", &mut script);
            Ok(io::stdout().write_all(&script).map(|()| true)?)
        }
    }
}

fn done(result: foldline::Result<()>, name: &str, what: &str) -> Outcome {
    result?;
    output::line(format_args!("{name}: {what}"))?;
    Ok(true)
}
