//! Turns typed `data` into JSON text as it is read, with no tree in between.

use std::cell::RefCell;
use std::fmt;

use foldline_projection::limits::NESTING_LEVELS;
use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::TEXT_BYTES;

thread_local! {
    /// apache-avro's reader takes no seed, so this is how [`Json`] learns what was absent. It also reuses the buffer.
    static TRANSCRIPT: RefCell<Transcript> = RefCell::default();
}

/// The JSON text of typed data.
pub(crate) struct Json(pub String);

impl Json {
    /// Prepares this thread to read one value, less the members that the header lists.
    pub fn prepare(absent: Option<&[u8]>) -> Result<(), &'static str> {
        TRANSCRIPT.with_borrow_mut(|transcript| {
            transcript.text.clear();
            transcript.absent.clear();
            (transcript.members, transcript.level, transcript.dropped_bytes) = (0, 0, 0);
            for ordinal in absent.into_iter().flat_map(|list| list.rsplit(|&byte| byte == b',')) {
                let ordinal = str::from_utf8(ordinal).ok().and_then(|digits| digits.parse().ok());
                transcript.absent.push(ordinal.ok_or("the list of absent members is not numbers and commas")?);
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
            if !transcript.absent.is_empty() {
                return Err(D::Error::custom("the list of absent members does not match the data"));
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
    level: usize,
    dropped_bytes: usize,
}

impl Transcript {
    fn write<E: Error>(&mut self, scalar: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(&mut self.text, &scalar).map_err(E::custom)
    }

    fn write_float<E: Error>(&mut self, number: impl Serialize + Into<f64> + Copy) -> Result<(), E> {
        if number.into().is_finite() { self.write(number) } else { Err(E::custom("a number is not finite")) }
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
        self.write(value)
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
