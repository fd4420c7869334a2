use std::convert::Infallible;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::{Error, Result};

/// A password, token or URL that may hold one. It cannot be logged by accident.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// The text, for the client library that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The file's content without its final line break, if a file is named, or else the given value.
    pub fn from_file_or(file: Option<&Path>, value: Option<&Self>) -> Result<Option<Self>> {
        let Some(file) = file else { return Ok(value.cloned()) };
        let text = std::fs::read_to_string(file)
            .map_err(|error| Error::fatal(format!("cannot read {}: {error}", file.display())))?;
        Ok(Some(Self(text.trim_end_matches(['\r', '\n']).into())))
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl FromStr for Secret {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("<secret>")
    }
}
