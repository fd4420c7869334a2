//! JSON that is known to fit a schema, in the form that apache-avro's serializer takes without a search.

use std::borrow::Cow;

use serde::ser::{Serialize, SerializeTuple, Serializer};

use crate::shape::Field;

pub(crate) struct Datum<'j> {
    /// Which branch was chosen, if the type is a union. Unions do not nest.
    pub branch: Option<u32>,
    pub value: Value<'j>,
}

pub(crate) enum Value<'j> {
    Null,
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    String(Cow<'j, str>),
    Symbol(u32, &'static str),
    Array(Vec<Datum<'j>>),
    Map(Vec<(Cow<'j, str>, Datum<'j>)>),
    Record(&'static [Field<'static>], Vec<Datum<'j>>),
}

impl Serialize for Datum<'_> {
    fn serialize<S: Serializer>(&self, avro: S) -> Result<S::Ok, S::Error> {
        match self.branch {
            Some(branch) => avro.serialize_newtype_variant("", branch, "", &self.value),
            None => self.value.serialize(avro),
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, avro: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => avro.serialize_unit(),
            Self::Boolean(value) => avro.serialize_bool(*value),
            Self::Int(value) => avro.serialize_i32(*value),
            Self::Long(value) => avro.serialize_i64(*value),
            Self::Float(value) => avro.serialize_f32(*value),
            Self::Double(value) => avro.serialize_f64(*value),
            Self::String(value) => avro.serialize_str(value),
            Self::Symbol(index, symbol) => avro.serialize_unit_variant("", *index, symbol),
            Self::Array(items) => avro.collect_seq(items),
            Self::Map(entries) => avro.collect_map(entries.iter().map(|(key, value)| (key, value))),
            // A tuple goes by position, which is fastest, but apache-avro takes a tuple of one for its element.
            Self::Record([only], values) => avro.collect_map([(&only.schema.name, &values[0])]),
            Self::Record(_, values) => {
                let mut record = avro.serialize_tuple(values.len())?;
                values.iter().try_for_each(|value| record.serialize_element(value))?;
                record.end()
            }
        }
    }
}
