//! How an operator starts, steers and awaits a rebuild. The runner does the work.

use std::time::Duration;

use foldline_engine::{Error, Result};
use tokio::time::{Instant, sleep};

use super::operations::Known;
use super::requests::{ABSENCE_LIMIT, POLL_INTERVAL};
use super::{Control, Phase, ROLLED_BACK, Rebuild, paused};

/// How the trouble starts when something of a user's keeps a generation from serving.
const OBSTACLE: &str = "cannot serve ";
/// Longer than a trouble still shows after its cause has gone.
const OBSTACLE_LIMIT: Duration = Duration::from_secs(6);

impl Control {
    /// Starts a rebuild, or joins the one under way, and returns its generation. With `hold` it stops before the switch.
    pub async fn start_rebuild(&self, name: &str, hold: bool) -> Result<u64> {
        let known = self.rebuildable(name).await?;
        if hold && known.in_place {
            return Err(Error::fatal(format!("{name} is rebuilt in place, so there is no switch to hold")));
        }
        let number = self.candidate(name, known.building.unwrap_or(known.serving), false).await?;
        let hold =
            sqlx::query("update foldline.generations set hold = true where number = $1 and state = 'building' and $2")
                .bind(number as i64)
                .bind(hold);
        self.store.run(hold).await.map(|_| number)
    }

    /// Catches the previous generation up and switches back to it. Returns its number.
    pub async fn start_rollback(&self, name: &str) -> Result<u64> {
        let refuse = |why: String| Err(Error::fatal(format!("cannot roll {name} back: {why}")));
        match self.rebuildable(name).await? {
            Known { building: Some(_), .. } => refuse("a rebuild is under way; cancel it first".into()),
            Known { in_place: true, .. } => refuse("it is rebuilt in place, so no earlier generation is kept".into()),
            Known { retired: None, .. } => refuse("it has no earlier generation".into()),
            Known { retired: Some(earlier), serving, .. } if earlier != serving => {
                refuse(format!("its earlier generation belongs to version {earlier}; deploy that version instead"))
            }
            Known { serving, .. } => self.candidate(name, serving, true).await,
        }
    }

    /// Lets a held rebuild switch. Returns its generation.
    pub async fn promote(&self, name: &str) -> Result<u64> {
        self.rebuildable(name).await?;
        let promote = sqlx::query(
            "update foldline.candidates set hold = false, state = case state when 'held' then 'building' else state end
             where projection = $1 and (state <> 'held' or hold) returning to_json(number)",
        );
        self.store
            .json(promote.bind(name))
            .await?
            .ok_or_else(|| Error::fatal(format!("{name} has no rebuild to promote, or it failed its verification")))
    }

    /// Ends a rebuild before its switch. The serving generation goes on as it was.
    pub async fn cancel_rebuild(&self, name: &str) -> Result<()> {
        match self.known(name).await? {
            Known { building: None, in_place: true, .. } => {
                Err(Error::fatal(format!("{name} is rebuilt in place, which cannot be cancelled once it has begun")))
            }
            Known { building: None, .. } => Err(Error::fatal(format!("{name} has no rebuild to cancel"))),
            Known { building: Some(version), serving, .. } if version != serving => {
                Err(Error::fatal(format!("version {version} of {name} needs this rebuild; stop that version instead")))
            }
            _ => {
                // Readers may be on a generation that is switching, even if its process has died.
                let cancel = sqlx::query(
                    "select foldline.drop_candidate($1)
                     where not exists (select from foldline.candidates where projection = $1 and state = 'switching')",
                );
                match self.store.run(cancel.bind(name)).await? {
                    0 => Err(Error::fatal(format!("{name} is switching now; try again, or roll it back afterwards"))),
                    _ => Ok(()),
                }
            }
        }
    }

    /// Waits until a generation is serving and verified, or is held. In the second case, returns it.
    pub async fn await_rebuild(
        &self,
        name: &str,
        generation: u64,
        progress: impl Fn(&Rebuild),
    ) -> Result<Option<Rebuild>> {
        let (mut attended_at, mut unhindered_at) = (Instant::now(), Instant::now());
        loop {
            let status = self.outline().await?;
            let projection = status.projections.into_iter().find(|each| each.name == name);
            let projection = projection.ok_or_else(|| Error::fatal(format!("{name} was forgotten")))?;
            match projection.troubles.iter().find(|trouble| trouble.starts_with(OBSTACLE)) {
                Some(obstacle) if unhindered_at.elapsed() > OBSTACLE_LIMIT => {
                    return Err(Error::fatal(format!("{obstacle}. The rebuild then goes on by itself")));
                }
                Some(_) => {}
                None => unhindered_at = Instant::now(),
            }
            match projection.rebuild.filter(|rebuild| rebuild.generation == generation) {
                _ if status.rolled_back => {
                    return Err(Error::conflict(ROLLED_BACK));
                }
                None if projection.generation == generation => return Ok(None),
                None => return Err(Error::fatal(format!("the rebuild of {name} was cancelled or replaced"))),
                Some(rebuild) if matches!(rebuild.phase, Phase::Held | Phase::Failed) => return Ok(Some(rebuild)),
                Some(Rebuild { phase: Phase::Halted, .. }) => {
                    return Err(Error::fatal(format!(
                        "the rebuild of {name} parked too many streams; see `foldline parked`"
                    )));
                }
                Some(rebuild) if rebuild.attended => {
                    attended_at = Instant::now();
                    progress(&rebuild);
                }
                Some(_) if attended_at.elapsed() > ABSENCE_LIMIT => {
                    return Err(Error::transient(format!(
                        "{name} is paused or not running; its rebuild goes on when it runs"
                    )));
                }
                Some(_) => {}
            }
            sleep(2 * POLL_INTERVAL).await;
        }
    }

    /// If the store was rolled back, declares all read models void and has the topics read afresh. Otherwise does nothing.
    pub async fn start_epoch(&self) -> Result<()> {
        self.store.advance().await?;
        self.store.run(sqlx::query("select foldline.start_epoch()")).await.map(drop)
    }

    /// Whether a read model of this category may show events that a rolled-back store has lost.
    pub async fn shows_lost_events(&self, category: &str) -> Result<bool> {
        let shows = sqlx::query(
            "select to_json(rolled_back or exists (
               select from foldline.generations g join foldline.projections p on p.name = g.projection
               where p.category = $1 and state = 'serving' and (void or (after_void and not verified))))
             from foldline.store",
        );
        Ok(self.store.json(shows.bind(category)).await?.unwrap_or_default())
    }

    async fn rebuildable(&self, name: &str) -> Result<Known> {
        match self.known(name).await? {
            Known { is_reaction: true, .. } => {
                Err(Error::fatal(format!("{name} is a reaction, which is never run again")))
            }
            Known { paused: true, .. } => Err(paused(name)),
            known => Ok(known),
        }
    }

    async fn candidate(&self, name: &str, version: u32, reuse: bool) -> Result<u64> {
        self.store.advance().await?;
        let candidate = sqlx::query("select to_json(foldline.candidate_for($1, $2, $3))");
        Ok(self.store.json(candidate.bind(name).bind(version as i32).bind(reuse)).await?.unwrap_or_default())
    }
}
