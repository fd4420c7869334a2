//! Runs a decider: load, decide, append, and again if someone else appended first.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use foldline_projection::{Decider, Events, Lane, NewEvent, Uuid, WriteToken};
use futures_util::TryStreamExt;

use super::events_of;
use crate::error::Classify;
use crate::{Append, AppendError, LoadError, Store};

/// Deciders queue for a stream, so only a plain append can make one lose a race.
const ATTEMPTS: usize = 10;
const REUSED_KEY: &str = "the idempotency key was used for another command";

/// Commands for one stream wait their turn in this process, without a connection. Otherwise one append that is left
/// open would let them take the whole pool.
#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Turns {
    fn of(&self, stream: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        turns.get(stream).and_then(Weak::upgrade).unwrap_or_else(|| {
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = Arc::default();
            turns.insert(stream.into(), Arc::downgrade(&turn));
            turn
        })
    }
}

/// A command for one stream, and the conditions under which it runs.
#[derive(Clone, Debug)]
pub struct Command<C> {
    /// The stream name after its first hyphen.
    pub id: String,
    /// What the decider is asked.
    pub command: C,
    /// Refuse unless the stream is at this version.
    pub expected: Option<u64>,
    /// If a command with this key has appended to the stream, return its result and do nothing. It is refused if it
    /// would not have given the same types and data: see [`DecideError::is_reused_key`].
    pub idempotency_key: Option<String>,
    /// Given to every event, such as `{"traceparent": …}`.
    pub metadata: Option<serde_json::Value>,
    /// Counts only for a stream's first event.
    pub priority: Lane,
}

impl<C> Command<C> {
    /// A command with no conditions.
    pub fn new(id: impl Into<String>, command: C) -> Self {
        Self { id: id.into(), command, expected: None, idempotency_key: None, metadata: None, priority: Lane::High }
    }
}

/// What a command did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decided {
    /// The stream, and its version after the command.
    pub token: WriteToken,
    /// If the idempotency key was used before, the metadata of that command's first event (`null` if it had none).
    /// A digest of the request there tells apart even two commands that give the same events.
    pub repeated: Option<serde_json::Value>,
}

/// Why a command appended nothing.
#[derive(Debug, thiserror::Error)]
pub enum DecideError<R> {
    /// The decider said no.
    #[error("{0}")]
    Rejected(R),
    /// The stream could not be read.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The stream is not at the expected version, or the events could not be stored.
    #[error(transparent)]
    Append(#[from] AppendError),
}

impl<R> DecideError<R> {
    /// Whether the command's idempotency key belongs to an earlier command, which gave other events.
    pub fn is_reused_key(&self) -> bool {
        matches!(self, Self::Append(AppendError::Refused(cause)) if cause == REUSED_KEY)
    }
}

impl Store {
    /// Loads the stream, asks the decider, and appends what it decides.
    pub async fn decide<D: Decider>(
        &self,
        command: &Command<D::Command>,
    ) -> Result<Decided, DecideError<D::Rejection>> {
        let turn = self.turns.of(&format!("{}-{}", D::Event::CATEGORY, command.id));
        let _turn = turn.lock().await;
        for _ in 1..ATTEMPTS {
            match self.decide_once::<D>(command).await {
                Err(DecideError::Append(AppendError::WrongVersion { .. })) if command.expected.is_none() => {}
                result => return result,
            }
        }
        self.decide_once::<D>(command).await
    }

    async fn decide_once<D: Decider>(
        &self,
        command: &Command<D::Command>,
    ) -> Result<Decided, DecideError<D::Rejection>> {
        let stream = format!("{}-{}", D::Event::CATEGORY, command.id);
        foldline_projection::limits::check_stream(&stream).map_err(AppendError::Refused)?;
        let event_id = |index: usize| {
            let key = command.idempotency_key.as_ref()?;
            Some(Uuid::new_v5(&Uuid::NAMESPACE_OID, format!("{stream}\0{key}\0{index}").as_bytes()))
        };
        let begin = "begin; set local lock_timeout = '5s'; set local idle_in_transaction_session_timeout = '10s'";
        let mut transaction = self.pool.begin_with(begin).await.classify().map_err(LoadError::Store)?;
        let queue = sqlx::query("select pg_advisory_xact_lock(hashtextextended('foldline ' || $1, 0))").bind(&stream);
        queue.execute(&mut *transaction).await.classify().map_err(LoadError::Store)?;

        let (mut state, mut version) = (D::default(), 0);
        let (mut earlier, mut matched, mut sought) = (None::<Decided>, 0, event_id(0));
        let mut events = events_of(&mut *transaction, &stream, u64::MAX);
        while let Some(event) = events.try_next().await.map_err(LoadError::Store)? {
            version = event.version;
            if sought == Some(event.id) {
                let token = WriteToken { stream: stream.clone(), version };
                let metadata = event.metadata.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
                earlier = Some(Decided { token, repeated: Some(metadata) });
                matched += 1;
                sought = event_id(matched);
            } else if earlier.is_none() {
                event.decode().map_err(LoadError::at(&event))?.into_iter().for_each(|known| state.evolve(known));
            }
        }
        drop(events);
        if earlier.is_none() && command.expected.is_some_and(|expected| expected != version) {
            return Err(AppendError::WrongVersion { actual: version }.into());
        }

        let new_event = |(index, event)| {
            let event = NewEvent::of(&event).map_err(|error| AppendError::Refused(error.to_string()))?;
            Ok(NewEvent { id: event_id(index), metadata: command.metadata.clone(), ..event })
        };
        // For a repeat, the state is the one that the first command saw, so the same command decides the same.
        let reused = || AppendError::Refused(REUSED_KEY.into());
        let decision = match state.decide(&command.command) {
            Ok(decision) if earlier.is_none() || decision.len() == matched => decision,
            Err(rejection) if earlier.is_none() => return Err(DecideError::Rejected(rejection)),
            _ => return Err(reused().into()),
        };
        let events = decision.into_iter().enumerate().map(new_event).collect::<Result<_, AppendError>>()?;
        let append = Append { stream, expected: Some(version), events, priority: command.priority };
        if let Some(earlier) = earlier {
            // Every id is stored, so this only compares.
            return match append.call(&mut transaction).await {
                Err(AppendError::Refused(_)) => Err(reused().into()),
                compared => Ok(compared.map(|_| earlier)?),
            };
        }
        let version = self.append_in(&mut transaction, &append).await?;
        transaction.commit().await.classify().map_err(AppendError::Store)?;
        Ok(Decided { token: WriteToken { stream: append.stream, version }, repeated: None })
    }
}
