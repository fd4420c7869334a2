//! What the store refuses. `foldline.append` holds the same figures.

/// The most JSON in one event: its type, data and metadata together.
pub const EVENT_BYTES: usize = 512 * 1024;
/// The deepest nesting of an event's data or metadata, where the object itself is the first level.
pub const NESTING_LEVELS: usize = 64;
/// The longest stream name, event type, or top-level data field named `id`, `…Id` or `…_id`.
pub const NAME_BYTES: usize = 200;
/// The most events in one append.
pub const APPEND_EVENTS: usize = 10_000;
/// The most categories in a store. Each costs two topics.
pub const CATEGORIES: usize = 200;

/// Splits a stream name into its category and id, or says why the store would refuse it.
pub fn check_stream(name: &str) -> Result<(&str, &str), String> {
    if name.len() > NAME_BYTES {
        return Err(format!("the stream name is {} bytes, and the limit is {NAME_BYTES}", name.len()));
    }
    let (category, id) = crate::split_stream(name);
    let well_formed = category.starts_with(|first: char| first.is_ascii_lowercase())
        && category.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if !well_formed || id.is_empty() || id.contains('\0') {
        return Err(format!("the stream name {name:?} is not <category>-<id>, with a category like [a-z][a-z0-9_]*"));
    }
    Ok((category, id))
}
