//! The SQL that makes one generation's schema.

use foldline_engine::Generation;

use super::{Table, Tables, each, quoted};

/// A projection's name is checked when it registers, so this needs no quoting.
pub(super) fn schema_of(generation: &Generation) -> String {
    format!("foldline_{}_g{}", generation.projection, generation.number)
}

impl Tables {
    /// The quoted names of every table that holds the generation's data.
    pub(super) fn relations(&self, schema: &str) -> Vec<String> {
        let names = ["_streams", "_marks"].into_iter().chain(self.all().map(|table| table.name.as_str()));
        names.map(|name| format!("{schema}.{}", quoted(name))).collect()
    }

    pub(super) fn create_sql(&self, schema: &str) -> String {
        let relations = self.relations(schema);
        let lines = |pattern: &str| relations.iter().map(|name| pattern.replace("{}", name)).collect::<String>();
        let rows = self.rows.as_ref();
        format!(
            include_str!("generation.sql"),
            schema = schema,
            create_tables = self.all().map(|table| table.create_sql(schema)).collect::<String>(),
            relations = relations.join(", "),
            wipe = lines("delete from {}; "),
            triggers =
                lines(&format!("create trigger wipe after truncate on {{}} execute function {schema}._wipe();\n")),
            replace_rows = rows.map(|table| table.replace_sql(schema)).unwrap_or_default(),
            add_sums = self
                .sums
                .iter()
                .enumerate()
                .map(|(index, table)| table.add_deltas_sql(schema, index))
                .collect::<String>(),
            stored_view = rows.map_or("null::text".into(), |table| {
                as_json(&format!("{} r where r.{} = wanted.id", table.relation(schema), table.key_and_values().0[0]))
            }),
        )
    }
}

impl Table {
    pub(super) fn relation(&self, schema: &str) -> String {
        format!("{schema}.{}", quoted(&self.name))
    }

    fn create_sql(&self, schema: &str) -> String {
        let (relation, (key, values)) = (self.relation(schema), self.key_and_values());
        // Each name is quoted, so that it keeps its case and matches the view's field.
        let column = |(name, definition): (&String, &String)| {
            format!("{name} {}", definition.split_once(char::is_whitespace).map_or("", |(_, rest)| rest))
        };
        let columns: Vec<_> = key.iter().chain(&values).zip(&self.columns).map(column).collect();
        let mut sql = format!("create table {relation} ({});\n", columns.join(", "));
        let mut indexes = self.indexes.clone();
        if self.keys.is_some() {
            let not_null = each(&values, "alter {} set not null");
            // The room on each page lets a sum change without touching the index.
            sql += &format!(
                "alter table {relation} add primary key ({}), {not_null}, set (fillfactor = 50);\n",
                key.join(", ")
            );
        } else if !self.columns[0].to_lowercase().contains("primary key") {
            sql += &format!("alter table {relation} alter {} set not null;\n", key[0]);
            indexes.push(key[0].clone());
        }
        sql + &indexes.iter().map(|columns| format!("create index on {relation} ({columns});\n")).collect::<String>()
    }

    /// The rows of the view `given.view`, which is a JSON array, for the stream `given.id`.
    pub(super) fn given_rows(&self, schema: &str) -> String {
        let (key, values) = self.key_and_values();
        let columns = [format!("given.id as {}", key[0]), each(&values, "r.{}")].join(", ");
        let columns = columns.trim_end_matches(", ");
        format!("select {columns} from json_populate_recordset(null::{}, given.view::json) r", self.relation(schema))
    }

    fn replace_sql(&self, schema: &str) -> String {
        let (relation, id) = (self.relation(schema), &self.key_and_values().0[0]);
        format!(
            "delete from {relation} where {id} = any (_view_ids);
             insert into {relation} select r.* from unnest(_view_ids, _views) given (id, view), lateral ({}) r;",
            self.given_rows(schema)
        )
    }

    fn add_deltas_sql(&self, schema: &str, index: usize) -> String {
        let (place, relation) = (index + 1, self.relation(schema));
        let add = self.add_sql(schema, &format!("json_populate_recordset(null::{relation}, _deltas[{place}]::json)"));
        format!("if _deltas[{place}] is not null then {add}; end if;\n")
    }

    /// Adds rows of differences to a table of sums. Every writer goes in key order, so none can deadlock.
    pub(super) fn add_sql(&self, schema: &str, differences: &str) -> String {
        let (key, amounts) = self.key_and_values();
        let key = key.join(", ");
        format!(
            "insert into {} as stored select {key}, {} from {differences} difference group by {key} order by {key}
             on conflict ({key}) do update set {}",
            self.relation(schema),
            each(&amounts, "sum({})"),
            each(&amounts, "{} = stored.{} + excluded.{}"),
        )
    }
}

/// The rows `r` as JSON text: null for none, an object for one, and an array in a fixed order for several.
pub(super) fn as_json(rows: &str) -> String {
    format!(
        "(select case when count(*) = 1 then min(json) else '[' || string_agg(json, ',' order by json) || ']' end
          from (select to_json(r.*)::text collate \"C\" as json from {rows}) texts)"
    )
}
