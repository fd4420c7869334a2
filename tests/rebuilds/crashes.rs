//! Kills a rebuild at an exact point: a trigger holds back the statement that would record the end of a phase.

use harness::{Model, Process, Signal, World, until};

use super::support::{ORDERS, execute, selling, serving_generations, shop, start, value};

pub const FILLED: &str = "old.fill_after is not null and new.fill_after is null";
pub const VERIFIED: &str = "new.verified and not old.verified";
pub const CAUGHT_UP: &str = "new.state = 'switching'";
/// Readers are on the new generation, and the bookkeeping does not say so yet.
pub const SWITCHED: &str = "new.state = 'serving' and old.state = 'switching'";

const HELD_BACK: &str = "from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";

async fn hold_back(world: &World, name: &str, phase: &str) {
    let trigger = format!(
        "create table held_back (); insert into held_back default values;
         create function hold_back() returns trigger language plpgsql as $$
         begin while exists (select from held_back) loop perform pg_sleep(0.05); end loop; return new; end $$;
         create trigger hold_back before update on foldline.generations for each row
         when (new.projection = '{name}' and {phase}) execute function hold_back()"
    );
    execute(world, &trigger).await;
}

async fn until_held_back(world: &World) {
    let reached = async || value(world, &format!("exists (select {HELD_BACK})")).await == "true";
    until("the rebuild reaches the end of the phase", reached).await;
}

async fn end_held_back_statements(world: &World) {
    execute(world, &format!("select pg_terminate_backend(pid, 10000) {HELD_BACK}")).await;
}

async fn kill_at(world: &World, run: &mut Process, name: &str, phase: &str) {
    println!("killing the rebuild of {name} where {phase}");
    let before = serving_generations(world).await[name];
    hold_back(world, name, phase).await;
    let command = world.launch("foldline").args(["rebuild", name]).spawn();
    until_held_back(world).await;
    run.signal(Signal::KILL);
    run.exited().await;
    drop(command);
    end_held_back_statements(world).await;
    execute(world, "delete from held_back").await;
    execute(world, "drop function hold_back cascade; drop table held_back").await;
    if phase == SWITCHED {
        let refusal = world.launch("foldline").args(["rebuild", name, "--cancel"]).output().await;
        assert!(refusal.stderr.contains("is switching now"), "{refusal:?}");
    }

    let begun =
        value(world, &format!("select max(number) from foldline.generations where projection = '{name}'")).await;
    *run = start(world);
    let finished = format!("select verified and state = 'serving' from foldline.generations where number = {begun}");
    until("the same rebuild has finished by itself", async || value(world, &finished).await == "true").await;
    assert!(serving_generations(world).await[name] > before);
}

pub async fn survives_kills(name: &str, phases: &[&str]) {
    let world = World::new().await;
    let mut run = shop(&world).await;
    let operate = async {
        for phase in phases {
            kill_at(&world, &mut run, name, phase).await;
        }
        world.foldline(&["rebuild", name]).await;
    };
    ORDERS.watched(&world, selling(&world, operate)).await;
    world.converges(Model::ALL).await;
}

#[tokio::test]
async fn a_rebuild_that_is_killed_goes_on_by_itself() {
    survives_kills("stats", &[FILLED, SWITCHED]).await;
}

#[tokio::test]
async fn readers_never_go_back_when_a_switch_cannot_be_recorded() {
    let world = World::new().await;
    let _run = shop(&world).await;
    let operate = async {
        hold_back(&world, "stats", SWITCHED).await;
        let fail_for_a_while = async {
            until_held_back(&world).await;
            let shown =
                || value(&world, "select min(source_schema) from foldline.served_tables where projection = 'stats'");
            let switched_to = shown().await;
            let fail_twice = async {
                for _ in 0..2 {
                    end_held_back_statements(&world).await;
                    until_held_back(&world).await;
                }
            };
            super::support::repeating(async |_| assert_eq!(shown().await, switched_to), fail_twice).await;
            execute(&world, "delete from held_back").await;
        };
        tokio::join!(world.foldline(&["rebuild", "stats"]), fail_for_a_while);
    };
    ORDERS.watched(&world, selling(&world, operate)).await;
    world.converges(Model::ALL).await;
}
