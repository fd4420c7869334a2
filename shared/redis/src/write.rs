//! Spells a write as calls of the write script.

use foldline_engine::{Change, Generation, Mark, Result};
use foldline_projection::Uuid;
use redis::{Cmd, Pipeline};

use crate::hashes::Keys;
use crate::scripts::WRITE;
use crate::view::{Fields, fields};

/// A script holds up every other client, so each gets about this much: a millisecond or two of work.
const CALL_BYTES: usize = 64 << 10;
/// What a change counts for against that, beside its view.
const CHANGE_BYTES: usize = 100;

/// The calls are sent on one connection, so that the mark in the last one cannot reach a server that missed the others.
pub(crate) fn calls(keys: &Keys, generation: &Generation, changes: &[Change], mark: &Mark) -> Result<Pipeline> {
    let (mut calls, mut rest) = (redis::pipe(), changes);
    let (writer, (key_start, key_end)) = (mark_field(generation, mark.writer), keys.hash.ends());
    loop {
        let mut bytes = 0;
        let has_room = |change: &&Change| {
            let before = bytes;
            bytes += CHANGE_BYTES + change.view.as_ref().map_or(0, String::len);
            before < CALL_BYTES
        };
        let part;
        (part, rest) = rest.split_at(rest.iter().take_while(has_room).count());

        let mut call = keys.call(&WRITE);
        call.arg(key_start).arg(key_end).arg(generation.number).arg(&writer).arg(mark.count.saturating_sub(1));
        call.arg(if rest.is_empty() { mark_value(mark) } else { String::new() });
        part.iter().try_for_each(|change| add_change(&mut call, keys, change))?;
        calls.add_command(call);
        if rest.is_empty() {
            return Ok(calls);
        }
    }
}

fn add_change(call: &mut Cmd, keys: &Keys, change: &Change) -> Result<()> {
    let fields = change.view.as_deref().map(fields).transpose()?;
    let sets = fields.as_ref().map(|fields| sets(keys, &change.id, fields)).unwrap_or_default();
    let fields = fields.unwrap_or_default();
    call.arg(&change.id).arg(change.version).arg(change.repairs.map(|version| version.to_string()).unwrap_or_default());
    call.arg(serde_json::to_string(&sets).expect("strings are always JSON")).arg(fields.len());
    for (name, value) in &fields {
        call.arg(name.as_str()).arg(value.as_ref());
    }
    Ok(())
}

fn sets(keys: &Keys, id: &str, fields: &Fields<'_>) -> Vec<String> {
    let value = |placeholder: &str| match placeholder {
        "id" => Some(id),
        _ => fields.iter().find(|(name, _)| name == placeholder).map(|(_, value)| value.as_ref()),
    };
    keys.sets.iter().filter_map(|set| set.fill(value)).collect()
}

pub(crate) fn mark_field(generation: &Generation, writer: Uuid) -> String {
    format!("{} {writer}", generation.number)
}

fn mark_value(mark: &Mark) -> String {
    format!("{} {}", mark.count, serde_json::json!(mark.witness))
}

/// With its generation. `None` for a spoiled one, which the engine then takes for a loss.
pub(crate) fn parse_mark(field: &str, value: &str) -> Option<(u64, Mark)> {
    let ((generation, writer), (count, witness)) = (field.split_once(' ')?, value.split_once(' ')?);
    let (writer, count, witness) = (writer.parse().ok()?, count.parse().ok()?, serde_json::from_str(witness).ok()?);
    Some((generation.parse().ok()?, Mark { writer, count, witness }))
}
