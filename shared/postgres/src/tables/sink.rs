use foldline_engine::{
    Change, Class, Entry, Error, Generation, Generations, Mark, Page, Report, Result, Sink, Witness, async_trait,
};
use foldline_projection::Uuid;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, PgPool, Postgres, Transaction};

use super::layout::{as_json, schema_of};
use super::write::as_array;
use super::{Table, Tables};
use crate::Store;
use crate::error::{Classify, Storage, classify, is_undefined, sqlstate};

const PAGE_IDS: i64 = 5_000;

/// Keeps a projection's [`Tables`] in the store's database, in a schema for each generation.
#[derive(Clone)]
pub struct TableSink {
    store: Store,
    tables: Tables,
}

/// A transaction that waits for every other that was begun with the same key. Writes are not held up.
pub(super) async fn begin_alone(pool: &PgPool, key: &str) -> Result<Transaction<'static, Postgres>> {
    let mut transaction = crate::control::begin(pool).await?;
    let lock = sqlx::query("select pg_advisory_xact_lock(hashtextextended($1, 0))").bind(key);
    lock.execute(&mut *transaction).await.classify()?;
    Ok(transaction)
}

impl TableSink {
    /// It does nothing until a generation is created.
    pub fn new(store: &Store, tables: Tables) -> Self {
        Self { store: store.clone(), tables }
    }

    async fn is_whole(&self, executor: impl sqlx::PgExecutor<'_>, schema: &str) -> Result<bool> {
        sqlx::query_scalar("select bool_and(to_regclass(name) is not null) and foldline.is_own_schema($2) from unnest($1::text[]) name")
            .bind(self.tables.relations(schema))
            .bind(schema)
            .fetch_one(executor)
            .await
            .classify()
    }

    /// Runs statements as one transaction that is sent whole, so that no lock waits on this process.
    async fn run(&self, statements: String) -> sqlx::Result<()> {
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(self.store.pool()).await.map(drop)
    }

    async fn convert(&self, table: &Table, schema: &str, changes: &[Change]) -> Result<Vec<Option<String>>> {
        let sql = format!(
            "select {} from unnest($1::text[], $2::text[]) with ordinality given (id, view, place) order by place",
            as_json(&format!("({}) r", table.given_rows(schema)))
        );
        sqlx::query_scalar(AssertSqlSafe(sql))
            .bind(Vec::from_iter(changes.iter().map(|change| change.id.as_str())))
            .bind(Vec::from_iter(changes.iter().map(|change| change.view.as_deref().map(as_array))))
            .fetch_all(self.store.pool())
            .await
            .in_storage()
    }

    async fn serve_tables(&self, projection: &str, schema: Option<String>, tables: &Tables) -> Result<()> {
        let keys: std::collections::BTreeMap<_, _> = tables.all().map(|table| (&table.name, table.keys)).collect();
        let serve =
            sqlx::query("select foldline.serve_tables($1, $2, $3)").bind(projection).bind(schema).bind(Json(keys));
        serve.execute(self.store.pool()).await.map(drop).in_storage()
    }
}

