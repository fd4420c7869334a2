use foldline::postgres::control::{Control, Delivery, TracedEvent};

use crate::Outcome;
use crate::output::{Format, table};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Such as order-42
    stream: String,
    /// Start after this version
    #[arg(long, default_value_t = 0, value_name = "VERSION")]
    after: u64,
    #[command(flatten)]
    format: Format,
}

pub async fn main(control: &Control, args: Args) -> Outcome {
    let mut events = Vec::<TracedEvent>::new();
    loop {
        let page = control.trace(&args.stream, events.last().map_or(args.after, |last| last.version), 500).await?;
        if page.is_empty() {
            break;
        }
        events.extend(page);
    }
    anyhow::ensure!(!events.is_empty() || args.after > 0, "there is no stream named {:?}", args.stream);
    let header = ["VERSION", "TYPE", "STORED", "PUBLISHED BY", "APPLIED", "NOT APPLIED"];
    args.format.print(&events, |events| table(header, events.iter().map(row)))?;
    Ok(true)
}

fn row(event: &TracedEvent) -> [String; 6] {
    let (mut applied, mut others) = (Vec::new(), Vec::new());
    for (name, delivery) in &event.consumers {
        match delivery {
            Delivery::Applied => applied.push(name.clone()),
            Delivery::Owed => others.push(format!("{name} (owed)")),
            Delivery::Parked => others.push(format!("{name} (parked)")),
            Delivery::Skipped => others.push(format!("{name} (skipped)")),
            Delivery::BeforeStart => others.push(format!("{name} (before its start)")),
        }
    }
    let published = event.published_at.map_or("-".into(), |at| format!("{at:.3}"));
    [
        event.version.to_string(),
        event.kind.clone(),
        format!("{:.3}", event.stored_at),
        published,
        applied.join(", "),
        others.join(", "),
    ]
}
