//! Where a page of a search ended. The server keeps nothing, so a cursor never expires.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Number, json};

/// The sort values of a page's last order.
#[derive(Debug, PartialEq)]
pub struct Cursor {
    /// The sort that the values belong to.
    pub sort: String,
    pub key: Number,
    /// Breaks ties.
    pub id: String,
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&BASE64_URL_SAFE_NO_PAD.encode(json!([self.sort, self.key, self.id]).to_string()))
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let json = BASE64_URL_SAFE_NO_PAD.decode(text).ok();
        let values = json.and_then(|json| serde_json::from_slice(&json).ok());
        values.map(|(sort, key, id)| Self { sort, key, id }).ok_or("must be the nextCursor of an earlier page")
    }
}
