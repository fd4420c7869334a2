//! Turns changes into one call of a generation's `_write`: rows to replace, and the new sums less the old.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use foldhash::HashMap;
use foldline_engine::{Change, Error, Mark, Result};
use foldline_projection::{CompactString, Contribution, Money, Sums, Uuid};
use serde::de::IgnoredAny;
use smallvec::{SmallVec, smallvec};
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, PgConnection};

use super::{Table, Tables};
use crate::error::{Storage, sqlstate};

#[derive(Default, sqlx::FromRow)]
struct Stored {
    stamp: Option<Uuid>,
    version: i64,
    summed: i64,
    sums: Option<String>,
}

/// The arrays that `_write` takes.
#[derive(Default)]
struct Arguments<'a> {
    ids: Vec<&'a str>,
    read_stamps: Vec<Option<Uuid>>,
    versions: Vec<i64>,
    summed: Vec<i64>,
    sums: Vec<Option<String>>,
    view_ids: Vec<&'a str>,
    views: Vec<Option<String>>,
    deltas: Vec<Option<String>>,
}

type Deltas = HashMap<SmallVec<[CompactString; 2]>, SmallVec<[i128; 4]>>;

impl Tables {
    /// Returns false if the generation is fenced. With no mark it is an inline write, which leaves the sums alone.
    pub(super) async fn write(
        &self,
        connection: &mut PgConnection,
        schema: &str,
        changes: &[Change],
        mark: Option<&Mark>,
    ) -> Result<bool> {
        let mut changes: Vec<_> = changes.iter().collect();
        // Writers that overlap lock their streams in the same order.
        changes.sort_unstable_by_key(|change| &change.id);
        let ids: Vec<_> = changes.iter().map(|change| change.id.as_str()).collect();
        loop {
            let read = format!(
                "select s.stamp, coalesce(s.version, 0) as version, coalesce(s.summed, 0) as summed, s.sums
                 from unnest($1::text[]) wanted (id)
                 left join lateral (select * from {schema}._streams where id = wanted.id limit 1) s on true"
            );
            let stored =
                sqlx::query_as(AssertSqlSafe(read)).bind(&ids).fetch_all(&mut *connection).await.in_storage()?;
            let arguments = self.arguments(&changes, stored, mark.is_some())?;
            let write = format!("select {schema}._write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)");
            let obstacle = sqlx::query_scalar::<_, Option<String>>(AssertSqlSafe(write))
                .bind(mark.map(|mark| mark.writer))
                .bind(mark.map(|mark| mark.count as i64))
                .bind(mark.and_then(|mark| mark.witness).map(Json))
                .bind(Uuid::new_v4())
                .bind(arguments.ids)
                .bind(arguments.read_stamps)
                .bind(arguments.versions)
                .bind(arguments.summed)
                .bind(arguments.sums)
                .bind(arguments.view_ids)
                .bind(arguments.views)
                .bind(arguments.deltas)
                .fetch_one(&mut *connection)
                .await;
            if obstacle.as_ref().is_err_and(|error| sqlstate(error).as_deref() == Some("FL412")) {
                continue;
            }
            match obstacle.in_storage()?.as_deref() {
                None => return Ok(true),
                Some("fenced") => return Ok(false),
                Some("raced") => {}
                Some(_) => return Err(Error::conflict("Postgres: the read model has lost writes")),
            }
        }
    }

