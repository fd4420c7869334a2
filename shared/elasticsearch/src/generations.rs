//! Makes, fences, serves and deletes the indices of generations.

use std::collections::BTreeMap;

use elasticsearch::indices::{
    IndicesAddBlockParts, IndicesCreateParts, IndicesDeleteParts, IndicesGetAliasParts, IndicesGetMappingParts,
    IndicesGetSettingsParts, IndicesPutSettingsParts,
};
use foldline_engine::{Class, Error, Generation, Generations, Result, async_trait};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::SearchSink;
use crate::client::Sent;
use crate::documents::visible;
use crate::error::blame_the_setup;
use crate::index::{MAKER, write_alias_of};

/// The member of a mapping's `_meta` that holds the name under which Foldline made the index.
const MADE_AS: &str = "foldline_index";
const WRITE_BLOCK: &str = "index.blocks.write";

#[derive(Deserialize)]
struct Acknowledgement {
    acknowledged: bool,
}

impl SearchSink {
    pub(crate) async fn create_generation(&self, generation: &Generation) -> Result<()> {
        let name = self.index.concrete(generation.number);
        let create = |folds_accents| self.create_index(&name, self.index.definition(generation, folds_accents));
        match create(self.index.folds_accents).await {
            Err(refusal) if refusal.class == Class::Fatal && self.index.folds_accents => {
                create(false).await?;
                tracing::warn!(index = name, cause = refusal.message, "searches will not ignore accents");
                Ok(())
            }
            created => created,
        }
    }

    /// Makes an index and its write alias, unless the maker in its definition has done so before.
    pub(crate) async fn create_index(&self, name: &str, mut definition: Value) -> Result<()> {
        let (indices, alias) = (self.client.api.indices(), write_alias_of(name));
        definition["aliases"] = json!({ &alias: { "is_write_index": true } });
        definition["mappings"]["_meta"][MADE_AS] = name.into();
        let sent = indices.create(IndicesCreateParts::Index(name)).body(&definition).send().await;
        if self.acknowledged(sent, "resource_already_exists_exception").await? {
            return self.leave_templates_aliases(name).await;
        }
        match self.makers(&[name]).await?.get(name) {
            None => Err(self.client.trouble(&format!("deleted {name} while it was being created"))),
            Some(maker) if *maker != definition["mappings"]["_meta"][MAKER] => {
                Err(self.taken(&format!("an index {name} that this projection did not make")))
            }
            Some(_) => {
                self.change_aliases(json!([{ "add": { "index": name, "alias": alias, "is_write_index": true } }])).await
            }
        }
    }

    /// An application's template for `orders-*` would put a new index behind the application's own alias.
    async fn leave_templates_aliases(&self, index: &str) -> Result<()> {
        let remove = |alias| json!({ "remove": { "index": index, "alias": alias } });
        let actions = Vec::from_iter(self.users_aliases(index).await?.into_iter().map(remove));
        if actions.is_empty() { Ok(()) } else { self.change_aliases(actions.into()).await }
    }

    /// Fails if a user has an alias on the index, which would go with it.
    pub(crate) async fn check_unaliased(&self, index: &str) -> Result<()> {
        match self.users_aliases(index).await?.first() {
            Some(alias) => {
                Err(self.client.trouble(&format!("keeps {index} for its alias {alias}; remove or move that")))
            }
            None => Ok(()),
        }
    }

    pub(crate) async fn delete_index(&self, index: &str) -> Result<()> {
        let sent = self.client.api.indices().delete(IndicesDeleteParts::Index(&[index])).send().await;
        self.acknowledged(sent, "index_not_found_exception").await.map(drop)
    }

    /// Fails if a name that readers use leads only to someone else's index. One that was added to it is no clash.
    pub(crate) async fn check_aliases(&self) -> Result<()> {
        for alias in [self.index.public_alias(), &self.index.unfiltered_alias()] {
            let behind = self.makers(&[alias]).await?;
            let is_own = behind.iter().any(|(index, maker)| self.is_generation(index, maker));
            match behind.keys().next().filter(|_| !is_own) {
                Some(index) if index == alias => {
                    return Err(self.taken(&format!("an index where the alias {alias} belongs")));
                }
                Some(index) => return Err(self.taken(&format!("an alias {alias} that leads to the index {index}"))),
                None => {}
            }
        }
        Ok(())
    }

    fn taken(&self, what: &str) -> Error {
        Error::fatal(format!(
            "{} has {what}: remove that, or use another index name or FOLDLINE_NAMESPACE",
            self.client
        ))
    }

