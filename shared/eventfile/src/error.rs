use std::fmt;

/// Where an event is in its file. Both numbers count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The line that the event starts on, after any decompression.
    pub line: u64,
    /// Its rank among the file's events.
    pub event: u64,
}

/// Shows the rank only where events share lines, as in an array without line breaks.
impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}", self.line)?;
        if self.event > self.line { write!(out, ", event {}", self.event) } else { Ok(()) }
    }
}

/// Why a file is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct BadLine {
    /// The first event at fault.
    pub place: Place,
    /// What is wrong with it, naming the member where there is one.
    pub cause: String,
}
