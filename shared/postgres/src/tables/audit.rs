//! Checks a table of sums against the contributions that it should add up.

use foldline_engine::{Difference, Report, Result};
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, PgPool};

use super::sink::begin_alone;
use super::{Table, each};
use crate::error::Storage;

impl Table {
    /// One statement has one snapshot, so writes raise no alarm. A repair adds what is missing, which commutes with them.
    pub(super) async fn audit(&self, pool: &PgPool, schema: &str, repair: bool, report: &mut Report) -> Result<()> {
        let (key, amounts) = self.key_and_values();
        let as_text = |name: &String| format!("'{}'", name.trim_matches('"').replace('\'', "''"));
        let key_members = key.iter().enumerate().map(|(index, name)| format!("{}, c -> 0 -> {index}", as_text(name)));
        let amount_members = (amounts.iter().enumerate())
            .map(|(index, name)| format!("{}, trim_scale((c -> 1 ->> {index})::numeric)", as_text(name)));
        let side = |filter: &str| {
            let totals = each(&amounts, &format!("trim_scale(coalesce(sum({{}}) filter (where {filter}), 0))"));
            format!("array[{totals}]")
        };
        let differences = (amounts.iter().enumerate())
            .map(|(index, name)| format!("_expected[{place}] - _found[{place}] as {name}", place = index + 1));
        let differences =
            format!("(select {}, {} from wrong where $2)", key.join(", "), Vec::from_iter(differences).join(", "));
        let sql = format!(
            include_str!("audit.sql"),
            schema = schema,
            relation = self.relation(schema),
            members = Vec::from_iter(key_members.chain(amount_members)).join(", "),
            key = key.join(", "),
            expected = side("_counted"),
            found = side("not _counted"),
            repair = self.add_sql(schema, &differences),
        );

        // Two repairs at once would each add the difference.
        let mut transaction = begin_alone(pool, &format!("audit {schema}")).await?;
        let names = &self.column_names()[key.len()..];
        let mut rows = sqlx::query_as::<_, (String, Option<String>, Option<String>)>(AssertSqlSafe(sql))
            .bind(&self.name)
            .bind(repair)
            .bind(names)
            .fetch(&mut *transaction);
        while let Some((key, expected, found)) = rows.try_next().await.in_storage()? {
            let row = format!("{} {key}", self.name);
            Difference::between(row, expected.as_deref(), found.as_deref())
                .into_iter()
                .for_each(|each| report.add(each));
        }
        drop(rows);
        transaction.commit().await.in_storage()
    }
}
