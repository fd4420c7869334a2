//! Turns typed `data` into JSON text as it is read, with no tree in between.

use std::cell::RefCell;
use std::fmt;

use foldline_projection::limits::NESTING_LEVELS;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde::{Deserialize, Serialize};

use crate::{TEXT_BYTES, number};

thread_local! {
    /// apache-avro's reader takes no seed, so this is how [`Json`] learns what was absent. It also reuses the buffer.
    static TRANSCRIPT: RefCell<Transcript> = RefCell::default();
}

/// The JSON text of typed data.
pub(crate) struct Json(pub String);

impl Json {
    /// Prepares this thread to read one value, less the members that the header lists, and with its spellings.
    pub fn prepare(header: Option<&[u8]>) -> Result<(), &'static str> {
        const GARBLED: &str = "the list of absent members and spellings is garbled";
        TRANSCRIPT.with_borrow_mut(|transcript| {
            transcript.text.clear();
            transcript.absent.clear();
            transcript.spellings.clear();
            (transcript.members, transcript.numbers, transcript.level, transcript.dropped_bytes) = (0, 0, 0, 0);
            let Some(header) = header else { return Ok(()) };
            let mut parts = str::from_utf8(header).map_err(|_| GARBLED)?.split(';');
            let absent = parts.next().filter(|_| !header.starts_with(b";"));
            for ordinal in absent.into_iter().flat_map(|list| list.rsplit(',')) {
                transcript.absent.push(ordinal.parse().map_err(|_| GARBLED)?);
            }
            for part in parts.rev() {
                let (ordinal, json) = part.split_once('=').ok_or(GARBLED)?;
                serde_json::from_str::<IgnoredAny>(json).map_err(|_| GARBLED)?;
                transcript.spellings.push((ordinal.parse().map_err(|_| GARBLED)?, json.into()));
            }
            Ok(())
        })
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(avro: D) -> Result<Self, D::Error> {
        TRANSCRIPT.with_borrow_mut(|transcript| {
            transcript.deserialize(avro)?;
            transcript.check_size()?;
            if !transcript.absent.is_empty() || !transcript.spellings.is_empty() {
                return Err(D::Error::custom("the list of absent members and spellings does not match the data"));
            }
            String::from_utf8(transcript.text.clone()).map(Self).map_err(D::Error::custom)
        })
    }
}

#[derive(Default)]
struct Transcript {
    text: Vec<u8>,
    /// The ordinals still to be left out, the next one last.
    absent: Vec<u32>,
    members: u32,
    /// The numbers still to be spelled as the event had them, the next one last.
    spellings: Vec<(u32, String)>,
    numbers: u32,
    level: usize,
    dropped_bytes: usize,
}

impl Transcript {
    fn write<E: Error>(&mut self, scalar: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(&mut self.text, &scalar).map_err(E::custom)
    }

    /// `is_same` keeps a header from giving a fold another number than the record's other readers get.
    fn write_number<E: Error>(&mut self, number: impl Serialize, is_same: impl Fn(&str) -> bool) -> Result<(), E> {
        let spelling = self.spellings.pop_if(|(next, _)| *next == self.numbers);
        self.numbers += 1;
        match spelling {
            None => return self.write(number),
            Some((_, json)) if is_same(&json) => self.text.extend(json.bytes()),
            Some(_) => return Err(E::custom("one of the spellings is of another number")),
        }
        Ok(())
    }

    fn write_float<E: Error>(&mut self, float: impl Serialize + Into<f64> + Copy) -> Result<(), E> {
        if !float.into().is_finite() {
            return Err(E::custom("a number is not finite"));
        }
        self.write_number(float, |json| number::double(json) == Some(float.into()))
    }

    /// An array of nulls takes no bytes an item, so the size of the record bounds nothing.
    fn check_size<E: Error>(&self) -> Result<(), E> {
        if self.text.len() + self.dropped_bytes > TEXT_BYTES {
            return Err(E::custom(format_args!("the data is more than {TEXT_BYTES} bytes of JSON")));
        }
        Ok(())
    }

    fn open<E: Error>(&mut self, bracket: u8) -> Result<(), E> {
        self.level += 1;
        if self.level > NESTING_LEVELS {
            return Err(E::custom(format_args!("the data is nested more than {NESTING_LEVELS} levels deep")));
        }
        self.text.push(bracket);
        Ok(())
    }

    fn close(&mut self, bracket: u8) {
        self.level -= 1;
        self.text.pop_if(|last| *last == b',');
        self.text.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for &mut Transcript {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, avro: D) -> Result<(), D::Error> {
        avro.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Transcript {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.write(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.write_number(value, |json| number::whole(json) == Some(value))
    }

    fn visit_f32<E: Error>(self, value: f32) -> Result<(), E> {
        self.write_float(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.write_float(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.write(value)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, symbol: A) -> Result<(), A::Error> {
        symbol.variant_seed(self)?.1.unit_variant()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.open(b'[')?;
        while items.next_element_seed(&mut *self)?.is_some() {
            self.text.push(b',');
            self.check_size()?;
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.open(b'{')?;
        let mut start = self.text.len();
        while members.next_key_seed(&mut *self)?.is_some() {
            let absent = self.absent.pop_if(|next| *next == self.members).is_some();
            self.members += 1;
            self.text.push(b':');
            members.next_value_seed(&mut *self)?;
            self.text.push(b',');
            self.check_size()?;
            if absent {
                self.dropped_bytes += self.text.len() - start;
                self.text.truncate(start);
            }
            start = self.text.len();
        }
        self.close(b'}');
        Ok(())
    }
}
