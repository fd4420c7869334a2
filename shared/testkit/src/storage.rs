//! What a [`MemorySink`](crate::MemorySink) keeps for one generation, or for all of them when it rebuilds in place.

use std::collections::BTreeMap;

use foldline_engine::{Change, Difference, Report};
use foldline_projection::{Contribution, Money, Sums};

/// Rows of sums by table and key. A row of zeros is absent.
pub(crate) type Totals = BTreeMap<(String, Vec<String>), Vec<Money>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Storage {
    pub rows: BTreeMap<String, Row>,
    pub totals: Totals,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Row {
    generation: u64,
    pub version: u64,
    pub view: Option<String>,
    pub sums: Sums,
}

impl Storage {
    pub fn apply(&mut self, generation: u64, change: &Change) {
        let stored = self.rows.get(&change.id).map_or((0, 0), |row| (row.generation, row.version));
        let is_newer = change.version > 0 && change.version >= stored.1 && (generation, change.version) != stored;
        if generation < stored.0 || !(is_newer || change.repairs == Some(stored.1)) {
            return;
        }
        if let Some(old) = self.rows.remove(&change.id) {
            add(&mut self.totals, &old.sums, -1);
        }
        if change.version > 0 {
            add(&mut self.totals, &change.sums, 1);
            let Change { id, version, view, sums, .. } = change.clone();
            self.rows.insert(id, Row { generation, version, view, sums });
        }
    }

    pub fn audit(&mut self, repair: bool, report: &mut Report) {
        let mut expected = Totals::new();
        self.rows.values().for_each(|row| add(&mut expected, &row.sums, 1));
        for key in expected.keys().chain(self.totals.keys().filter(|key| !expected.contains_key(key))) {
            let json = |totals: &Totals| totals.get(key).map(|amounts| serde_json::json!(amounts).to_string());
            let row = format!("{} {}", key.0, key.1.join(" "));
            if let Some(found) = Difference::between(row, json(&expected).as_deref(), json(&self.totals).as_deref()) {
                report.add(found);
            }
        }
        if repair {
            self.totals = expected;
        }
    }
}

pub(crate) fn add(totals: &mut Totals, sums: &Sums, sign: i32) {
    for Contribution(table, key, amounts) in sums.contributions() {
        let key = (table.to_string(), key.iter().map(ToString::to_string).collect());
        let mut row = totals.remove(&key).unwrap_or_default();
        row.resize(row.len().max(amounts.len()), Money::ZERO);
        row.iter_mut().zip(amounts).for_each(|(total, amount)| *total += Money::from_ten_thousandths(*amount) * sign);
        if row.iter().any(|total| *total != Money::ZERO) {
            totals.insert(key, row);
        }
    }
}
