//! The headers that Foldline adds to records. Other consumers can ignore all but `traceparent`.

use foldline_engine::Witness;
use foldline_projection::{Timestamp, Uuid};

pub(crate) const TRACEPARENT: &str = "traceparent";
/// Which fields the event left out, where Avro has had to write a default, and how it spelled its numbers.
pub(crate) const ABSENT: &str = "foldline.absent";
/// On the first of each run of a stream's records: the store, and the page of it, that they came from.
pub(crate) const PAGE: &str = "foldline.page";

#[derive(Clone, Copy)]
pub(crate) struct Page {
    pub witness: Witness,
    pub stored_at: Timestamp,
    pub installation: Uuid,
    /// How many records the run has, this one included.
    pub records: u32,
}

impl Page {
    pub fn write(&self) -> Vec<u8> {
        let Self { witness, stored_at, installation, records } = self;
        let (position, micros) = (witness.position.to_be_bytes(), stored_at.as_microsecond().to_be_bytes());
        [&position[..], witness.id.as_bytes(), &micros, installation.as_bytes(), &records.to_be_bytes()].concat()
    }

    pub fn read(value: &[u8]) -> Option<Self> {
        let (position, rest) = value.split_first_chunk()?;
        let (id, rest) = rest.split_first_chunk()?;
        let (micros, rest) = rest.split_first_chunk()?;
        let (installation, records) = rest.split_first_chunk()?;
        Some(Self {
            witness: Witness { position: i64::from_be_bytes(*position).try_into().ok()?, id: Uuid::from_bytes(*id) },
            stored_at: Timestamp::from_microsecond(i64::from_be_bytes(*micros)).ok()?,
            installation: Uuid::from_bytes(*installation),
            records: u32::from_be_bytes(records.try_into().ok()?),
        })
    }
}
