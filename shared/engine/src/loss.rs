use crate::{Generation, Ledger, Result, Sink, metrics};

/// Whether the sink has lost writes that a checkpoint counts on. If so, a fill is asked for and the storage is made again.
///
/// It also holds the sink's witnesses against the store, which shows a store that was rolled back.
pub async fn notice_loss(generation: &Generation, ledger: &dyn Ledger, sink: &dyn Sink) -> Result<bool> {
    // The ledger first: a count is saved after its write, so a sound sink can only be ahead.
    let counts = ledger.counts().await?;
    if let Some(marks) = sink.marks(generation).await? {
        let witnesses: Vec<_> = marks.iter().filter_map(|mark| mark.witness).collect();
        ledger.check_witnesses(&witnesses).await?;
        let stored = |writer| marks.iter().find(|mark| mark.writer == writer).map_or(0, |mark| mark.count);
        if counts.iter().all(|&(writer, count)| stored(writer) >= count) {
            return Ok(false);
        }
    }
    tracing::warn!(projection = generation.projection, "the sink has lost writes; refilling it from the store");
    metrics::LOSSES.with_label_values(&[&generation.projection]).inc();
    ledger.record_loss().await?;
    sink.create(generation).await?;
    Ok(true)
}