#[async_trait]
impl Sink for TableSink {
    async fn check_names(&self, projection: &str) -> Result<()> {
        let check = sqlx::query(
            "select foldline.check_views($1, array(
               select unnest($2::text[]) except select name from foldline.served_tables where projection = $1))",
        );
        match check.bind(projection).bind(self.tables.names()).execute(self.store.pool()).await {
            Err(error) if sqlstate(&error).as_deref() == Some("FL423") => Err(Error::fatal(classify(&error))),
            checked => checked.map(drop).classify(),
        }
    }

    async fn create(&self, generation: &Generation) -> Result<()> {
        let (projection, schema) = (&generation.projection, schema_of(generation));
        let flawed = |error: sqlx::Error| {
            let is_flawed = sqlstate(&error).is_some_and(|code| matches!(code.get(..2), Some("0A" | "22" | "42")));
            match error.as_database_error().filter(|_| is_flawed) {
                Some(cause) => Error::fatal(format!("cannot make the tables of {projection}: {}", cause.message())),
                None => classify(&error),
            }
        };
        let mut transaction = begin_alone(self.store.pool(), &schema).await?;
        // Readers and writers queue behind a change of access that waits for a slow reader.
        sqlx::raw_sql("set local lock_timeout = '2s'").execute(&mut *transaction).await.classify()?;
        if !self.is_whole(&mut *transaction, &schema).await? {
            // What is left after the loss of a table is of no use, but the public views still rest on it.
            let sql = format!("select foldline.set_aside('{schema}'); {}", self.tables.create_sql(&schema));
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *transaction).await.map_err(flawed)?;
        }
        let declare =
            sqlx::query("select foldline.declare_policies($1, $2)").bind(&schema).bind(Json(&self.tables.policies));
        declare.execute(&mut *transaction).await.map_err(flawed)?;
        // Now, so that an obstacle shows before the fill, and inline writers are let in before the switch.
        let check = sqlx::query("select foldline.check_switch($1, $2, $3)").bind(projection).bind(&schema);
        check.bind(self.tables.names()).execute(&mut *transaction).await.classify()?;
        transaction.commit().await.classify()
    }

    async fn write(&self, generation: &Generation, changes: &[Change], mark: &Mark) -> Result<()> {
        let schema = schema_of(generation);
        match self
            .store
            .on_warm(async |connection| self.tables.write(connection, &schema, changes, Some(mark)).await)
            .await?
        {
            true => Ok(()),
            false => Err(Error::conflict("the generation is fenced for a switch")),
        }
    }

    /// Streams share the rows of sums, so a larger batch writes fewer rows in all.
    fn batch_bytes(&self) -> usize {
        10 << 20
    }

    async fn marks(&self, generation: &Generation) -> Result<Option<Vec<Mark>>> {
        let schema = schema_of(generation);
        // Naming each table makes the query fail if one is gone.
        let tables: String = self
            .tables
            .relations(&schema)
            .iter()
            .map(|name| format!("and not exists (select from {name} where false) "))
            .collect();
        let sql = format!("select writer, count, witness from {schema}._marks where true {tables}");
        let marks = sqlx::query_as::<_, (Uuid, i64, Option<Json<Witness>>)>(AssertSqlSafe(sql));
        match self.store.on_warm(async |connection| marks.fetch_all(connection).await.in_storage()).await {
            Err(error) if error.class == Class::Conflict => Ok(None),
            rows => Ok(Some(Vec::from_iter(rows?.into_iter().map(|(writer, count, witness)| Mark {
                writer,
                count: count.unsigned_abs(),
                witness: witness.map(|json| json.0),
            })))),
        }
    }

    async fn forget_marks(&self, generation: &Generation, writers: &[Uuid]) -> Result<()> {
        let sql = format!("delete from {}._marks where writer = any ($1)", schema_of(generation));
        sqlx::query(AssertSqlSafe(sql)).bind(writers).execute(self.store.pool()).await.map(drop).in_storage()
    }

    async fn read(&self, generation: &Generation, ids: &[String]) -> Result<Vec<Entry>> {
        let sql = format!("select * from {}._read($1)", schema_of(generation));
        let rows: Vec<(i64, Option<String>, Option<String>)> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(ids).fetch_all(self.store.pool()).await.in_storage()?;
        let entry = |(version, view, sums): (i64, _, Option<String>)| Entry {
            version: version.unsigned_abs(),
            view,
            sums: sums.map(|json| serde_json::from_str(&json).unwrap_or_default()),
        };
        Ok(rows.into_iter().map(entry).collect())
    }

    /// The ids that have a version come first, and then those that only have rows. The cursor's first letter says which.
    async fn ids(&self, generation: &Generation, cursor: Option<String>) -> Result<Page> {
        let (schema, cursor) = (schema_of(generation), cursor.unwrap_or_else(|| "v".into()));
        let (part, after) = cursor.split_at_checked(1).unwrap_or_default();
        let sql = match (part, &self.tables.rows) {
            ("r", Some(table)) => format!(
                "select distinct {id} from {} r where {id} >= $1
                 and not exists (select from {schema}._streams s where s.id = r.{id}) order by 1 limit $2",
                table.relation(&schema),
                id = table.key_and_values().0[0],
            ),
            _ => format!("select id from {schema}._streams where id >= $1 order by 1 limit $2"),
        };
        let query = sqlx::query_scalar(AssertSqlSafe(sql)).bind(after).bind(PAGE_IDS + 1);
        let mut ids: Vec<String> = query.fetch_all(self.store.pool()).await.in_storage()?;
        let next = match ids.len() as i64 > PAGE_IDS {
            true => ids.pop().map(|first_of_next| format!("{part}{first_of_next}")),
            false => (part == "v" && self.tables.rows.is_some()).then(|| "r".into()),
        };
        Ok(Page { ids, next })
    }

    async fn as_stored(&self, generation: &Generation, changes: &[Change]) -> Result<Vec<Option<String>>> {
        let Some(table) = &self.tables.rows else { return Ok(vec![None; changes.len()]) };
        let (mut pending, mut views) = (vec![changes], Vec::new());
        while let Some(part) = pending.pop() {
            match self.convert(table, &schema_of(generation), part).await {
                Ok(converted) => views.extend(converted),
                Err(error) if error.class != Class::Poison => return Err(error),
                Err(_) if part.len() == 1 => views.push(part[0].view.clone()),
                Err(_) => pending.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
            }
        }
        Ok(views)
    }

    async fn audit(&self, generation: &Generation, repair: bool, report: &mut Report) -> Result<()> {
        for table in &self.tables.sums {
            table.audit(self.store.pool(), &schema_of(generation), repair, report).await?;
        }
        Ok(())
    }

    fn generations(&self) -> Option<&dyn Generations> {
        Some(self)
    }
}

