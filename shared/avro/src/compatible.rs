//! Avro's rules of schema resolution, as a check.
//!
//! apache-avro has one, but it names no field when only some values would fail, and lets a time change its unit.

use apache_avro::schema::{Aliases, EnumSchema, Name, SchemaKind};
use foldhash::HashSet;

use crate::schema::{SchemaError, parse};
use crate::shape::{Record, Shape, Shapes};

/// Checks that a reader on any of the `earlier` data schemas can read all that `new` writes, and the other way round.
///
/// `earlier` is oldest first. The error names the field, and the version (from 1) that it breaks with.
pub fn check_compatible(earlier: &[&str], new: &str) -> Result<(), SchemaError> {
    let new = parse(new)?;
    let new = Shapes::of(&new)?;
    for (version, old) in (1..).zip(earlier) {
        let old = parse(old)?;
        let old = Shapes::of(&old)?;
        can_read(&new, &old)
            .map_err(|cause| SchemaError(format!("the new schema could not read version {version}: {cause}")))?;
        can_read(&old, &new)
            .map_err(|cause| SchemaError(format!("version {version} could not read the new schema: {cause}")))?;
    }
    Ok(())
}

fn can_read(reader: &Shapes<'_>, writer: &Shapes<'_>) -> Result<(), String> {
    Resolution { reader, writer, seen: HashSet::default() }.check(&Shapes::ROOT, &Shapes::ROOT, "data")
}

struct Resolution<'a> {
    reader: &'a Shapes<'a>,
    writer: &'a Shapes<'a>,
    /// Pairs of records that are checked or being checked, since a record may contain itself.
    seen: HashSet<(usize, usize)>,
}

impl Resolution<'_> {
    fn check(&mut self, reader: &Shape<'_>, writer: &Shape<'_>, path: &str) -> Result<(), String> {
        if let Shape::Union(branches) = writer {
            return branches.iter().try_for_each(|branch| self.check(reader, branch, path));
        }
        let branches = match reader {
            Shape::Union(branches) => branches,
            single => std::slice::from_ref(single),
        };
        let Some(reader) = branches.iter().find(|branch| self.matches(branch, writer)) else {
            let expected: Vec<_> = branches.iter().map(|branch| describe(self.reader, branch)).collect();
            let written = describe(self.writer, writer);
            return Err(format!("{path} may be written as {written}, but is read as {}", expected.join(" or ")));
        };
        match (reader, writer) {
            (Shape::Array(reader), Shape::Array(writer)) | (Shape::Map(reader), Shape::Map(writer)) => {
                self.check(reader, writer, path)
            }
            (Shape::Enum(reader), Shape::Enum(writer)) => check_symbols(reader, writer, path),
            (&Shape::Record(reader), &Shape::Record(writer)) if self.seen.insert((reader, writer)) => {
                self.check_fields(&self.reader.records[reader], &self.writer.records[writer], path)
            }
            _ => Ok(()),
        }
    }

    /// Whether a reader would choose this type for what was written, before it looks inside.
    fn matches(&self, reader: &Shape<'_>, writer: &Shape<'_>) -> bool {
        match (reader, writer) {
            (Shape::Int(reader), Shape::Int(writer)) | (Shape::Long(reader), Shape::Long(writer)) => reader == writer,
            (Shape::Long(SchemaKind::Long), Shape::Int(SchemaKind::Int))
            | (Shape::Float | Shape::Double, Shape::Int(SchemaKind::Int) | Shape::Long(SchemaKind::Long))
            | (Shape::Double, Shape::Float)
            | (Shape::String, Shape::Uuid) => true,
            (Shape::Enum(reader), Shape::Enum(writer)) => answers_to(&reader.name, &reader.aliases, &writer.name),
            (&Shape::Record(reader), &Shape::Record(writer)) => {
                let reader = self.reader.records[reader].schema;
                answers_to(&reader.name, &reader.aliases, &self.writer.records[writer].schema.name)
            }
            _ => std::mem::discriminant(reader) == std::mem::discriminant(writer),
        }
    }

    fn check_fields(&mut self, reader: &Record<'_>, writer: &Record<'_>, path: &str) -> Result<(), String> {
        for field in &reader.fields {
            let path = format!("{path}.{}", field.schema.name);
            let mut names = std::iter::once(&field.schema.name).chain(&field.schema.aliases);
            match names.find_map(|name| writer.positions.get(name.as_str())) {
                Some(&position) => self.check(&field.shape, &writer.fields[position].shape, &path)?,
                None if field.schema.default.is_some() => {}
                None => return Err(format!("{path} is not written, and has no default")),
            }
        }
        Ok(())
    }
}

fn check_symbols(reader: &EnumSchema, writer: &EnumSchema, path: &str) -> Result<(), String> {
    match writer.symbols.iter().find(|symbol| !reader.symbols.contains(symbol)) {
        Some(symbol) if reader.default.is_none() => {
            Err(format!("{path} may be written as {symbol}, but the reader's enum has no such symbol and no default"))
        }
        _ => Ok(()),
    }
}

fn answers_to(name: &Name, aliases: &Aliases, written: &Name) -> bool {
    name.name() == written.name() || aliases.iter().flatten().any(|alias| alias.name() == written.name())
}

fn describe(shapes: &Shapes<'_>, shape: &Shape<'_>) -> String {
    match shape {
        Shape::Null => "null".into(),
        Shape::Boolean => "boolean".into(),
        Shape::Int(SchemaKind::Int) => "int".into(),
        Shape::Long(SchemaKind::Long) => "long".into(),
        Shape::Int(logical) | Shape::Long(logical) => format!("{logical:?}"),
        Shape::Float => "float".into(),
        Shape::Double => "double".into(),
        Shape::String => "string".into(),
        Shape::Uuid => "uuid".into(),
        Shape::Enum(schema) => format!("enum {}", schema.name.name()),
        Shape::Array(_) => "array".into(),
        Shape::Map(_) => "map".into(),
        Shape::Union(_) => "union".into(),
        Shape::Record(index) => format!("record {}", shapes.records[*index].schema.name.name()),
    }
}
