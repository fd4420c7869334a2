use std::fmt::Display;

/// What the engine does about an error. Each adapter sorts its server's errors into these in one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// An outage or overload: back off and try the same again, for ever. When in doubt, an error is this.
    Transient,
    /// The writer's picture of the world is out of date: drop everything and start again from the checkpoint.
    Conflict,
    /// The content will never be accepted: park the stream that it belongs to.
    Poison,
    /// A person must change something: exit, and say what.
    Fatal,
}

/// Any failure of a server, with what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Decides between retrying, reloading, parking and exiting.
    pub class: Class,
    /// One line that names the server and the cause. It holds no secret.
    pub message: String,
}

/// The result of anything that talks to a server.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An outage or overload, so the same call is made again. See [`Class::Transient`].
    pub fn transient(message: impl Display) -> Self {
        Self { class: Class::Transient, message: message.to_string() }
    }

    /// The writer is out of date, and starts again from its checkpoint. See [`Class::Conflict`].
    pub fn conflict(message: impl Display) -> Self {
        Self { class: Class::Conflict, message: message.to_string() }
    }

    /// The content will never be accepted, so its stream is parked. See [`Class::Poison`].
    pub fn poison(message: impl Display) -> Self {
        Self { class: Class::Poison, message: message.to_string() }
    }

    /// The process exits with this message, which should say what to change. See [`Class::Fatal`].
    pub fn fatal(message: impl Display) -> Self {
        Self { class: Class::Fatal, message: message.to_string() }
    }

    /// Lets any other class pass, for an early check that is made again when it matters.
    #[doc(hidden)]
    pub fn if_fatal(self) -> Result<()> {
        if self.class == Class::Fatal { Err(self) } else { Ok(()) }
    }
}
