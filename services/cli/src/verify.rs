use std::collections::BTreeMap;

use foldline::postgres::control::{Action, Control};
use futures_util::future::try_join_all;
use indicatif::MultiProgress;

use crate::Outcome;
use crate::output::{Format, differences, line, progress_bar};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The projection [default: all]
    name: Option<String>,
    /// Mend the rows that differ, and no others
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn main(control: &Control, args: Args) -> Outcome {
    let names = match args.name {
        Some(name) => vec![name],
        None => control
            .status()
            .await?
            .projections
            .into_iter()
            .filter(|each| !each.reaction)
            .map(|each| each.name)
            .collect(),
    };
    let bars = MultiProgress::new();
    let verify = async |name: String| {
        let bar = bars.add(progress_bar(&name, "{prefix:12} {human_pos} events checked"));
        let findings =
            control.ask(&name, &Action::Verify { repair: args.repair }, |events| bar.set_position(events)).await?;
        anyhow::Ok((name, findings))
    };
    let all = BTreeMap::from_iter(try_join_all(names.into_iter().map(verify)).await?);
    args.format.print(&all, |all| {
        for (name, findings) in all {
            line(format_args!(
                "{name}: {} streams checked, {} rows differ",
                findings.found.streams, findings.found.count
            ))?;
            differences(&findings.found)?;
            if args.repair && findings.found.count > 0 {
                line(format_args!("{name}: after the repair, {} rows differ", findings.remaining.count))?;
                differences(&findings.remaining)?;
            }
        }
        Ok(())
    })?;
    Ok(all.values().all(|findings| findings.remaining.count == 0))
}
