//! A record schema, made ready for reading and writing.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{RecordField, ResolvedSchema};
use apache_avro::writer::datum::GenericDatumWriter;

use crate::schema::{SchemaError, parse, stub_schema};
use crate::shape::Shapes;

/// What follows the fields that every record has.
pub(crate) enum Data<'s> {
    Typed(Shapes<'s>),
    Untyped,
    Stub,
}

pub(crate) struct Layout {
    pub data: Data<'static>,
    pub reader: GenericDatumReader<'static>,
    pub writer: GenericDatumWriter<'static>,
}

impl Layout {
    /// Each distinct schema is kept for the life of the process: the reader and the writer borrow it, and serde takes
    /// an enum's symbol only as a `&'static str`. A schema that is refused is not kept.
    pub fn of(record_schema: &str) -> Result<&'static Self, SchemaError> {
        static KEPT: Mutex<BTreeMap<String, &'static Layout>> = Mutex::new(BTreeMap::new());
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(layout) = kept.get(record_schema) {
            return Ok(layout);
        }
        let schema = parse(record_schema)?;
        data_of(&schema)?;
        ResolvedSchema::new(&schema)?;
        let schema: &'static Schema = Box::leak(schema.into());
        let layout = Box::leak(Box::new(Self {
            data: data_of(schema)?,
            reader: GenericDatumReader::builder(schema).build()?,
            writer: GenericDatumWriter::builder(schema).build()?,
        }));
        kept.insert(record_schema.into(), layout);
        Ok(layout)
    }
}

/// Fields are read by position, so any other record is refused here rather than misread later.
fn data_of(schema: &Schema) -> Result<Data<'_>, SchemaError> {
    let refusal = |cause: &str| SchemaError(format!("not the schema of a Foldline record: {cause}"));
    let stub = parse(&stub_schema())?;
    let mut fields = fields_of(schema).iter();
    for expected in fields_of(&stub) {
        if !fields.next().is_some_and(|field| field.name == expected.name && field.schema == expected.schema) {
            return Err(refusal(&format!("the field {} is missing, out of place or of another type", expected.name)));
        }
    }
    match fields.as_slice() {
        [] => Ok(Data::Stub),
        [data] if data.name == "data" => match &data.schema {
            Schema::String => Ok(Data::Untyped),
            typed => Shapes::of(typed).map(Data::Typed),
        },
        _ => Err(refusal("only data may follow metadata")),
    }
}

fn fields_of(schema: &Schema) -> &[RecordField] {
    match schema {
        Schema::Record(record) => &record.fields,
        _ => &[],
    }
}
