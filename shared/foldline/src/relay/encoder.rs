use foldline_avro::Encoder;
use foldline_engine::{Error, Result};
use foldline_postgres::schemas::Schema;

use crate::Servers;

/// An encoder for all the store's schemas, under the ids that readers will look up. Also returns the newest schema's id.
pub(super) async fn load(servers: &Servers) -> Result<(Encoder, Option<i32>)> {
    let common = crate::schemas::add_common(&servers.store).await?;
    let mut schemas = Vec::new();
    for schema in servers.store.schemas().await? {
        schemas.push((published_id(servers, &schema).await?, schema));
    }
    let [untyped, stub] = common.map(|own| schemas.iter().find(|(_, schema)| schema.id == own).and_then(|(id, _)| *id));
    let reused =
        || Error::transient("the schema registry now gives ids that it once gave to other schemas; restore its data");
    let mut encoder = Encoder::new(untyped.ok_or_else(reused)?, stub.ok_or_else(reused)?);
    for (id, schema) in &schemas {
        if let (Some(id), Some(category), Some(kind)) = (id, &schema.category, &schema.kind) {
            encoder.add(category, kind, *id, &schema.record_schema).map_err(Error::fatal)?;
        }
    }
    Ok((encoder, schemas.last().map(|(_, schema)| schema.id)))
}

/// `None` if records were once published under that id with another schema, which readers may still have in mind.
async fn published_id(servers: &Servers, schema: &Schema) -> Result<Option<u32>> {
    let id = match &servers.registry {
        Some(registry) => {
            let subject = foldline_avro::subject(&schema.record_schema).map_err(Error::fatal)?;
            registry.register(&subject, &schema.record_schema).await?
        }
        None => schema.id.unsigned_abs(),
    };
    let stored_id = i32::try_from(id).map_err(Error::transient)?;
    let earlier = servers.store.schemas_published_as(stored_id).await?;
    if earlier.iter().any(|earlier| !foldline_avro::same_schema(earlier, &schema.record_schema)) {
        tracing::warn!(id, kind = schema.kind, "the schema id once meant another schema, so these events go untyped");
        return Ok(None);
    }
    servers.store.note_registry_id(stored_id, schema.id).await.map(|()| Some(id))
}
