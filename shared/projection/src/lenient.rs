//! Field types that read what exporters and spreadsheets write as well as the clean form.

use std::fmt;
use std::ops::Deref;

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Deserializer, Serialize, de};

/// An identifier, read from a string or a whole number and written as a string.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Id(CompactString);

impl Deref for Id {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Id {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar).map(Self)
    }
}

/// For `#[serde(deserialize_with)]`: reads a 32-bit whole number from `6`, `6.0` or `"6"`.
pub fn whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
    let text = deserializer.deserialize_any(Scalar)?;
    text.parse().map_err(|_| de::Error::invalid_value(de::Unexpected::Str(&text), &"a 32-bit whole number"))
}

struct Scalar;

impl de::Visitor<'_> for Scalar {
    type Value = CompactString;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string or a whole number")
    }

    fn visit_str<E>(self, text: &str) -> Result<CompactString, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<CompactString, E> {
        Ok(number.to_compact_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<CompactString, E> {
        Ok(number.to_compact_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<CompactString, E> {
        // From 2^53 up, different whole numbers share a double.
        if number.fract() == 0.0 && number.abs() < 2_f64.powi(53) {
            self.visit_i64(number as i64)
        } else {
            Err(E::invalid_value(de::Unexpected::Float(number), &self))
        }
    }
}
