//! Decides whether names on a shared server are this installation's to write.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldline_engine::{Claim, Claims, Error, Mark, Monitor, Owned, Owner, Result};
use foldline_projection::{Lane, Uuid};
use serde::Deserialize;
use sqlx::types::Json;
use tokio::time::{Instant, sleep};

use super::Control;

/// A claim that is younger than this is not written again.
const RENEWAL_SECONDS: i64 = 3;
/// An owner is gone once it has been watched for this long without a renewal.
const SILENCE: Duration = Duration::from_secs(15);
/// A claim this old needs no watching. The margin is for the difference between two databases' clocks.
const LONG_GONE_SECONDS: i64 = 600;
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// A longer gap between two looks may be an outage, in which the owner could not renew either.
const LONGEST_GAP: Duration = Duration::from_secs(2);

/// What this process has seen, so that a check which is repeated or cut short does not start its wait again.
#[derive(Default)]
pub(crate) struct Sightings(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    /// Those that `DATABASE_URL` has led to. A claim by one of them is from before a restart or a failover.
    instances: HashSet<Uuid>,
    /// The names of other owners that are being watched.
    others: HashMap<String, Watch>,
}

struct Watch {
    first: Owned,
    seen_at: Instant,
    silent_for: Duration,
}

impl Seen {
    /// For how long the name has been watched and found just so. `None` if it has changed.
    fn silence_of(&mut self, found: &Owned) -> Option<Duration> {
        let now = Instant::now();
        let new = || Watch { first: found.clone(), seen_at: now, silent_for: Duration::ZERO };
        let watch = self.others.entry(found.name.clone()).or_insert_with(new);
        watch.silent_for += (now - std::mem::replace(&mut watch.seen_at, now)).min(LONGEST_GAP);
        (watch.first == *found).then_some(watch.silent_for)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    #[serde(flatten)]
    claim: Claim,
    takes_over: bool,
    projections: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Whose {
    Own,
    /// This database is a copy of the owner's: beside it if that is alive, and otherwise in its place.
    Original,
    Stranger,
}

impl Control {
    /// Makes the names this installation's, for this projection, or renews that. Another's are refused as fatal.
    pub async fn claim(&self, names: &dyn Claims, projection: Option<&str>) -> Result<()> {
        loop {
            let (claim, found, from_stranger) = self.await_right_to(names, projection).await?;
            let is_fresh = |each: &Owned| match &each.owner {
                Owner::Known(held) => {
                    Claim { renewed_at: claim.renewed_at, ..held.clone() } == claim
                        && (0..RENEWAL_SECONDS).contains(&claim.renewed_at.duration_since(held.renewed_at).as_secs())
                }
                _ => false,
            };
            if found.iter().all(is_fresh) {
                return Ok(());
            } else if from_stranger {
                names.clear().await?;
            }
            if names.claim(&found, &claim).await? {
                return Ok(());
            }
        }
    }

    /// Fails as [`Control::claim`] would, and writes nothing to the names' server.
    pub async fn check_claim(&self, names: &dyn Claims, projection: Option<&str>) -> Result<()> {
        self.await_right_to(names, projection).await.map(drop)
    }

    /// For ten minutes, lets this installation's processes take what another has abandoned. Or ends that.
    pub async fn allow_takeover(&self, allowed: bool) -> Result<()> {
        let allow = sqlx::query("update foldline.store set takes_over_until = case when $1 then now() + '10 min' end");
        self.store.run(allow.bind(allowed)).await.map(drop)
    }

    /// The id that this store's claims and records carry.
    pub async fn installation(&self) -> Result<Uuid> {
        Ok(self.identity().await?.claim.installation)
    }

    /// The category and lane of each topic that this store's relay has ever opened.
    pub async fn opened_topics(&self) -> Result<Vec<(String, Lane)>> {
        Ok(self.store.json(sqlx::query("select foldline.opened_topics()")).await?.unwrap_or_default())
    }

    /// Returns the claim to store, the names as they were last found, and whether a stranger has abandoned any.
    async fn await_right_to(&self, names: &dyn Claims, projection: Option<&str>) -> Result<(Claim, Vec<Owned>, bool)> {
        loop {
            let mut me = self.identity().await?;
            me.claim.projection = projection.map(Into::into);
            let found = Monitor::bounded("the server", names.owners()).await?;
            let (mut settled, mut from_stranger) = (true, false);
            for each in &found {
                let whose = self.whose(each, &me).await?;
                settled &= self.is_free(each, whose, &me).await?;
                from_stranger |= whose == Whose::Stranger;
            }
            if settled {
                return Ok((me.claim, found, from_stranger));
            }
            sleep(WATCH_INTERVAL).await;
        }
    }

    async fn whose(&self, Owned { name, owner, .. }: &Owned, me: &Identity) -> Result<Whose> {
        Ok(match owner {
            Owner::Nobody => Whose::Own,
            Owner::Unknown(marks) if self.wrote(marks).await? => Whose::Own,
            Owner::Known(held) if held.installation == me.claim.installation => {
                let other = held.projection.as_ref().filter(|_| held.projection != me.claim.projection);
                if let Some(other) = other.filter(|other| me.projections.contains(other)) {
                    return Err(Error::fatal(format!(
                        "{name} belongs to the projection {other}; choose another name, or stop that projection and \
                         run `foldline forget {other}`"
                    )));
                }
                if self.seen().instances.contains(&held.instance) { Whose::Own } else { Whose::Original }
            }
            _ => Whose::Stranger,
        })
    }

    /// False while it is too early to say whether another owner is alive.
    async fn is_free(&self, found: &Owned, whose: Whose, me: &Identity) -> Result<bool> {
        let Owned { name, owner, .. } = found;
        let (database, age_seconds) = match owner {
            Owner::Known(held) => {
                (format!(" (named {:?})", held.database), me.claim.renewed_at.duration_since(held.renewed_at).as_secs())
            }
            _ => (String::new(), 0),
        };
        let way_out = "give this one a FOLDLINE_NAMESPACE or servers of its own";
        if whose == Whose::Own {
            self.seen().others.remove(name);
            return Ok(true);
        } else if whose == Whose::Stranger && !me.takes_over {
            return Err(Error::fatal(format!(
                "{name} belongs to another installation's database{database}; {way_out}, or if the other is gone for good, \
                 run `foldline take-over`"
            )));
        }
        if let Some(silent_for) = self.seen().silence_of(found) {
            if silent_for.is_zero() && age_seconds < LONG_GONE_SECONDS {
                tracing::info!(name, "waiting {} s to see whether its last owner still runs", SILENCE.as_secs());
            }
            return Ok(age_seconds >= LONG_GONE_SECONDS || silent_for >= SILENCE);
        }
        self.seen().others.remove(name);
        if me.takes_over {
            self.allow_takeover(false).await?;
        }
        let owner =
            if whose == Whose::Original { "another copy of this database" } else { "another installation's database" };
        Err(Error::fatal(format!("{name} is in use by {owner}{database}; {way_out}, or stop the other's services")))
    }

    /// Whether any of the marks is of this store's writers, or names one of its events.
    async fn wrote(&self, marks: &[Mark]) -> Result<bool> {
        let wrote = sqlx::query(
            "select to_json(exists (select from foldline.writers where writer = any ($1)) or exists (
               select from jsonb_to_recordset($2) w (position bigint, id uuid) where foldline.holds(w.position, w.id)))",
        )
        .bind(Vec::from_iter(marks.iter().map(|mark| mark.writer)))
        .bind(Json(Vec::from_iter(marks.iter().filter_map(|mark| mark.witness))));
        Ok(self.store.json(wrote).await?.unwrap_or_default())
    }

    async fn identity(&self) -> Result<Identity> {
        let missing = || Error::fatal("foldline.store has no row; restore the table");
        let me: Identity = self.store.json(sqlx::query("select foldline.identity()")).await?.ok_or_else(missing)?;
        let mut seen = self.seen();
        if seen.instances.insert(me.claim.instance) {
            // A renewal since the last look may be by this store's own processes, under an instance in between.
            seen.others.clear();
        }
        Ok(me)
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.store.sightings.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
