use apache_avro::AvroResult;
use foldhash::HashMap;
use foldline_projection::{CompactString, Event, Uuid};
use serde::Serialize;

use crate::fit::fit;
use crate::layout::{Data, Layout};
use crate::{MAGIC, SchemaError, stub_schema, untyped_schema};

/// Writes events as record values, each under the newest schema of its type that it fits.
pub struct Encoder {
    untyped: Registered,
    stub: Registered,
    /// By category and then type, oldest first.
    typed: HashMap<CompactString, HashMap<CompactString, Vec<Registered>>>,
}

/// How an event was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    /// False if the event fitted no schema of its type, so that its `data` went as a string of JSON.
    pub typed: bool,
    /// What the record lacks for [`Decoder::decode`](crate::Decoder::decode) to give the event back, as in `0,3;1=2.50`.
    ///
    /// First come the ordinals of the members that the event lacked, and that were written as a default or null. Then
    /// comes each number that would come back spelled otherwise. A decoder of 0.1.0 refuses those and reads the store,
    /// whereas it would pass over a header of their own, and misread the record.
    pub absent: Option<String>,
}

struct Registered {
    id: u32,
    layout: &'static Layout,
}

impl Encoder {
    /// Takes the ids under which [`untyped_schema`] and [`stub_schema`] are registered.
    pub fn new(untyped_id: u32, stub_id: u32) -> Self {
        let built_in = |id, text: String| Registered { id, layout: Layout::of(&text).expect("the schema is built in") };
        Self {
            untyped: built_in(untyped_id, untyped_schema()),
            stub: built_in(stub_id, stub_schema()),
            typed: HashMap::default(),
        }
    }

    /// Makes a [`record_schema`](crate::record_schema) the newest of its event type. Add them oldest first.
    pub fn add(&mut self, category: &str, kind: &str, id: u32, record_schema: &str) -> Result<(), SchemaError> {
        let layout = Layout::of(record_schema)?;
        if !matches!(layout.data, Data::Typed(_)) {
            return Err(SchemaError(format!("data: the schema of {kind} in {category} must be a record")));
        }
        let versions = self.typed.entry(category.into()).or_default().entry(kind.into()).or_default();
        versions.retain(|version| version.id != id);
        versions.push(Registered { id, layout });
        Ok(())
    }

    /// Replaces the content of `out` with the event's record value.
    ///
    /// The event is typed only if nothing would be lost: no member is unknown or repeated, no number is rounded,
    /// and every date and time is one that stock clients can read.
    pub fn encode(&mut self, event: &Event, out: &mut Vec<u8>) -> Encoded {
        let versions = self.typed.get(event.category()).and_then(|kinds| kinds.get(&event.kind));
        for version in versions.into_iter().flatten().rev() {
            if let Data::Typed(shapes) = &version.layout.data
                && let Some((datum, absent)) = fit(shapes, &event.data)
                && version.write(event, Some(&datum), out).is_ok()
            {
                return Encoded { typed: true, absent: (!absent.is_empty()).then_some(absent) };
            }
        }
        self.untyped.write(event, Some(&event.data), out).expect("any event fits the untyped schema");
        Encoded { typed: false, absent: None }
    }

    /// Replaces the content of `out` with a small record that says only where the event is in the store.
    pub fn encode_stub(&mut self, event: &Event, out: &mut Vec<u8>) {
        self.stub.write(event, None::<&()>, out).expect("any event fits the stub schema");
    }
}

impl Registered {
    fn write(&self, event: &Event, data: Option<&impl Serialize>, out: &mut Vec<u8>) -> AvroResult<usize> {
        out.clear();
        out.push(MAGIC);
        out.extend(self.id.to_be_bytes());
        let mut id = Uuid::encode_buffer();
        let id = &*event.id.hyphenated().encode_lower(&mut id);
        let (stream, kind) = (event.stream.as_str(), event.kind.as_str());
        // The store counts versions in a bigint.
        let (version, micros) = (event.version.cast_signed(), event.occurred_at.as_microsecond());
        match data {
            Some(data) => {
                self.layout.writer.write_ser(out, &(stream, version, id, kind, micros, &event.metadata, data))
            }
            None => self.layout.writer.write_ser(out, &(stream, version, id, kind, micros, None::<&str>)),
        }
    }
}
