//! The headers that Foldline adds to records. Other consumers can ignore all but `traceparent`.

use foldline_engine::Witness;
use foldline_projection::{Timestamp, Uuid};

pub(crate) const TRACEPARENT: &str = "traceparent";
/// Which fields the event left out, where Avro has had to write a default, and how it spelled its numbers.
pub(crate) const ABSENT: &str = "foldline.absent";
/// On the first of each run of a stream's records: the page of the store that they came from.
pub(crate) const PAGE: &str = "foldline.page";

pub(crate) fn write_page(witness: Witness, stored_at: Timestamp) -> Vec<u8> {
    [&witness.position.to_be_bytes()[..], witness.id.as_bytes(), &stored_at.as_microsecond().to_be_bytes()].concat()
}

pub(crate) fn read_page(value: &[u8]) -> Option<(Witness, Timestamp)> {
    let (position, rest) = value.split_first_chunk()?;
    let (id, micros) = rest.split_first_chunk()?;
    let position = i64::from_be_bytes(*position).try_into().ok()?;
    let stored_at = Timestamp::from_microsecond(i64::from_be_bytes(micros.try_into().ok()?)).ok()?;
    Some((Witness { position, id: Uuid::from_bytes(*id) }, stored_at))
}