    fn arguments<'a>(&self, changes: &[&'a Change], stored: Vec<Stored>, with_sums: bool) -> Result<Arguments<'a>> {
        let mut arguments = Arguments::default();
        let mut deltas = vec![Deltas::default(); self.sums.len()];
        for (change, mut stored) in changes.iter().zip(stored) {
            let version = i64::try_from(change.version).map_err(Error::poison)?;
            let repairs = change.repairs == Some(stored.version.unsigned_abs());
            let new_rows = repairs || version > stored.version;
            let new_sums = with_sums && (repairs || version > stored.summed);
            if new_rows {
                stored.version = version;
                if self.rows.is_some() {
                    arguments.view_ids.push(&change.id);
                    arguments.views.push(change.view.as_deref().map(as_array));
                }
            }
            if new_sums {
                // Contributions that were spoiled by hand count as none, and the audit of a repair mends the sums.
                let before = stored.sums.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
                self.add(&mut deltas, &before, -1)?;
                self.add(&mut deltas, &change.sums, 1)?;
                let json = (!change.sums.is_empty()).then(|| serde_json::to_string(&change.sums));
                (stored.summed, stored.sums) = (version, json.transpose().map_err(Error::poison)?);
            }
            if new_rows || new_sums {
                arguments.ids.push(&change.id);
                arguments.read_stamps.push(stored.stamp);
                arguments.versions.push(stored.version);
                arguments.summed.push(stored.summed);
                arguments.sums.push(stored.sums);
            }
        }
        if let Some((table, view)) = self.rows.as_ref().zip(arguments.views.iter().flatten().next()) {
            table.check_fields(view)?;
        }
        arguments.deltas = self.sums.iter().zip(deltas).map(|(table, deltas)| table.deltas_json(&deltas)).collect();
        Ok(arguments)
    }

    fn add(&self, deltas: &mut [Deltas], sums: &Sums, sign: i128) -> Result<()> {
        for Contribution(name, key, amounts) in sums.contributions() {
            let fits = |table: &Table| {
                table.name == name && table.keys == Some(key.len()) && table.columns.len() == key.len() + amounts.len()
            };
            let Some(table) = self.sums.iter().position(fits) else {
                let (keys, amounts) = (key.len(), amounts.len());
                return Err(Error::fatal(format!(
                    "the projection adds to {name} with {keys} key columns and {amounts} amounts; describe that table with Tables::sums"
                )));
            };
            let totals = match deltas[table].get_mut(key) {
                Some(totals) => totals,
                None => deltas[table].entry(key.into()).or_insert_with(|| smallvec![0; amounts.len()]),
            };
            for (total, amount) in totals.iter_mut().zip(amounts) {
                let sum = amount.checked_mul(sign).and_then(|amount| total.checked_add(amount));
                *total = sum.ok_or_else(|| Error::poison(format!("an amount for {name} overflows")))?;
            }
        }
        Ok(())
    }
}

impl Table {
    /// Postgres would drop a field that has no column, and leave its misspelt column null.
    fn check_fields(&self, rows: &str) -> Result<()> {
        let rows: Vec<BTreeMap<String, IgnoredAny>> = serde_json::from_str(rows)
            .map_err(|_| Error::poison(format!("a view for {} must be a struct, or a list of them", self.name)))?;
        let columns = self.column_names();
        match rows.iter().take(1).flat_map(BTreeMap::keys).find(|field| !columns.contains(&field.as_str())) {
            Some(field) => Err(Error::poison(format!("the table {} has no column for the field {field:?}", self.name))),
            None => Ok(()),
        }
    }

    fn deltas_json(&self, deltas: &Deltas) -> Option<String> {
        let text = |text: &str| serde_json::Value::from(text).to_string();
        let names: Vec<_> = self.column_names().into_iter().map(text).collect();
        let mut json = String::new();
        for (key, amounts) in deltas.iter().filter(|(_, amounts)| amounts.iter().any(|amount| *amount != 0)) {
            json += if json.is_empty() { "[{" } else { "},{" };
            for (name, part) in names.iter().zip(key) {
                let _ = write!(json, "{name}:{},", text(part));
            }
            for (name, amount) in names[key.len()..].iter().zip(amounts) {
                // A bigint column takes no decimal point.
                let _ = match amount % 10_000 {
                    0 => write!(json, "{name}:{},", amount / 10_000),
                    _ => write!(json, "{name}:{},", Money::from_ten_thousandths(*amount)),
                };
            }
            json.pop();
        }
        (!json.is_empty()).then(|| json + "}]")
    }
}

pub(super) fn as_array(view: &str) -> String {
    if view.starts_with('[') { view.into() } else { format!("[{view}]") }
}
