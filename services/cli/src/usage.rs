//! The commands, as `--help` shows them. Each one's flags are in its own module.

use clap::{Parser, Subcommand};

use crate::{
    Named, On, doctor, export, generate, import, migrate, output, parked, plan, rebuild, run, schema, trace, verify,
    wait,
};

const EXAMPLES: &str = "\
Examples:
  foldline run
  foldline generate --orders 1000 | foldline import -
  foldline wait && foldline status
  foldline rebuild search --hold && foldline promote search
  foldline verify stats --repair

Exit codes: 0 done; 1 failed, or found something wrong; 2 bad usage.";

/// Keeps read models equal to an event store, whatever crashes
#[derive(Parser)]
#[command(name = "foldline", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create or upgrade the store, and the stock read models whose servers are set
    #[command(after_help = "Examples:
  foldline migrate
  foldline migrate --store-only --view-schema reads")]
    Migrate(Box<migrate::Args>),
    /// Migrate, then run in one process every service whose servers are set
    #[command(after_help = "Examples:
  foldline run --database-url postgres://localhost/shop
  foldline run --kafka-brokers localhost:9092 --redis-url redis://localhost")]
    Run(Box<run::Args>),
    /// Migrate, and take the topics, indices and keys of an installation that is gone. Its read models are deleted
    #[command(after_help = "Example:
  foldline take-over --elasticsearch-url http://localhost:9200")]
    TakeOver(Box<migrate::Args>),

    /// Store the events of a file that the store lacks. A file with a bad line stores nothing
    #[command(after_help = "Examples:
  foldline import orders.ndjson.gz
  foldline generate --orders 10000 | foldline import - --priority low")]
    Import(On<import::Args>),
    /// Write every stored event to standard output as JSON Lines, in the store's order
    #[command(after_help = "Example:
  foldline export | gzip > store.ndjson.gz")]
    Export(On<export::Args>),
    /// Invent an order history, as an event file on standard output or as live traffic
    #[command(after_help = "Examples:
  foldline generate --orders 100000 --seed 7 | gzip > orders.ndjson.gz
  foldline generate --live 200")]
    Generate(On<generate::Args>),
    /// Wait until everything committed so far can be queried in every projection
    #[command(after_help = "Example:
  foldline import orders.ndjson && foldline wait --timeout 60")]
    Wait(On<wait::Args>),
    /// Show each projection's state, lag and parked streams
    #[command(after_help = "Examples:
  foldline status
  foldline status --json")]
    Status(On<output::Format>),
    /// Fill a new generation from the store, verify it, and switch readers to it
    #[command(after_help = "Examples:
  foldline rebuild --all
  foldline rebuild search --hold
  foldline rebuild stats --stream order-42")]
    Rebuild(On<rebuild::Args>),
    /// Switch to a rebuild that is held
    #[command(after_help = "Example:
  foldline rebuild search --hold && foldline promote search")]
    Promote(On<rebuild::SwitchArgs>),
    /// Catch the previous generation up, and switch back to it
    #[command(after_help = "Example:
  foldline rollback search")]
    Rollback(On<rebuild::SwitchArgs>),
    /// Fold the store again, and compare every row
    #[command(after_help = "Examples:
  foldline verify --json
  foldline verify stats --repair")]
    Verify(On<verify::Args>),
    /// List parked streams, fold them again, or skip the event that parked one
    #[command(after_help = "Examples:
  foldline parked stats
  foldline parked retry stats
  foldline parked skip stats order-42")]
    Parked(On<parked::Args>),
    /// Stop a projection's writes, across restarts
    #[command(after_help = "Example:
  foldline pause search")]
    Pause(On<Named>),
    /// Let a paused or halted projection go on
    #[command(after_help = "Example:
  foldline resume search")]
    Resume(On<Named>),
    /// Delete a stopped projection's registration and its Postgres tables
    #[command(after_help = "Example:
  foldline forget occupancy")]
    Forget(On<Named>),
    /// Show a stream's events, and how far each has travelled
    #[command(after_help = "Examples:
  foldline trace order-42
  foldline trace order-42 --after 100 --json")]
    Trace(On<trace::Args>),
    /// Add, check and list the Avro schemas of event types
    #[command(after_help = "Examples:
  foldline schema list
  foldline schema add order OrderItemAdded item.avsc")]
    Schema(On<schema::Args>),
    /// Work out the replicas and partitions that keep the wait under a target, and the time to drain a backlog
    #[command(after_help = "Examples:
  foldline plan --arrival-rate 24000 --service-rate 10000 --batch-ms 5
  foldline plan stats --metrics http://stats-1:9464/metrics")]
    Plan(On<plan::Args>),
    /// Check each server, permission and setting, and say what to fix
    #[command(after_help = "Examples:
  foldline doctor
  foldline doctor --redis-url redis://localhost --json")]
    Doctor(Box<doctor::Args>),
    /// Print a completion script for a shell
    #[command(after_help = "Examples:
  foldline completions bash > ~/.local/share/bash-completion/completions/foldline
  foldline completions fish > ~/.config/fish/completions/foldline.fish")]
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::Cli;

    fn check_examples(command: &clap::Command) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let calls = help.split(['\n', '|', '&', '>']).map(str::trim).filter(|part| part.starts_with("foldline "));
        let calls = Vec::from_iter(calls);
        assert!(calls.iter().any(|call| call.contains(command.get_name())), "{} has no example", command.get_name());
        for call in calls {
            if let Err(error) = Cli::try_parse_from(call.split_whitespace()) {
                panic!("`{call}` is refused: {error}");
            }
        }
        command.get_subcommands().for_each(check_examples);
    }

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        check_examples(&Cli::command());
    }
}
