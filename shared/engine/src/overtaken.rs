use foldline_projection::{CompactString, split_stream};

use crate::{Generation, Result, Sink};

/// Those of the parked streams that the sink holds at or past the version that they are parked at. Ask now and then,
/// and retry them, which releases each or parks it where it really stops.
///
/// Nothing else clears such a record. It is left by a writer that parks a stream after another has passed the event,
/// and by one that passes it without reading the store, where a release would cost every batch a call to the ledger.
pub async fn overtaken(
    generation: &Generation,
    sink: &dyn Sink,
    parked: &[(CompactString, u64)],
) -> Result<Vec<CompactString>> {
    if parked.is_empty() {
        return Ok(Vec::new());
    }
    let ids: Vec<_> = parked.iter().map(|(stream, _)| split_stream(stream).1.to_owned()).collect();
    let entries = sink.read(generation, &ids).await?;
    let passed = parked.iter().zip(entries).filter(|((_, version), entry)| entry.version >= *version);
    Ok(passed.map(|((stream, _), _)| stream.clone()).collect())
}
