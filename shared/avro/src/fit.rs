//! Decides whether JSON fits a schema whole and exactly.

use std::borrow::Cow;
use std::fmt::{self, Write};

use foldhash::HashSet;
use foldline_projection::Uuid;
use foldline_projection::limits::NESTING_LEVELS;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use crate::datum::{Datum, Value};
use crate::shape::{Record, Shape, Shapes};

/// The most JSON that defaults may add to one event. It bounds the record, and the list of what was absent.
const FILLER_BYTES: usize = 64 * 1024;

/// The datum for an event's data, and the members that were absent: empty, or ordinals such as `0,3`.
///
/// The members of all records and maps count from 0 in the order in which they are written, each before its own.
pub(crate) fn fit<'j>(shapes: &'static Shapes<'static>, json: &'j str) -> Option<(Datum<'j>, String)> {
    let mut fitter = Fitter {
        shapes,
        members: 0,
        absent: String::new(),
        filling: false,
        filler_bytes_left: FILLER_BYTES,
        scan_bytes_left: (json.len() + FILLER_BYTES) * NESTING_LEVELS,
    };
    let datum = fitter.datum(&Shapes::ROOT, json, 1)?;
    Some((datum, fitter.absent))
}

struct Fitter {
    shapes: &'static Shapes<'static>,
    members: u32,
    absent: String,
    /// Inside a default, whose spelling is never read back.
    filling: bool,
    filler_bytes_left: usize,
    /// Nested unions of similar records could otherwise take exponential time.
    scan_bytes_left: usize,
}

impl Fitter {
    fn datum<'j>(&mut self, shape: &Shape<'static>, json: &'j str, level: usize) -> Option<Datum<'j>> {
        let Shape::Union(branches) = shape else {
            return Some(Datum { branch: None, value: self.value(shape, json, level)? });
        };
        let (members, absent_len) = (self.members, self.absent.len());
        for (branch, shape) in (0..).zip(branches) {
            if let Some(value) = self.value(shape, json, level) {
                return Some(Datum { branch: Some(branch), value });
            }
            self.members = members;
            self.absent.truncate(absent_len);
        }
        None
    }

    /// `json` is one valid value with no space around it, unless the shape is a record.
    fn value<'j>(&mut self, shape: &Shape<'static>, json: &'j str, level: usize) -> Option<Value<'j>> {
        match shape {
            Shape::Null => (json == "null").then_some(Value::Null),
            Shape::Boolean => json.parse().ok().map(Value::Boolean),
            Shape::Int(_) => integer(json)?.try_into().ok().map(Value::Int),
            Shape::Long(_) => integer(json).map(Value::Long),
            Shape::Float => {
                let (narrow, wide): (f32, f64) = (json.parse().ok()?, json.parse().ok()?);
                // Most languages widen a float as they read it, so 0.1 would reach them as 0.10000000149.
                (self.filling || f64::from(narrow) == wide && spelled(narrow, json)).then_some(Value::Float(narrow))
            }
            Shape::Double => json.parse().ok().filter(|&wide| self.filling || spelled(wide, json)).map(Value::Double),
            Shape::String => string(json).map(Value::String),
            Shape::Uuid => string(json).filter(|text| is_canonical_uuid(text)).map(Value::String),
            Shape::Enum(schema) => {
                let text = string(json)?;
                let (index, symbol) = (0..).zip(&schema.symbols).find(|(_, symbol)| **symbol == text)?;
                Some(Value::Symbol(index, symbol))
            }
            Shape::Array(items) => self.array(items, json, level),
            Shape::Map(values) => self.map(values, json, level),
            Shape::Record(index) => self.record(&self.shapes.records[*index], json, level),
            Shape::Union(_) => None,
        }
    }

