//! Holds the sets against what each stream has joined.
//!
//! Every comparison happens inside one script, as every write does, so a write can raise no false alarm.

use foldline_engine::{Difference, DifferenceKind, Report, Result};
use futures_util::future::try_join_all;

use crate::CacheSink;
use crate::scripts::{EXTRA_MEMBERS, MISSING_MEMBERS};
use crate::sink::{Bytes, PAGE_SIZE, text};

impl CacheSink {
    pub(crate) async fn audit_sets(&self, repair: bool, report: &mut Report) -> Result<()> {
        for pattern in &self.keys.sets {
            let mut cursor = Some(0);
            while let Some(at) = cursor {
                let sets;
                (cursor, sets) = self.scan(pattern, at).await?;
                for found in try_join_all(sets.iter().map(|set| self.extra_members(set, repair))).await? {
                    merge(report, found);
                }
            }
        }
        self.missing_members(repair, report).await
    }

    async fn extra_members(&self, set: &[u8], repair: bool) -> Result<Report> {
        let (mut report, mut cursor) = (Report::default(), 0);
        loop {
            let call = self.keys.call(&EXTRA_MEMBERS).arg(repair).arg(cursor).arg(PAGE_SIZE).arg(set).take();
            let (next, ids): (u64, Vec<Bytes>) = self.client.query(call).await?;
            ids.iter().for_each(|id| add(&mut report, member(set, id), DifferenceKind::Extra));
            if next == 0 {
                return Ok(report);
            }
            cursor = next;
        }
    }

    async fn missing_members(&self, repair: bool, report: &mut Report) -> Result<()> {
        let mut cursor = 0;
        loop {
            let call = self.keys.call(&MISSING_MEMBERS).arg(repair).arg(cursor).arg(PAGE_SIZE).take();
            let (next, missing): (u64, Vec<(Bytes, Bytes)>) = self.client.query(call).await?;
            missing.iter().for_each(|(set, id)| add(report, member(set, id), DifferenceKind::Missing));
            if next == 0 {
                return Ok(());
            }
            cursor = next;
        }
    }
}

fn member(set: &[u8], id: &[u8]) -> String {
    format!("{} member {}", text(set), text(id))
}

/// A scan may return an element twice, and a key may fit two patterns.
fn add(report: &mut Report, row: String, kind: DifferenceKind) {
    report.add_once(Difference { row, kind, fields: Vec::new() });
}

fn merge(report: &mut Report, found: Report) {
    report.count += found.count - found.differences.len() as u64;
    found.differences.into_iter().for_each(|difference| add(report, difference.row, difference.kind));
}
