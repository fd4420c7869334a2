use std::fmt;
use std::str::FromStr;

use crate::{limits, split_stream};

/// Names a write, so that a later read can wait for it. It is spelled `<stream>@<version>`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WriteToken {
    /// `<category>-<id>`.
    pub stream: String,
    /// What the append returned.
    pub version: u64,
}

impl WriteToken {
    /// The stream name up to its first hyphen.
    pub fn category(&self) -> &str {
        split_stream(&self.stream).0
    }

    /// The stream name after its first hyphen.
    pub fn stream_id(&self) -> &str {
        split_stream(&self.stream).1
    }
}

/// Why a text is not a [`WriteToken`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a write token is <stream>@<version>, such as order-42@3: {0}")]
pub struct InvalidToken(String);

impl FromStr for WriteToken {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let (stream, version) = text.rsplit_once('@').ok_or_else(|| InvalidToken("it has no @".into()))?;
        limits::check_stream(stream).map_err(InvalidToken)?;
        match version.parse::<i64>() {
            Ok(version @ 1..) => Ok(Self { stream: stream.into(), version: version.unsigned_abs() }),
            _ => Err(InvalidToken("the version is not a whole number from 1 up".into())),
        }
    }
}

impl fmt::Display for WriteToken {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{}", self.stream, self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_may_hold_hyphens_and_at_signs() {
        let token: WriteToken = "order-a-b@c@12".parse().unwrap();
        assert_eq!((token.category(), token.stream_id(), token.version), ("order", "a-b@c", 12));
        assert_eq!(token.to_string(), "order-a-b@c@12");
    }

    #[test]
    fn what_names_no_write_is_refused() {
        for text in ["order-1", "order-1@0", "order-1@-1", "order@1", "Order-1@1", "order-1@9223372036854775808"] {
            assert!(text.parse::<WriteToken>().is_err(), "{text}");
        }
    }
}
