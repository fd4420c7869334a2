//! Turns a view into the fields of a hash.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldline_engine::{Error, Result};
use foldline_projection::CompactString;
use serde_json::value::RawValue;

/// In order of name.
pub(crate) type Fields<'a> = Vec<(CompactString, Cow<'a, str>)>;

/// Numbers keep their spelling, so none is rounded.
pub(crate) fn fields(view: &str) -> Result<Fields<'_>> {
    let unfit = |error| Error::poison(format!("a Redis hash needs a view that is a JSON object: {error}"));
    let members: BTreeMap<CompactString, &RawValue> = serde_json::from_str(view).map_err(unfit)?;
    let mut fields = Vec::with_capacity(members.len());
    for (name, value) in members {
        let value = match value.get() {
            "null" => continue,
            json if !json.starts_with('"') => json.into(),
            json if !json.contains('\\') => json[1..json.len() - 1].into(),
            json => serde_json::from_str::<String>(json).map_err(unfit)?.into(),
        };
        fields.push((name, value));
    }
    Ok(fields)
}

/// A hash as a JSON object of strings. Redis has no empty hash.
pub(crate) fn to_json(fields: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Option<String> {
    let members: serde_json::Map<_, _> =
        fields.into_iter().map(|(name, value)| (name.into(), value.into().into())).collect();
    (!members.is_empty()).then(|| serde_json::Value::from(members).to_string())
}
