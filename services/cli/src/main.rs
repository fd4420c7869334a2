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
mod take_over;
mod trace;
mod usage;
mod verify;
mod wait;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use foldline::postgres::control::Control;
use foldline::{Store, postgres};

use crate::usage::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
        // Whoever reads the events of `export` or `generate` has seen enough.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::remark(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn perform(command: Command) -> Outcome {
    match command {
        Command::Run(_) => unreachable!("it has a runtime of its own"),
        Command::Doctor(args) => doctor::main(*args).await,
        Command::Migrate(args) => migrate::main(*args).await,
        Command::TakeOver(args) => take_over::main(*args).await,
        Command::Import(on) => on.store(import::main).await,
        Command::Export(on) => on.store(export::main).await,
        Command::Generate(on) => generate::main(on.args, &on.postgres).await,
        Command::Wait(on) => on.control(wait::main).await,
        Command::Status(on) => on.control(status::main).await,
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
            output::line(String::from_utf8_lossy(&script).trim_end())?;
            Ok(true)
        }
    }
}

fn done(result: foldline::Result<()>, name: &str, what: &str) -> Outcome {
    result?;
    output::line(format_args!("{name}: {what}"))?;
    Ok(true)
}
