//! A data schema, reduced to the types that JSON can hold, with its references resolved.

use apache_avro::Schema;
use apache_avro::schema::{EnumSchema, Name, RecordField, RecordSchema, SchemaKind, UuidSchema};
use foldhash::HashMap;

use crate::SchemaError;

#[derive(Clone)]
pub(crate) enum Shape<'s> {
    Null,
    Boolean,
    /// An int, or a logical type on one.
    Int(SchemaKind),
    /// A long, or a logical type on one.
    Long(SchemaKind),
    Float,
    Double,
    String,
    Uuid,
    Enum(&'s EnumSchema),
    Array(Box<Self>),
    Map(Box<Self>),
    Union(Vec<Self>),
    /// A place in [`Shapes::records`], since a record may contain itself.
    Record(usize),
}

pub(crate) struct Record<'s> {
    pub schema: &'s RecordSchema,
    pub fields: Vec<Field<'s>>,
    pub positions: HashMap<&'s str, usize>,
}

pub(crate) struct Field<'s> {
    pub schema: &'s RecordField,
    pub shape: Shape<'s>,
    /// The JSON that is written when the member is absent.
    pub filler: Option<String>,
}

#[derive(Default)]
pub(crate) struct Shapes<'s> {
    pub records: Vec<Record<'s>>,
    named: HashMap<&'s Name, Shape<'s>>,
}

impl<'s> Shapes<'s> {
    /// The record that is `data` itself.
    pub const ROOT: Shape<'s> = Shape::Record(0);

    pub fn of(data: &'s Schema) -> Result<Self, SchemaError> {
        let Schema::Record(record) = data else {
            return Err(SchemaError(format!("data: the schema must be a record, and it is {}", type_name(data))));
        };
        let mut shapes = Self::default();
        shapes.record(record, "data")?;
        Ok(shapes)
    }

    fn shape(&mut self, schema: &'s Schema, path: &str) -> Result<Shape<'s>, SchemaError> {
        Ok(match schema {
            Schema::Null => Shape::Null,
            Schema::Boolean => Shape::Boolean,
            Schema::Int | Schema::Date | Schema::TimeMillis => Shape::Int(schema.into()),
            Schema::Long
            | Schema::TimeMicros
            | Schema::TimestampMillis
            | Schema::TimestampMicros
            | Schema::TimestampNanos
            | Schema::LocalTimestampMillis
            | Schema::LocalTimestampMicros
            | Schema::LocalTimestampNanos => Shape::Long(schema.into()),
            Schema::Float => Shape::Float,
            Schema::Double => Shape::Double,
            Schema::String => Shape::String,
            Schema::Uuid(UuidSchema::String) => Shape::Uuid,
            Schema::Enum(symbols) => self.named.entry(&symbols.name).or_insert(Shape::Enum(symbols)).clone(),
            Schema::Array(array) => Shape::Array(self.shape(&array.items, path)?.into()),
            Schema::Map(map) => Shape::Map(self.shape(&map.types, path)?.into()),
            Schema::Union(union) => {
                Shape::Union(union.variants().iter().map(|branch| self.shape(branch, path)).collect::<Result<_, _>>()?)
            }
            Schema::Record(record) => self.record(record, path)?,
            Schema::Ref { name } => {
                let unknown = || SchemaError(format!("{path}: the type {name} is not defined in the data's schema"));
                self.named.get(name).ok_or_else(unknown)?.clone()
            }
            Schema::Bytes
            | Schema::Fixed(_)
            | Schema::Decimal(_)
            | Schema::BigDecimal
            | Schema::Duration(_)
            | Schema::Uuid(_) => {
                let name = type_name(schema);
                return Err(SchemaError(format!("{path}: {name} has no exact JSON form here; use a string")));
            }
        })
    }

    fn record(&mut self, schema: &'s RecordSchema, path: &str) -> Result<Shape<'s>, SchemaError> {
        // These make apache-avro read a record as something other than an object.
        if let Some(attribute) = schema.attributes.keys().find(|key| key.starts_with("org.apache.avro.rust.")) {
            return Err(SchemaError(format!("{path}: the attribute {attribute} is not supported")));
        }
        let index = self.records.len();
        let positions = schema.fields.iter().enumerate().map(|(position, field)| (&*field.name, position)).collect();
        self.records.push(Record { schema, fields: Vec::new(), positions });
        self.named.insert(&schema.name, Shape::Record(index));
        for field in &schema.fields {
            let shape = self.shape(&field.schema, &format!("{path}.{}", field.name))?;
            let nullable = field.is_nullable() || matches!(shape, Shape::Null);
            let filler = field.default.as_ref().map(ToString::to_string).or(nullable.then(|| "null".into()));
            self.records[index].fields.push(Field { schema: field, shape, filler });
        }
        Ok(Shape::Record(index))
    }
}

fn type_name(schema: &Schema) -> String {
    format!("{:?}", SchemaKind::from(schema)).to_lowercase()
}