#[async_trait]
impl Generations for TableSink {
    async fn fence(&self, generation: &Generation, fenced: bool) -> Result<()> {
        let schema = schema_of(generation);
        let statements = match fenced {
            // The lock waits out the writes that are under way.
            true => format!(
                "set local lock_timeout = '2s'; lock table {schema}._streams in share mode;
                 insert into {schema}._fence default values"
            ),
            false => format!("delete from {schema}._fence"),
        };
        match self.run(statements).await {
            Err(error) if is_undefined(&error) => Ok(()),
            result => result.classify(),
        }
    }

    async fn serve(&self, generation: &Generation) -> Result<()> {
        self.serve_tables(&generation.projection, Some(schema_of(generation)), &self.tables).await
    }

    async fn retain(&self, projection: &str, numbers: &[u64]) -> Result<()> {
        if numbers.is_empty() {
            self.serve_tables(projection, None, &Tables::new()).await?;
        }
        let kept = numbers.iter().map(|&number| schema_of(&Generation { projection: projection.into(), number }));
        let kept = Vec::from_iter(kept);
        let out_of_service: Vec<String> = sqlx::query_scalar(
            "select nspname::text from pg_namespace where nspname ~ ('^foldline_' || $1 || '_g[0-9]+(_lost[0-9]+)?$')
             and nspname not in (select source_schema from foldline.served_tables)",
        )
        .bind(projection)
        .fetch_all(self.store.pool())
        .await
        .classify()?;
        let mut obstacles = Vec::new();
        for schema in &out_of_service {
            let mut transaction = begin_alone(self.store.pool(), schema).await?;
            let put_away = sqlx::query_scalar::<_, Option<String>>("select foldline.put_away($1, $2, $3)");
            let put_away = put_away.bind(projection).bind(schema).bind(kept.contains(schema));
            obstacles.extend(put_away.fetch_one(&mut *transaction).await.classify()?);
            transaction.commit().await.classify()?;
        }
        if obstacles.is_empty() { Ok(()) } else { Err(Error::transient(obstacles.join("; "))) }
    }
}
