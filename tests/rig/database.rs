//! Locks and triggers that stop a process at an exact step, or catch it in a wrong one.

use harness::{World, until};
use sqlx::{AssertSqlSafe, Postgres, Transaction};

/// Runs statements that must succeed.
pub async fn execute(world: &World, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&world.db).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
}

/// Changes stored events, past the trigger that guards them.
pub async fn tamper(world: &World, sql: &str) {
    execute(world, &format!("set local session_replication_role = replica; {sql}")).await;
}

/// The answer to a query for one `bigint`.
pub async fn number(world: &World, sql: &str) -> i64 {
    sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&world.db).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

/// Runs statements in a transaction that stays open, with its locks.
pub async fn hold(world: &World, sql: &str) -> Transaction<'static, Postgres> {
    let mut transaction = world.db.begin().await.expect("a transaction");
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *transaction).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    transaction
}

/// Waits until a statement with this text in it is waiting for a lock, and gives its server process.
pub async fn blocked(world: &World, text: &str) -> i32 {
    let sql = "select pid from pg_stat_activity
               where datname = current_database() and wait_event_type = 'Lock' and strpos(query, $1) > 0";
    until(&format!("{text} is blocked"), async || sqlx::query_scalar(sql).bind(text).fetch_one(&world.db).await).await
}

/// Notes every update that lowers a column, however briefly.
pub struct Falls<'a>(&'a World);

impl<'a> Falls<'a> {
    pub async fn of(world: &'a World, table: &str, column: &str) -> Self {
        let trigger = format!(
            "create table falls (before text, after text);
             create function note_fall() returns trigger language plpgsql as
               $$ begin insert into public.falls values (old::text, new::text); return null; end $$;
             create trigger note_fall after update on {table} for each row when (new.{column} < old.{column})
               execute function note_fall()"
        );
        execute(world, &trigger).await;
        Self(world)
    }

    pub async fn assert_none(&self) {
        let falls = sqlx::query_as::<_, (String, String)>("select * from falls").fetch_all(&self.0.db).await;
        assert_eq!(falls.expect("the falls are readable"), [], "these rows went back");
    }
}
