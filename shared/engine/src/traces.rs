//! Carries a writer's `traceparent` to the work done on its events. With no exporter it costs one load a batch.

use std::sync::OnceLock;
use std::time::SystemTime;

use foldline_projection::{CompactString, Event};

/// Finished work on one event that came with a trace context.
#[derive(Clone, Debug)]
pub struct Traced {
    /// Such as `publish` or `project search`.
    pub name: String,
    /// The parent, in W3C form. It is the writer's text, and may be malformed.
    pub traceparent: String,
    /// `<category>-<id>`.
    pub stream: CompactString,
    /// The event's version in its stream.
    pub version: u64,
    /// When the work began. It has just ended.
    pub started: SystemTime,
}

static EXPORTER: OnceLock<Box<dyn Fn(Traced) + Send + Sync>> = OnceLock::new();

/// Sets where this process's spans go. Only the first call counts.
pub fn export_to(exporter: impl Fn(Traced) + Send + Sync + 'static) {
    EXPORTER.get_or_init(|| Box::new(exporter));
}

/// Spans that have begun. Dropping it exports nothing, as the work will be done again.
pub struct Begun(Vec<Traced>);

/// Begins a span for each event that has a `traceparent`.
pub fn begin(name: impl Fn() -> String, events: &[Event]) -> Begun {
    let traced = |event: &Event| {
        let (traceparent, stream) = (event.traceparent()?, event.stream.clone());
        Some(Traced { name: name(), traceparent, stream, version: event.version, started: SystemTime::now() })
    };
    Begun(EXPORTER.get().map(|_| events.iter().filter_map(traced).collect()).unwrap_or_default())
}

impl Begun {
    /// Ends and exports the spans.
    pub fn end(self) {
        if let Some(export) = EXPORTER.get() {
            self.0.into_iter().for_each(export);
        }
    }
}