    fn enter(&mut self, opening: char, json: &str, level: usize) -> Option<()> {
        if level > NESTING_LEVELS || !json.trim_ascii_start().starts_with(opening) {
            return None;
        }
        self.scan_bytes_left = self.scan_bytes_left.checked_sub(json.len())?;
        Some(())
    }

    fn array<'j>(&mut self, shape: &Shape<'static>, json: &'j str, level: usize) -> Option<Value<'j>> {
        self.enter('[', json, level)?;
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        items.into_iter().map(|item| self.datum(shape, item.get(), level + 1)).collect::<Option<_>>().map(Value::Array)
    }

    fn map<'j>(&mut self, shape: &Shape<'static>, json: &'j str, level: usize) -> Option<Value<'j>> {
        self.enter('{', json, level)?;
        let (mut entries, mut keys) = (Vec::new(), HashSet::default());
        each_member(json, |key, value| {
            self.members += 1;
            entries.push((key.clone(), self.datum(shape, value, level + 1)?));
            keys.insert(key).then_some(())
        })?;
        Some(Value::Map(entries))
    }

    fn record<'j>(&mut self, record: &'static Record<'static>, json: &'j str, level: usize) -> Option<Value<'j>> {
        self.enter('{', json, level)?;
        let mut given: SmallVec<[Option<&str>; 8]> = smallvec![None; record.fields.len()];
        each_member(json, |key, value| given[*record.positions.get(&*key)?].replace(value).is_none().then_some(()))?;
        let mut values = Vec::with_capacity(given.len());
        for (field, given) in record.fields.iter().zip(&given) {
            let ordinal = self.members;
            self.members += 1;
            values.push(match given {
                Some(json) => self.datum(&field.shape, json, level + 1)?,
                None => {
                    let filler = field.filler.as_deref()?;
                    self.note_absent(ordinal, field.schema.name.len() + filler.len())?;
                    let was_filling = std::mem::replace(&mut self.filling, true);
                    let datum = self.datum(&field.shape, filler, level + 1);
                    self.filling = was_filling;
                    datum?
                }
            });
        }
        Some(Value::Record(&record.fields, values))
    }

    fn note_absent(&mut self, ordinal: u32, filler_bytes: usize) -> Option<()> {
        self.filler_bytes_left = self.filler_bytes_left.checked_sub(filler_bytes)?;
        if !self.absent.is_empty() {
            self.absent.push(',');
        }
        write!(self.absent, "{ordinal}").ok()
    }
}

/// JSON's grammar leaves one integer that would come back spelled otherwise.
fn integer(json: &str) -> Option<i64> {
    json.parse().ok().filter(|_| json != "-0")
}

/// Whether the decoder would spell the number just so. A fold can tell `2.50` from `2.5`, and `6` from `6.0`.
fn spelled(number: impl Serialize, json: &str) -> bool {
    serde_json::to_string(&number).is_ok_and(|text| text == json)
}

fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_json::from_str(json).ok().map(Cow::Owned) } else { Some(inner.into()) }
}

fn is_canonical_uuid(text: &str) -> bool {
    Uuid::try_parse(text).is_ok_and(|id| id.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text)
}

/// Hands over an object's members in order, duplicates included, until one is refused.
fn each_member<'j>(json: &'j str, take: impl FnMut(Cow<'j, str>, &'j str) -> Option<()>) -> Option<()> {
    #[derive(Deserialize)]
    struct Key<'j>(#[serde(borrow)] Cow<'j, str>);

    struct Members<F>(F);

    impl<'j, F: FnMut(Cow<'j, str>, &'j str) -> Option<()>> Visitor<'j> for Members<F> {
        type Value = ();

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'j>>(mut self, mut members: A) -> Result<(), A::Error> {
            while let Some((Key(key), value)) = members.next_entry::<_, &RawValue>()? {
                (self.0)(key, value.get()).ok_or_else(|| A::Error::custom("refused"))?;
            }
            Ok(())
        }
    }

    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Members(take)).and_then(|()| parser.end()).ok()
}
