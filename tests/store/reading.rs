//! A reader of the store never skips and never stalls.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use foldline::{Append, Recorded, Store};
use futures_util::future::try_join_all;
use harness::{DEADLINE, until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sqlx::{Connection, PgConnection};
use tokio::time::{sleep, timeout};

use super::{new_store, note};
use crate::rig::*;

const HOLES: &str = "select count(*) - 1 from foldline.head, unnest(unseen)";

fn places(events: &[Recorded]) -> Vec<(u64, &str)> {
    Vec::from_iter(events.iter().map(|each| (each.position, each.event.stream.as_str())))
}

/// Follows the store as a service does, which also forgets holes, until it has this many events.
async fn follow(store: &Store, count: usize) -> Result<Vec<Recorded>> {
    let (mut feed, mut events) = (store.feed(0, None, None, None), Vec::new());
    while events.len() < count {
        events.extend(timeout(DEADLINE, feed.next_page()).await??.unwrap_or_default().events);
    }
    Ok(events)
}

#[tokio::test]
async fn read_all_goes_on_from_any_checkpoint_in_pages() -> Result<()> {
    let (_world, store) = new_store().await;
    for stream in ["note-b", "other-a", "note-b"] {
        store.append(&Append::to(stream, [note(), note()])).await?;
    }
    assert_eq!(places(&store.read_all(0, 3).await?), [(1, "note-b"), (2, "note-b"), (3, "other-a")]);
    assert_eq!(places(&store.read_all(3, 9).await?), [(4, "other-a"), (5, "note-b"), (6, "note-b")]);
    assert_eq!(store.read_all(6, 9).await?, []);
    assert!(store.read_stream("note-b").await?.iter().map(|event| event.version).eq(1..=4));
    assert_eq!(store.read_stream("note-").await?, []);
    Ok(())
}

#[tokio::test]
async fn a_slow_commit_is_never_skipped_and_delays_no_other() -> Result<()> {
    let (world, store) = new_store().await;
    let mut slow = world.db.begin().await?;
    store.append_in(&mut slow, &Append::to("note-slow", [note()])).await?;
    store.append(&Append::to("note-quick", [note()])).await?;
    assert_eq!(places(&store.read_all(0, 9).await?), [(1, "note-quick")]);

    // The step that a reader takes to forget holes, which must leave this one alone.
    let (below, id, server): (i64, String, String) =
        sqlx::query_as("select * from foldline.fence()").fetch_one(&world.db).await?;
    sqlx::query("select foldline.forget_holes($1, $2, $3)")
        .bind(below)
        .bind(id)
        .bind(server)
        .execute(&world.db)
        .await?;
    slow.commit().await?;
    assert_eq!(places(&store.read_all(1, 9).await?), [(2, "note-slow")]);
    Ok(())
}

#[tokio::test]
async fn many_writers_that_dawdle_and_roll_back_are_each_read_once_and_in_order() -> Result<()> {
    const WRITERS: u64 = 32;
    const COMMITS: usize = 20;
    let (world, store) = new_store().await;
    let write = async |writer| {
        let mut random = StdRng::seed_from_u64(writer);
        let (mut connection, mut commits) = (PgConnection::connect(&world.settings["DATABASE_URL"]).await?, 0);
        while commits < COMMITS {
            let mut transaction = connection.begin().await?;
            store.append_in(&mut transaction, &Append::to(format!("note-{}", writer % 24), [note()])).await?;
            sleep(Duration::from_millis(random.random_range(0..40))).await;
            if random.random_ratio(1, 10) {
                transaction.rollback().await?;
            } else {
                transaction.commit().await?;
                commits += 1;
            }
        }
        anyhow::Ok(())
    };
    let total = WRITERS as usize * COMMITS;
    let second_process = Store::at(&world.settings["DATABASE_URL"])?;
    let (_, one, other) =
        tokio::try_join!(try_join_all((0..WRITERS).map(write)), follow(&store, total), follow(&second_process, total))?;

    assert_eq!(one, other);
    assert!(one.iter().map(|each| each.position).eq(1..=total as u64));
    let mut versions = HashMap::new();
    for Recorded { event, .. } in one {
        assert_eq!(versions.insert(event.stream, event.version).unwrap_or(0) + 1, event.version);
    }
    Ok(())
}

#[tokio::test]
async fn a_long_transaction_and_thousands_of_rollbacks_stall_no_reader_and_leave_no_trace() -> Result<()> {
    let ((world, store), elsewhere) = (new_store().await, harness::World::new().await);
    let open = [hold(&world, "create table other ()").await, hold(&elsewhere, "create table other ()").await];
    let every_other_rolls_back = r#"do $$ begin for n in 1 .. 4000 loop
        begin
          perform foldline.append('note-' || n, 0, '[{"type": "T"}]');
          if n % 2 = 1 then raise exception 'undone'; end if;
        exception when raise_exception then end;
      end loop; end $$"#;
    execute(&world, every_other_rolls_back).await;
    assert_eq!(follow(&store, 2000).await?.len(), 2000);
    assert_eq!(number(&world, HOLES).await, 2000);

    try_join_all(open.map(|transaction| transaction.rollback())).await?;
    let _reader = store.feed(2000, None, None, None);
    until("the holes are forgotten", async || number(&world, HOLES).await == 0).await;
    Ok(())
}
