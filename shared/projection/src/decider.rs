use serde::Serialize;

use crate::Events;

/// The rules for changing one stream, as two pure functions. The implementing type is the state that they need.
pub trait Decider: Default + Send {
    /// What has happened, and what a decision makes happen.
    type Event: Events + Serialize + Send;
    /// What someone asks for.
    type Command: Sync;
    /// Why a command is refused.
    type Rejection;

    /// The events that carry out the command. None means that there is nothing to do.
    fn decide(&self, command: &Self::Command) -> Result<Vec<Self::Event>, Self::Rejection>;

    /// Takes the stream's next event. It cannot refuse, since the event has happened.
    fn evolve(&mut self, event: Self::Event);
}
