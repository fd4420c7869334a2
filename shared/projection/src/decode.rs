//! Reads an event's type and data as a variant of a user's enum.

use std::cell::Cell;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use crate::Event;

/// The events of one category, as an enum that derives `Deserialize`.
///
/// A variant's name is the event's type and its fields are the data. Types and fields that the enum
/// does not name are passed over.
pub trait Events: DeserializeOwned {
    /// The part of the stream names before the first hyphen.
    const CATEGORY: &'static str;

    /// Brings an old shape of an event to the current one. It sees every event first, in every mode.
    /// `Ok(None)` means that the event needs no upcasting.
    fn upcast(_stored: &Event) -> Result<Option<Self>, Unreadable> {
        Ok(None)
    }
}

/// Why a stored event does not fit the type that it was read as. It parks the event's stream.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

impl Event {
    /// The event as a variant of `E`, upcast if need be, or `None` for a type that `E` does not know.
    pub fn decode<E: Events>(&self) -> Result<Option<E>, Unreadable> {
        if let Some(upcast) = E::upcast(self)? {
            return Ok(Some(upcast));
        }
        let known = Cell::new(true);
        let tagged = Tagged { event: self, known: &known };
        match E::deserialize(tagged) {
            Ok(event) => Ok(Some(event)),
            Err(_) if !known.get() => Ok(None),
            // Tracking the path is slow, so only a failure pays for it.
            Err(_) => serde_path_to_error::deserialize(tagged).map(Some).map_err(|error| Unreadable(error.to_string())),
        }
    }

    /// The event's data as any type, whatever the event's own type. For [`Events::upcast`].
    pub fn data_as<T: DeserializeOwned>(&self) -> Result<T, Unreadable> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&self.data))
            .map_err(|error| Unreadable(format!("{}: {error}", self.kind)))
    }
}

#[derive(Clone, Copy)]
struct Tagged<'a> {
    event: &'a Event,
    known: &'a Cell<bool>,
}

impl<'a> Tagged<'a> {
    fn data(self) -> serde_json::Deserializer<serde_json::de::StrRead<'a>> {
        serde_json::Deserializer::from_str(&self.event.data)
    }
}

impl<'de> Deserializer<'de> for Tagged<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> serde_json::Result<V::Value> {
        Err(de::Error::custom("an event type must be an enum with serde's default tagging"))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> serde_json::Result<V::Value> {
        self.known.set(variants.contains(&self.event.kind.as_str()));
        visitor.visit_enum(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> de::EnumAccess<'de> for Tagged<'de> {
    type Error = serde_json::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> serde_json::Result<(S::Value, Self)> {
        seed.deserialize(self.event.kind.as_str().into_deserializer()).map(|variant| (variant, self))
    }
}

impl<'de> de::VariantAccess<'de> for Tagged<'de> {
    type Error = serde_json::Error;

    fn unit_variant(self) -> serde_json::Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> serde_json::Result<S::Value> {
        seed.deserialize(&mut self.data())
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> serde_json::Result<V::Value> {
        Err(de::Error::custom("an event's data is an object, so its variant cannot be a tuple"))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], visitor: V) -> serde_json::Result<V::Value> {
        self.data().deserialize_map(visitor)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::NewEvent;

    #[derive(Debug, PartialEq, Deserialize)]
    enum Door {
        Opened { width: u8 },
        Closed,
    }

    impl Events for Door {
        const CATEGORY: &str = "door";

        fn upcast(stored: &Event) -> Result<Option<Self>, Unreadable> {
            Ok((stored.kind == "FlungOpen").then_some(Self::Opened { width: 255 }))
        }
    }

    fn decode(kind: &str, data: serde_json::Value) -> Result<Option<Door>, Unreadable> {
        NewEvent::new(kind, &data).unwrap().stored_at("door-1", 1).decode()
    }

    #[test]
    fn unknown_types_and_fields_are_passed_over() {
        assert_eq!(decode("Painted", json!({"width": "wide"})), Ok(None));
        assert_eq!(decode("Closed", json!({"by": "wind"})), Ok(Some(Door::Closed)));
        assert_eq!(decode("Opened", json!({"width": 3, "by": []})), Ok(Some(Door::Opened { width: 3 })));
    }

    #[test]
    fn an_old_shape_is_upcast() {
        assert_eq!(decode("FlungOpen", json!({})), Ok(Some(Door::Opened { width: 255 })));
    }

    #[test]
    fn an_unreadable_event_names_its_field() {
        let Unreadable(reason) = decode("Opened", json!({"width": "wide"})).unwrap_err();
        assert!(reason.starts_with("Opened.width: invalid type"), "{reason}");
    }
}