    /// The indices that these names or patterns lead to, each with the projection that made it, or null.
    async fn makers(&self, names: &[&str]) -> Result<BTreeMap<String, Value>> {
        let indices = self.client.api.indices();
        let sent = indices.get_mapping(IndicesGetMappingParts::Index(names)).ignore_unavailable(true).send().await;
        let mappings: BTreeMap<String, Value> = self.client.reply(sent).await.map_err(blame_the_setup)?;
        let maker = |name: &str, meta: &Value| match &meta[MADE_AS] {
            // A clone inherits the mapping.
            Value::String(original) if original != name => Value::Null,
            _ => meta[MAKER].clone(),
        };
        Ok(mappings.iter().map(|(name, index)| (name.clone(), maker(name, &index["mappings"]["_meta"]))).collect())
    }

    /// A user's index may fit the pattern too, as `orders-global` does.
    fn is_generation(&self, index: &str, maker: &Value) -> bool {
        maker.is_string() && self.index.number_of(index).is_some()
    }

    /// The indices of all generations, each with the projection that made it.
    pub(crate) async fn generation_indices(&self) -> Result<BTreeMap<String, Value>> {
        let mut found = self.makers(&[&self.index.concrete('*')]).await?;
        found.retain(|index, maker| self.is_generation(index, maker));
        Ok(found)
    }

    async fn users_aliases(&self, index: &str) -> Result<Vec<String>> {
        let own = [self.index.public_alias().into(), self.index.unfiltered_alias(), write_alias_of(index)];
        let all = self.aliases_of(index).await?.remove(index).unwrap_or_default();
        Ok(all.into_iter().map(|(alias, _)| alias).filter(|alias| !own.contains(alias)).collect())
    }

    /// The aliases of each index that fits the pattern.
    async fn aliases_of(&self, pattern: &str) -> Result<BTreeMap<String, Map<String, Value>>> {
        #[derive(Deserialize)]
        struct Aliased {
            aliases: Map<String, Value>,
        }
        let (indices, patterns) = (self.client.api.indices(), [pattern]);
        let sent = indices.get_alias(IndicesGetAliasParts::Index(&patterns)).ignore_unavailable(true).send().await;
        let found: BTreeMap<String, Aliased> = self.client.reply(sent).await.map_err(blame_the_setup)?;
        Ok(found.into_iter().map(|(index, its)| (index, its.aliases)).collect())
    }

    async fn is_blocked(&self, name: &str) -> Result<bool> {
        let (indices, names) = (self.client.api.indices(), [name]);
        let request = indices.get_settings(IndicesGetSettingsParts::IndexName(&names, &[WRITE_BLOCK]));
        let sent = request.flat_settings(true).ignore_unavailable(true).send().await;
        let settings: Value = self.client.reply(sent).await.map_err(blame_the_setup)?;
        Ok(settings[name]["settings"][WRITE_BLOCK] == "true")
    }

    async fn change_aliases(&self, actions: Value) -> Result<()> {
        let sent = self.client.api.indices().update_aliases().body(json!({ "actions": actions })).send().await;
        if self.acknowledged(sent, "invalid_alias_name_exception").await? {
            return Ok(());
        }
        Err(self.taken(&format!("an index where an alias that starts with {} belongs", self.index.public_alias())))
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
        let (name, own) = (self.index.concrete(generation.number), self.generation_indices().await?);
        let mut aliases = self.aliases_of(&self.index.concrete('*')).await?;
        aliases.retain(|index, _| own.contains_key(index));
        let mut actions = Vec::new();
        for (alias, definition) in [(public, json!({ "filter": visible() })), (&unfiltered, json!({}))] {
            let others = aliases.iter().filter(|(index, its)| **index != name && its.contains_key(alias));
            actions.extend(others.map(|(index, _)| json!({ "remove": { "index": index, "alias": alias } })));
            if aliases.get(&name).and_then(|its| its.get(alias)) != Some(&definition) {
                let mut add = definition;
                (add["index"], add["alias"]) = (name.as_str().into(), alias.into());
                actions.push(json!({ "add": add }));
            }
        }
        // Housekeeping calls this too, and a refresh under load is costly.
        if actions.is_empty() {
            return Ok(());
        }
        self.check_aliases().await?;
        // Readers must not find less after the switch than before it.
        self.refresh(&name).await?;
        self.change_aliases(actions.into()).await
    }

    async fn retain(&self, projection: &str, numbers: &[u64]) -> Result<()> {
        let mut outcome = Ok(());
        for (index, maker) in self.generation_indices().await? {
            if maker == projection && self.index.number_of(&index).is_some_and(|number| !numbers.contains(&number)) {
                match self.check_unaliased(&index).await {
                    Ok(()) => self.delete_index(&index).await?,
                    kept => outcome = kept,
                }
            }
        }
        outcome
    }
}
