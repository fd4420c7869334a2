use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use foldline::eventfile::{BadLine, Reader, Record};
use foldline::postgres::Imported;
use foldline::{CompactString, Event, Events, Lane, Store, Timestamp, Unreadable, Uuid};
use foldline_orders::{OrderEvent, SCHEMAS, StockEvent};
use indicatif::ProgressBar;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Outcome, output};

const CURRENCY_BYTES: usize = 12;
const YEAR_1_SECONDS: i64 = -62_135_596_800;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// JSON Lines or a JSON array, plain or gzipped; - is standard input
    file: PathBuf,

    /// The lane of new streams, high or low, whatever the file says [default: the file's, or high]
    #[arg(long, value_name = "LANE")]
    priority: Option<Lane>,

    /// Add lines that have no version after their stream's stored events, unless their id is among those
    #[arg(long)]
    append: bool,

    /// Also store order and stock events that the stock projections cannot read, or would misread
    #[arg(long)]
    allow_unreadable: bool,

    #[command(flatten)]
    format: output::Format,
}

pub async fn main(store: &Store, args: Args) -> Outcome {
    let Args { file, priority, append, allow_unreadable, format } = args;
    let checks_stock_events = !allow_unreadable && !store.is_store_only().await?;
    let name = if file == Path::new("-") { "standard input".into() } else { file.display().to_string() };
    let (reader, progress) = open(&file).with_context(|| format!("cannot read {name}"))?;
    let events = reader.map(move |next| {
        let (place, mut record) = next?;
        // A copy of a store must be exact, unreadable events and all.
        if checks_stock_events && !record.is_exact() {
            check_readable(&record).map_err(|Unreadable(cause)| BadLine {
                place,
                cause: format!("{cause:.300}; to store it anyway, pass --allow-unreadable"),
            })?;
        }
        record.priority = priority.or(record.priority);
        Ok((place, record))
    });
    let imported = if append { store.import_appending(events).await } else { store.import(events).await };
    progress.finish_and_clear();
    format.print(&imported.with_context(|| format!("cannot import {name}"))?, |imported| {
        let Imported { stored, already_stored, matched_by_rank } = imported;
        output::line(format_args!("{stored} events imported; {already_stored} were already stored"))?;
        if *matched_by_rank > 0 {
            output::line(format_args!(
                "{matched_by_rank} of those have no id or version, and were matched by rank alone. If they are new \
                 events, import them with --append, which adds every such line of a file"
            ))?;
        }
        Ok(())
    })?;
    Ok(true)
}

/// The bar follows the bytes read, and its spinner goes on while the server works.
fn open(path: &Path) -> Result<(Reader, ProgressBar)> {
    let (input, bytes): (Box<dyn Read + Send>, u64) = if path == Path::new("-") {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path)?;
        let bytes = file.metadata()?.len();
        (Box::new(file), bytes)
    };
    let template = match bytes {
        0 => "{spinner} {prefix}: {bytes} read, {elapsed}",
        _ => "{spinner} {prefix}: {bar:30} {bytes} of {total_bytes} read, {elapsed}",
    };
    let progress = output::progress_bar("importing", template);
    progress.set_length(bytes);
    progress.enable_steady_tick(Duration::from_millis(100));
    Ok((Reader::new(progress.wrap_read(input))?, progress))
}

/// A stored event is there for good, so an amount like `2,55` is best caught while the file can still be mended.
fn check_readable(record: &Record) -> Result<(), Unreadable> {
    let event = Event {
        stream: record.stream.clone(),
        version: 1,
        id: Uuid::nil(),
        kind: record.kind.clone(),
        occurred_at: record.occurred_at.unwrap_or(Timestamp::UNIX_EPOCH),
        data: record.data.clone(),
        metadata: None,
    };
    check_spelling(&event)?;
    let decoded = match event.category() {
        OrderEvent::CATEGORY => {
            event.decode::<OrderEvent>().and_then(|decoded| decoded.as_ref().map_or(Ok(()), check_values))
        }
        StockEvent::CATEGORY => event.decode::<StockEvent>().map(drop),
        _ => Ok(()),
    };
    // The parser's own place counts from the start of the data, and would be taken for one in the file.
    let placeless = |Unreadable(cause)| Unreadable(cause.rsplit_once(" at line ").map_or(&*cause, |cut| cut.0).into());
    decoded.map_err(placeless)
}

/// These would be read, and then start a row of sums of their own, or fit no row at all.
fn check_values(event: &OrderEvent) -> Result<(), Unreadable> {
    let is_code = |text: &str| {
        (1..=CURRENCY_BYTES).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9'))
    };
    let flaw = match event {
        OrderEvent::OrderCreated { customer_id: Some(id), .. } if id.is_empty() => {
            "customerId is empty: a guest's is null"
        }
        OrderEvent::OrderCreated { currency: Some(code), .. } if !is_code(code) => "currency is not a code such as EUR",
        OrderEvent::OrderItemAdded(item) if item.product_id.as_deref() == Some("") => "productId is empty: write null",
        OrderEvent::OrderConfirmed { confirmed_at: Some(at) } if at.as_second() < YEAR_1_SECONDS => {
            "confirmedAt is before the year 1"
        }
        _ => return Ok(()),
    };
    Err(Unreadable(flaw.into()))
}

/// The part of a stock event's schema that spells its type and fields.
#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default)]
    fields: Vec<Named>,
}

static STOCK_EVENTS: LazyLock<Vec<(&str, Named)>> = LazyLock::new(|| {
    let read = |schema| serde_json::from_str(schema).expect("a stock schema is a record");
    Vec::from_iter(SCHEMAS.iter().map(|&(category, _, schema)| (category, read(schema))))
});

impl Named {
    /// Whether the text is this name, but for case, spaces and punctuation.
    fn resembles(&self, text: &str) -> bool {
        let letters = text.chars().filter(|each| each.is_alphanumeric()).map(|each| each.to_ascii_lowercase());
        letters.eq(self.name.chars().map(|each| each.to_ascii_lowercase()))
    }

    fn misspelt(&self, what: &str, text: &str) -> Unreadable {
        Unreadable(format!("the {what} {text:?} would be passed over: write {:?}", self.name))
    }
}

/// Projections pass over an unknown type or field in silence, so one that only misspells a known one would be lost.
fn check_spelling(event: &Event) -> Result<(), Unreadable> {
    let mut known = STOCK_EVENTS.iter().filter(|(category, _)| *category == event.category());
    let Some((_, kind)) = known.find(|(_, kind)| kind.resembles(&event.kind)) else { return Ok(()) };
    if kind.name != event.kind {
        return Err(kind.misspelt("type", &event.kind));
    }
    let given: BTreeMap<CompactString, IgnoredAny> = event.data_as()?;
    let mut absent = kind.fields.iter().filter(|field| !given.contains_key(field.name.as_str()));
    absent.try_for_each(|field| match given.keys().find(|key| field.resembles(key)) {
        Some(key) => Err(field.misspelt("field", key)),
        None => Ok(()),
    })
}
