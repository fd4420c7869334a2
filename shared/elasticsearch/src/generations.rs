//! Makes, fences, serves and deletes the indices of generations.

use std::collections::BTreeMap;

use elasticsearch::indices::{
    IndicesAddBlockParts, IndicesCreateParts, IndicesDeleteParts, IndicesGetAliasParts, IndicesGetMappingParts,
    IndicesGetSettingsParts, IndicesPutSettingsParts,
};
use foldline_engine::{Error, Generation, Generations, Result, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::SearchSink;
use crate::client::Sent;
use crate::documents::visible;
use crate::error::blame_the_setup;

const WRITE_BLOCK: &str = "index.blocks.write";

#[derive(Deserialize)]
struct Acknowledgement {
    acknowledged: bool,
}

impl SearchSink {
    pub(crate) async fn create_index(&self, generation: &Generation) -> Result<()> {
        let (name, indices) = (self.index.concrete(generation.number), self.client.api.indices());
        let sent =
            indices.create(IndicesCreateParts::Index(&name)).body(self.index.definition(generation)).send().await;
        if self.acknowledged(sent, "resource_already_exists_exception").await? {
            return Ok(());
        }
        match self.owners(&name).await?.get(&name) {
            None => return Err(self.client.trouble(&format!("deleted {name} while it was being created"))),
            Some(owner) if *owner == generation.projection => {}
            Some(_) => {
                let Generation { projection, .. } = generation;
                return Err(Error::fatal(format!(
                    "{} has an index {name} that the projection {projection} did not make: \
                     delete it, or use another index name or FOLDLINE_NAMESPACE",
                    self.client
                )));
            }
        }
        let alias = self.index.write_alias(generation);
        self.change_aliases(json!([{ "add": { "index": name, "alias": alias, "is_write_index": true } }])).await
    }

    /// The indices that match a pattern, each with the projection that made it, or null.
    async fn owners(&self, pattern: &str) -> Result<BTreeMap<String, Value>> {
        let (indices, patterns) = (self.client.api.indices(), [pattern]);
        let sent = indices.get_mapping(IndicesGetMappingParts::Index(&patterns)).ignore_unavailable(true).send().await;
        let mappings: BTreeMap<String, Value> = self.client.reply(sent).await.map_err(blame_the_setup)?;
        let owner = |index: Value| index["mappings"]["_meta"]["foldline_projection"].clone();
        Ok(mappings.into_iter().map(|(name, index)| (name, owner(index))).collect())
    }

    async fn is_blocked(&self, name: &str) -> Result<bool> {
        let (indices, names) = (self.client.api.indices(), [name]);
        let request = indices.get_settings(IndicesGetSettingsParts::IndexName(&names, &[WRITE_BLOCK]));
        let sent = request.flat_settings(true).ignore_unavailable(true).send().await;
        let settings: Value = self.client.reply(sent).await.map_err(blame_the_setup)?;
        Ok(settings[name]["settings"][WRITE_BLOCK] == "true")
    }

    /// Whether both public aliases name this index and no other generation's.
    async fn is_served(&self, name: &str) -> Result<bool> {
        let (indices, all) = (self.client.api.indices(), self.index.concrete('*'));
        let sent = indices.get_alias(IndicesGetAliasParts::Index(&[&all])).send().await;
        let found: BTreeMap<String, Value> = self.client.reply(sent).await.map_err(blame_the_setup)?;
        let names_it = |alias: &str, wanted: Value| {
            let holders = found.iter().filter_map(|(index, its)| Some((index.as_str(), its["aliases"].get(alias)?)));
            holders.eq([(name, &wanted)])
        };
        Ok(names_it(self.index.public_alias(), json!({ "filter": visible() }))
            && names_it(&self.index.unfiltered_alias(), json!({})))
    }

    async fn change_aliases(&self, actions: Value) -> Result<()> {
        let sent = self.client.api.indices().update_aliases().body(json!({ "actions": actions })).send().await;
        if self.acknowledged(sent, "invalid_alias_name_exception").await? {
            return Ok(());
        }
        let name = self.index.public_alias();
        Err(Error::fatal(format!(
            "{} has an index where the alias {name}, or one that starts with {name}-, belongs. A write by another \
             program creates one while the alias is missing: delete that index, or use another FOLDLINE_NAMESPACE",
            self.client
        )))
    }

    /// Whether a change to the cluster took effect on every node, or else met the one kind of refusal `expected`.
    async fn acknowledged(&self, sent: Sent, expected: &str) -> Result<bool> {
        match self.client.outcome(sent).await? {
            Ok(body) if self.client.parse::<Acknowledgement>(&body)?.acknowledged => Ok(true),
            Ok(_) => Err(self.client.trouble("has not confirmed a change to an index on every node")),
            Err(refusal) if refusal.cause.kind == expected => Ok(false),
            Err(refusal) => Err(blame_the_setup(self.client.refused(&refusal))),
        }
    }
}

#[async_trait]
impl Generations for SearchSink {
    async fn fence(&self, generation: &Generation, fenced: bool) -> Result<()> {
        let (name, indices) = (self.index.concrete(generation.number), self.client.api.indices());
        let names = [name.as_str()];
        if !fenced && !self.is_blocked(&name).await? {
            return Ok(());
        }
        // Unlike the setting, this call waits for the writes that are under way. If it fails halfway, it leaves a block
        // that the setting cannot lift, so it is also the first step of lifting one.
        let sent = indices.add_block(IndicesAddBlockParts::IndexBlock(&names, "write")).send().await;
        if self.acknowledged(sent, "index_not_found_exception").await? && !fenced {
            let request = indices.put_settings(IndicesPutSettingsParts::Index(&names));
            let sent = request.body(json!({ WRITE_BLOCK: false })).send().await;
            self.acknowledged(sent, "index_not_found_exception").await?;
        }
        Ok(())
    }

    async fn serve(&self, generation: &Generation) -> Result<()> {
        let (public, unfiltered) = (self.index.public_alias(), self.index.unfiltered_alias());
        let (name, all) = (self.index.concrete(generation.number), self.index.concrete('*'));
        // Housekeeping calls this too, and a refresh under load is costly.
        if self.is_served(&name).await? {
            return Ok(());
        }
        // Readers must not find less after the switch than before it.
        self.refresh(&name).await?;
        self.change_aliases(json!([
            { "remove": { "index": all, "aliases": [public, unfiltered] } },
            { "add": { "index": name, "alias": public, "filter": visible() } },
            { "add": { "index": name, "alias": unfiltered } },
        ]))
        .await
    }

    async fn retain(&self, projection: &str, numbers: &[u64]) -> Result<()> {
        for (name, owner) in self.owners(&self.index.concrete('*')).await? {
            if owner == projection && self.index.number_of(&name).is_some_and(|number| !numbers.contains(&number)) {
                let sent = self.client.api.indices().delete(IndicesDeleteParts::Index(&[&name])).send().await;
                self.acknowledged(sent, "index_not_found_exception").await?;
            }
        }
        Ok(())
    }
}
