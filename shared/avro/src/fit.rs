//! Decides whether JSON fits a schema whole and exactly.

use std::borrow::Cow;
use std::fmt::{self, Write};

use apache_avro::schema::SchemaKind;
use foldhash::HashSet;
use foldline_projection::Uuid;
use foldline_projection::limits::NESTING_LEVELS;
use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use crate::datum::{Datum, Value};
use crate::number;
use crate::shape::{Record, Shape, Shapes};

/// The most JSON that defaults may add to one event. It bounds the record, and the list of what was absent.
const FILLER_BYTES: usize = 64 * 1024;

/// The most that the spellings of numbers may add to one record's header.
const SPELLINGS_BYTES: usize = 64 * 1024;

/// The datum for an event's data, and what Avro loses of it: see [`Encoded::absent`](crate::Encoded::absent).
///
/// The members of all records and maps count from 0 in the order in which they are written, each before its own.
/// Numbers have a count of their own, in the same order.
pub(crate) fn fit<'j>(shapes: &'static Shapes<'static>, json: &'j str) -> Option<(Datum<'j>, String)> {
    let mut fitter = Fitter {
        shapes,
        members: 0,
        absent: String::new(),
        numbers: 0,
        spellings: String::new(),
        plain_only: false,
        filling: false,
        filler_bytes_left: FILLER_BYTES,
        scan_bytes_left: (json.len() + FILLER_BYTES) * NESTING_LEVELS,
    };
    let datum = fitter.datum(&Shapes::ROOT, json, 1)?;
    Some((datum, fitter.absent + &fitter.spellings))
}

struct Fitter {
    shapes: &'static Shapes<'static>,
    members: u32,
    absent: String,
    numbers: u32,
    spellings: String,
    /// Looking for the branch of a union that would give a number back as it is spelled.
    plain_only: bool,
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
        // In `["double", "long"]`, 3 is the long and 3.0 the double.
        if json.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            self.plain_only = true;
            let plain = self.branch(branches, json, level);
            self.plain_only = false;
            if plain.is_some() {
                return plain;
            }
        }
        self.branch(branches, json, level)
    }

    fn branch<'j>(&mut self, branches: &[Shape<'static>], json: &'j str, level: usize) -> Option<Datum<'j>> {
        let (counts, absent_len, spellings_len) =
            ((self.members, self.numbers), self.absent.len(), self.spellings.len());
        for (branch, shape) in (0..).zip(branches) {
            if let Some(value) = self.value(shape, json, level) {
                return Some(Datum { branch: Some(branch), value });
            }
            (self.members, self.numbers) = counts;
            self.absent.truncate(absent_len);
            self.spellings.truncate(spellings_len);
        }
        None
    }

    /// `json` is one valid value with no space around it, unless the shape is a record.
    fn value<'j>(&mut self, shape: &Shape<'static>, json: &'j str, level: usize) -> Option<Value<'j>> {
        match shape {
            Shape::Null => (json == "null").then_some(Value::Null),
            Shape::Boolean => json.parse().ok().map(Value::Boolean),
            Shape::Int(kind) => self.integer(*kind, json)?.try_into().ok().map(Value::Int),
            Shape::Long(kind) => self.integer(*kind, json).map(Value::Long),
            Shape::Float => {
                let (narrow, wide): (f32, _) = (json.parse().ok()?, self.double(json)?);
                // Most languages widen a float as they read it, so 0.1 would reach them as 0.10000000149.
                (self.filling || f64::from(narrow) == wide).then_some(())?;
                self.note_number(json, number::is_plain(narrow, json)).map(|()| Value::Float(narrow))
            }
            Shape::Double => {
                let plain = json.parse().ok().filter(|&wide| number::is_plain(wide, json));
                let wide = plain.or_else(|| self.double(json))?;
                self.note_number(json, plain.is_some()).map(|()| Value::Double(wide))
            }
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

    fn integer(&mut self, kind: SchemaKind, json: &str) -> Option<i64> {
        // JSON's grammar leaves one integer that would come back spelled otherwise.
        let plain = json.parse().ok().filter(|_| json != "-0");
        let whole = plain.or_else(|| number::whole(json)).filter(|whole| number::range(kind).contains(whole))?;
        self.note_number(json, plain.is_some()).map(|()| whole)
    }

    fn double(&self, json: &str) -> Option<f64> {
        if self.filling { json.parse().ok() } else { number::double(json) }
    }

    fn note_number(&mut self, json: &str, is_plain: bool) -> Option<()> {
        if !is_plain && !self.filling {
            if self.plain_only || self.spellings.len() + json.len() > SPELLINGS_BYTES {
                return None;
            }
            write!(self.spellings, ";{}={json}", self.numbers).ok()?;
        }
        self.numbers += 1;
        Some(())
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
