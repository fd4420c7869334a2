use foldline_engine::{Error, Result};

use crate::pattern::Pattern;

const BOOKKEEPING: &str = "foldline:";

/// What a user says about a cache model: the key of each stream's hash, and the sets that its id joins.
///
/// ```
/// # use foldline_redis::Hashes;
/// Hashes::new("order:{id}").set("customer:{customerId}:orders");
/// ```
///
/// Each member of the view that is not null becomes a field: a string as it is, and anything else as JSON.
///
/// A key that fits a pattern and that the model did not write is left alone. A stream that needs it is parked.
#[derive(Clone, Debug)]
pub struct Hashes {
    hash: String,
    sets: Vec<String>,
}

impl Hashes {
    /// The pattern starts with some fixed text, and holds `{id}`, the stream's id, as its only placeholder.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { hash: pattern.into(), sets: Vec::new() }
    }

    /// Keeps the stream's id in a set for as long as it has a view. Placeholders other than `{id}` name members of the
    /// view. While one of them is null or absent, the stream is in no set of this pattern.
    pub fn set(mut self, pattern: impl Into<String>) -> Self {
        self.sets.push(pattern.into());
        self
    }
}

/// Every key of one model, in its namespace.
#[derive(Debug)]
pub(crate) struct Keys {
    pub hash: Pattern,
    pub sets: Vec<Pattern>,
    pub streams: String,
    pub marks: String,
    pub owner: String,
}

impl Keys {
    pub fn new(namespace: Option<&str>, hashes: &Hashes) -> Result<Self> {
        let prefix = namespace.map(|namespace| format!("{namespace}:")).unwrap_or_default();
        let flawed = |text: &str, flaw: &str| Error::fatal(format!("the Redis key pattern {text:?} {flaw}"));
        let parse = |text: &str| {
            let start = text.split('{').next().unwrap_or_default();
            if start.starts_with(BOOKKEEPING) || BOOKKEEPING.starts_with(start) {
                return Err(flawed(text, "must start with fixed text of its own, as \"order:{id}\" does"));
            }
            Pattern::parse(&prefix, text).ok_or_else(|| flawed(text, "has a brace that encloses no name"))
        };
        let hash = parse(&hashes.hash)?;
        if hash.placeholders != ["id"] {
            return Err(flawed(&hashes.hash, "must hold {id} once, and no other placeholder"));
        }
        let set = |text: &String| match parse(text)? {
            set if hash.overlaps(&set) => Err(flawed(text, "could name one of the hashes: give it another start")),
            set => Ok(set),
        };
        let sets = hashes.sets.iter().map(set).collect::<Result<_>>()?;
        let [streams, marks, owner] =
            ["streams", "marks", "owner"].map(|kind| format!("{prefix}{BOOKKEEPING}{kind}:{}", hashes.hash));
        Ok(Self { hash, sets, streams, marks, owner })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_that_could_mistake_one_key_for_another_are_refused() {
        let orders = || Hashes::new("order:{id}");
        for (hashes, flaw) in [
            (Hashes::new("{id}"), "fixed text"),
            (Hashes::new("fold{id}"), "fixed text"),
            (Hashes::new("order:{id"), "brace"),
            (Hashes::new("order:{number}"), "{id} once"),
            (orders().set("by:status}"), "brace"),
            (orders().set("order:{status}:ids"), "one of the hashes"),
            (orders().set("order:all"), "one of the hashes"),
        ] {
            let message = Keys::new(None, &hashes).unwrap_err().message;
            assert!(message.contains(flaw), "{hashes:?}: {message}");
        }
        assert!(Keys::new(Some("shop"), &orders().set("orders").set("orders:{status}")).is_ok());
    }

    #[test]
    fn a_pattern_is_no_glob() {
        let keys = Keys::new(Some("shop"), &Hashes::new("a[1]*:{id}?")).unwrap();
        assert_eq!(keys.hash.glob(), r"shop:a\[1\]\*:*\?");
    }
}
