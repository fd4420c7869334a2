use std::time::Duration;

use foldline::engine::Class;
use foldline::postgres::control::{Action, Control, Phase, ProjectionStatus, Rebuild};
use futures_util::future::join_all;
use indicatif::{HumanDuration, MultiProgress};

use crate::Outcome;
use crate::output::{differences, line, printable, progress_bar};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// The projection, as `foldline status` lists it
    name: Option<String>,
    /// Every projection that it applies to
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Stop before the switch, and report how the two generations differ
    #[arg(long)]
    hold: bool,
    /// End the rebuild that is under way
    #[arg(long, conflicts_with_all = ["hold", "stream"])]
    cancel: bool,
    /// Fold only this stream again, in the serving generation
    #[arg(long, conflicts_with = "hold")]
    stream: Option<String>,
}

impl Which {
    async fn names(
        &self,
        control: &Control,
        applies: impl Fn(&ProjectionStatus) -> bool,
    ) -> anyhow::Result<Vec<String>> {
        if let Some(name) = &self.name {
            return Ok(vec![name.clone()]);
        }
        let all = control.status().await?.projections.into_iter();
        let names = Vec::from_iter(all.filter(|each| !each.reaction && applies(each)).map(|each| each.name));
        anyhow::ensure!(!names.is_empty(), "this applies to no projection; see `foldline status`");
        Ok(names)
    }
}

pub async fn rebuild(control: &Control, args: Args) -> Outcome {
    if args.cancel {
        for name in args.which.names(control, has_candidate).await? {
            control.cancel_rebuild(&name).await?;
            line(format_args!("{name}: the rebuild is cancelled"))?;
        }
        return Ok(true);
    } else if let Some(stream) = &args.stream {
        return rebuild_stream(control, &args.which, stream).await;
    }
    // That the store was rolled back may come to light only while the rebuild runs.
    loop {
        if args.which.all {
            control.start_epoch().await?;
        }
        let names = args.which.names(control, |each| !(args.hold && each.in_place)).await?;
        match follow(control, &names, async |name| control.start_rebuild(name, args.hold).await).await {
            Err(error)
                if args.which.all
                    && error.downcast_ref::<foldline::Error>().is_some_and(|error| error.class == Class::Conflict) => {}
            outcome => return outcome,
        }
    }
}

async fn rebuild_stream(control: &Control, which: &Which, stream: &str) -> Outcome {
    let (category, _) = foldline::limits::check_stream(stream).map_err(anyhow::Error::msg)?;
    for name in which.names(control, |each| each.category == category).await? {
        let found = control.ask(&name, &Action::RebuildStream(stream.into()), drop).await?.found;
        anyhow::ensure!(found.streams > 0, "{name} does not read the category {category}");
        line(format_args!("{name}: {} is {}", printable(stream), if found.count == 0 { "right" } else { "mended" }))?;
        differences(&found)?;
    }
    Ok(true)
}

pub async fn promote(control: &Control, which: Which) -> Outcome {
    follow(control, &which.names(control, has_candidate).await?, async |name| control.promote(name).await).await
}

pub async fn rollback(control: &Control, which: Which) -> Outcome {
    let names = which.names(control, |each| each.earlier_generation.is_some()).await?;
    follow(control, &names, async |name| control.start_rollback(name).await).await
}

fn has_candidate(projection: &ProjectionStatus) -> bool {
    projection.rebuild.as_ref().is_some_and(|rebuild| rebuild.generation != projection.generation)
}

/// Starts a generation on its way for each name, and shows progress until each is serving or held.
async fn follow(control: &Control, names: &[String], start: impl AsyncFn(&str) -> foldline::Result<u64>) -> Outcome {
    let bars = MultiProgress::new();
    let one = async |name: &String| -> Outcome {
        let generation = start(name).await?;
        let bar = bars.add(progress_bar(name, "{prefix:12} {bar:30} {msg}"));
        let show = |rebuild: &Rebuild| {
            bar.set_length(rebuild.total);
            bar.set_position(rebuild.done);
            bar.set_message(describe(rebuild));
        };
        let stopped = control.await_rebuild(name, generation, show).await?;
        drop(bar);
        bars.suspend(|| {
            let Some(rebuild) = &stopped else {
                return line(format_args!("{name}: generation {generation} is serving"));
            };
            line(format_args!("{name}: {}", describe(rebuild)))?;
            rebuild.report.iter().try_for_each(differences)
        })?;
        Ok(stopped.is_none_or(|rebuild| rebuild.phase == Phase::Held))
    };
    // One projection's refusal must not leave the others half started.
    let (mut all_well, mut errors) = (true, Vec::new());
    for outcome in join_all(names.iter().map(one)).await {
        match outcome {
            Ok(well) => all_well &= well,
            Err(error) => errors.push(error),
        }
    }
    let last = errors.pop();
    errors.iter().for_each(|error| eprintln!("foldline: {error:#}"));
    last.map_or(Ok(all_well), Err)
}

pub fn describe(rebuild: &Rebuild) -> String {
    let Rebuild { generation, done, total, .. } = rebuild;
    let left = rebuild.seconds_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let left = left.map(|left| format!(", about {} left", HumanDuration(left))).unwrap_or_default();
    let rows = rebuild.report.as_ref().map_or(0, |report| report.count);
    let doing = match rebuild.phase {
        Phase::Filling => format!("filling, at {done} of {total} events{left}"),
        Phase::Verifying => format!("being verified, at {done} of {total} events{left}"),
        Phase::Switching => "catching up to switch".into(),
        Phase::Held => {
            format!("held until `foldline promote`; {rows} rows differ (expected: the new, found: the serving)")
        }
        Phase::Failed => {
            format!("wrong: {rows} rows differ between two folds of the same events; is the projection pure?")
        }
        Phase::Halted => "halted by too many parked streams".into(),
    };
    format!("generation {generation} is {doing}")
}
