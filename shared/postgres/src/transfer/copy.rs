//! Copies a file's events into the temporary table `incoming`, parsing on one thread while another sends.

use foldline_engine::Error;
use foldline_eventfile::{BadLine, Place, Record};
use foldline_projection::Lane;
use sqlx::PgConnection;
use tokio::sync::mpsc;

use super::ImportError;
use crate::error::Classify;
use crate::store::YEAR_2000_MICROS;

/// The signature of binary COPY, with no flags and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: [u8; 2] = (-1_i16).to_be_bytes();
const CHUNK_BYTES: usize = 256 * 1024;
const CHUNKS_AHEAD: usize = 8;

struct Chunk {
    rows: Vec<u8>,
    is_last: bool,
}

/// Returns the number of events. After an error, the connection is good only for closing.
pub async fn stage(
    connection: &mut PgConnection,
    events: impl Iterator<Item = Result<(Place, Record), BadLine>> + Send + 'static,
) -> Result<u64, ImportError> {
    let (sender, mut chunks) = mpsc::channel(CHUNKS_AHEAD);
    // Not one of the runtime's threads, whose shutdown would wait for a read of standard input.
    std::thread::spawn(move || {
        let mut rows = HEADER.to_vec();
        for event in events {
            match event {
                Ok((place, record)) => encode(place, &record, &mut rows),
                Err(bad) => return sender.blocking_send(Err(bad)),
            }
            if rows.len() >= CHUNK_BYTES {
                sender.blocking_send(Ok(Chunk { rows: std::mem::take(&mut rows), is_last: false }))?;
            }
        }
        rows.extend(TRAILER);
        sender.blocking_send(Ok(Chunk { rows, is_last: true }))
    });
    let mut copy = connection.copy_in_raw("copy pg_temp.incoming from stdin (format binary)").await.classify()?;
    loop {
        let chunk = chunks.recv().await.ok_or_else(|| Error::fatal("the reading of the file stopped early"))??;
        copy.send(chunk.rows).await.classify()?;
        if chunk.is_last {
            return Ok(copy.finish().await.classify()?);
        }
    }
}

/// The columns are those of `incoming` in begin.sql.
fn encode(place: Place, record: &Record, out: &mut Vec<u8>) {
    let version = record.version.map(u64::to_be_bytes);
    let occurred_at = record.occurred_at.map(|time| (time.as_microsecond() - YEAR_2000_MICROS).to_be_bytes());
    let columns: [Option<&[u8]>; _] = [
        Some(&place.event.to_be_bytes()),
        Some(&place.line.to_be_bytes()),
        version.as_ref().map(|bytes| &bytes[..]),
        occurred_at.as_ref().map(|bytes| &bytes[..]),
        record.id.as_ref().map(AsRef::as_ref),
        Some(&[u8::from(record.is_exact())]),
        Some(&[u8::from(record.priority == Some(Lane::Low))]),
        Some(record.stream.as_bytes()),
        Some(record.kind.as_bytes()),
        Some(record.data.as_bytes()),
        record.metadata.as_deref().map(str::as_bytes),
    ];
    out.extend((columns.len() as i16).to_be_bytes());
    for column in columns {
        out.extend(column.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        out.extend_from_slice(column.unwrap_or_default());
    }
}
