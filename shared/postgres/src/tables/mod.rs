//! Read models in Postgres: rows that a stream owns, and sums that many streams share.

mod audit;
mod inline;
mod layout;
mod sink;
mod write;

pub(crate) use inline::Inline;
pub use sink::TableSink;

/// Describes a projection's tables. Foldline creates them, writes them, and shows each as a view, in `public`
/// unless the store has another schema for them. Nobody else may read a view until it is granted.
///
/// A column is its SQL definition, starting with a plain name: `"room text not null"`.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    rows: Option<Table>,
    sums: Vec<Table>,
    policies: Vec<Policy>,
}

#[derive(Clone, Debug, serde::Serialize)]
struct Policy {
    table: String,
    role: String,
    condition: String,
}

#[derive(Clone, Debug)]
struct Table {
    name: String,
    columns: Vec<String>,
    /// How many of the first columns are the key. Only for sums.
    keys: Option<usize>,
    indexes: Vec<String>,
}

impl Tables {
    /// No tables yet. Add one with [`Tables::rows`], and any number with [`Tables::sums`].
    pub fn new() -> Self {
        Self::default()
    }

    /// The table that takes the view: one row for a struct, or a row for each element of a `Vec`.
    ///
    /// The first column is text, and is filled with the stream's id. The others take the view's fields by name.
    pub fn rows(self, name: &str, columns: &[&str]) -> Self {
        Self { rows: Some(Table::new(name, columns, None)), ..self }
    }

    /// A table that takes the projection's sums. Use `numeric` for money and `bigint` for counts.
    /// A row of zeros does not show. Other projections may feed the same table, if they describe it alike.
    pub fn sums(mut self, name: &str, key: &[&str], amounts: &[&str]) -> Self {
        self.sums.push(Table::new(name, &[key, amounts].concat(), Some(key.len())));
        self
    }

    /// An index on a table named earlier, which every generation gets. `columns` is what goes in the parentheses.
    ///
    /// # Panics
    /// If there is no such table.
    pub fn index(mut self, table: &str, columns: &str) -> Self {
        let found = self.rows.iter_mut().chain(&mut self.sums).find(|each| each.name == table);
        found.unwrap_or_else(|| panic!("no table {table} to index")).indexes.push(columns.into());
        self
    }

    /// Turns on row-level security for a table named earlier, and lets `role` read the rows where the SQL `condition`
    /// holds. Other roles then read none, but for the owner. The role still needs `select` on the view.
    ///
    /// It takes effect when the service starts, with no rebuild, and needs Postgres 15. A policy outlives its
    /// declaration, so that no deploy opens a model by accident.
    ///
    /// # Panics
    /// If there is no such table, or it has a policy for the role already.
    pub fn policy(mut self, table: &str, role: &str, condition: &str) -> Self {
        assert!(self.all().any(|each| each.name == table), "no table {table} to give a policy");
        let is_repeat = self.policies.iter().any(|each| each.table == table && each.role == role);
        assert!(!is_repeat, "{table} has two policies for {role}; join their conditions with `and` or `or`");
        self.policies.push(Policy { table: table.into(), role: role.into(), condition: condition.into() });
        self
    }

    fn names(&self) -> Vec<&str> {
        self.all().map(|table| table.name.as_str()).collect()
    }

    fn all(&self) -> impl Iterator<Item = &Table> {
        self.rows.iter().chain(&self.sums)
    }
}

impl Table {
    fn new(name: &str, columns: &[&str], keys: Option<usize>) -> Self {
        let columns = columns.iter().map(|column| column.trim().to_owned()).collect();
        Self { name: name.into(), columns, keys, indexes: Vec::new() }
    }

    fn column_names(&self) -> Vec<&str> {
        self.columns
            .iter()
            .map(|column| column.split_whitespace().next().unwrap_or_default().trim_matches('"'))
            .collect()
    }

    /// The quoted names of the key, and of the other columns. The key of a table of rows is the stream's id.
    fn key_and_values(&self) -> (Vec<String>, Vec<String>) {
        let mut key: Vec<_> = self.column_names().into_iter().map(quoted).collect();
        let values = key.split_off(self.keys.unwrap_or(1).min(key.len()));
        (key, values)
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Fills each item into the pattern's `{}`, and joins the results with commas.
fn each(items: &[String], pattern: &str) -> String {
    items.iter().map(|item| pattern.replace("{}", item)).collect::<Vec<_>>().join(", ")
}
