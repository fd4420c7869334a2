use foldline_projection::{Event, Lane, Timestamp};
use sqlx::Row;
use sqlx::postgres::PgRow;

/// An event with what only the store knows of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recorded {
    /// Counts from 1 over the whole store, with no gaps. It is the checkpoint for [`Store::read_all`](crate::Store).
    pub position: u64,
    /// When it was appended, by the database's clock.
    pub stored_at: Timestamp,
    /// Its stream's priority.
    pub lane: Lane,
    /// What a fold sees.
    pub event: Event,
}

/// Reads the columns `stream, version, id, type, occurred_at, data, metadata`, which must come first.
///
/// This runs for every event, so it skips sqlx's comparison of types.
pub(crate) fn event_from(row: &PgRow) -> sqlx::Result<Event> {
    Ok(Event {
        stream: row.try_get_unchecked::<&str, _>(0)?.into(),
        version: bigint(row, 1)?.unsigned_abs(),
        id: row.try_get_unchecked(2)?,
        kind: row.try_get_unchecked::<&str, _>(3)?.into(),
        occurred_at: time(row, 4)?,
        data: row.try_get_unchecked(5)?,
        metadata: row.try_get_unchecked(6)?,
    })
}

/// Reads a row of `foldline.events_between`.
pub(crate) fn recorded_from(row: &PgRow) -> sqlx::Result<Recorded> {
    Ok(Recorded {
        event: event_from(row)?,
        position: bigint(row, 7)?.unsigned_abs(),
        stored_at: time(row, 8)?,
        lane: if row.try_get_unchecked(9)? { Lane::Low } else { Lane::High },
    })
}

/// sqlx's own decoder takes a number of any width, and is slower for it.
fn bigint(row: &PgRow, column: usize) -> sqlx::Result<i64> {
    row.try_get_unchecked(column).map(i64::from_be_bytes)
}

/// On the wire, a `timestamptz` counts microseconds from the year 2000.
pub(crate) const YEAR_2000_MICROS: i64 = 946_684_800_000_000;

fn time(row: &PgRow, column: usize) -> sqlx::Result<Timestamp> {
    let micros = bigint(row, column)?.saturating_add(YEAR_2000_MICROS);
    Timestamp::from_microsecond(micros).map_err(|error| sqlx::Error::Decode(error.into()))
}

/// A name from a damaged record may hold what Postgres's text cannot. No stream has an empty name.
pub(crate) fn storable(stream: &str) -> &str {
    if stream.contains('\0') { "" } else { stream }
}
