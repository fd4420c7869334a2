use foldline_engine::Generation;
use serde_json::{Value, json};

use crate::documents::HIDDEN;

/// The member of a mapping's `_meta` that names the projection which made the index.
pub(crate) const MAKER: &str = "foldline_projection";

/// What a user says about a search model: its name, and which fields of the view can be searched.
///
/// ```
/// # use foldline_elasticsearch::Index;
/// # use serde_json::json;
/// Index::new("guests", json!({ "name": { "type": "text" }, "room": { "type": "keyword" } }));
/// ```
///
/// A change takes effect in the next generation, so raise the projection's version with it, or rebuild.
#[derive(Clone, Debug)]
pub struct Index {
    name: String,
    properties: Value,
    settings: Value,
    pub(crate) folds_accents: bool,
}

impl Index {
    /// `name` is the alias that readers use, and `properties` is that member of a mapping. Fields that it leaves out
    /// are kept in `_source`, and never change the mapping.
    pub fn new(name: impl Into<String>, properties: Value) -> Self {
        Self { name: name.into(), properties, settings: json!({}), folds_accents: false }
    }

    /// Index settings, such as `{"number_of_shards": 3}`, without the `index.` prefix.
    ///
    /// Unless they say otherwise there is one replica, or none while the cluster has one node, and segments
    /// are merged later than is usual.
    /// From Elasticsearch 9.2, a view with a vector needs `"mapping.exclude_source_vectors": false` to be verified.
    pub fn settings(self, settings: Value) -> Self {
        Self { settings, ..self }
    }

    /// Has text fields ignore accents and apostrophes, so that `creme` finds `Crème`, and `women's` or `womens` finds
    /// `Women’s`. It sets the index's default analyzer, unless [`Index::settings`] has an `analysis` of its own.
    ///
    /// Every usual distribution has the filters for it. One that lacks them gets the standard analyzer, and a warning.
    pub fn ignoring_accents(self) -> Self {
        Self { folds_accents: true, ..self }
    }

    pub(crate) fn in_namespace(self, namespace: Option<&str>) -> Self {
        let name = namespace.map_or_else(|| self.name.clone(), |namespace| format!("{namespace}-{}", self.name));
        Self { name, ..self }
    }

    pub(crate) fn public_alias(&self) -> &str {
        &self.name
    }

    pub(crate) fn unfiltered_alias(&self) -> String {
        format!("{}-unfiltered", self.name)
    }

    pub(crate) fn concrete(&self, number: impl std::fmt::Display) -> String {
        format!("{}-g{number}", self.name)
    }

    /// The inverse of [`Self::concrete`].
    pub(crate) fn number_of(&self, concrete: &str) -> Option<u64> {
        concrete.strip_prefix(&self.concrete(""))?.parse().ok().filter(|number| self.concrete(number) == concrete)
    }

    pub(crate) fn write_alias(&self, generation: &Generation) -> String {
        write_alias_of(&self.concrete(generation.number))
    }

    pub(crate) fn claim_index(&self) -> String {
        format!("{}-owner", self.name)
    }

    /// The body of the request that creates that index. No projection can have the name that it gives as its maker.
    pub(crate) fn claim_definition(&self) -> Value {
        json!({
            "mappings": { "_meta": { MAKER: "(claim)" }, "dynamic": false },
            "settings": { "number_of_shards": 1, "auto_expand_replicas": "0-1" },
        })
    }

    /// The body of the request that creates a generation's index.
    pub(crate) fn definition(&self, generation: &Generation, folds_accents: bool) -> Value {
        // Anything but an object is left for the server to refuse.
        let (mut properties, mut settings) = (self.properties.clone(), self.settings.clone());
        if let Some(properties) = properties.as_object_mut() {
            properties.insert(HIDDEN.into(), json!({ "type": "keyword" }));
        }
        if let Some(settings) = settings.as_object_mut() {
            if !settings.contains_key("number_of_replicas") {
                settings.entry("auto_expand_replicas").or_insert("0-1".into());
            }
            // Each write replaces whole documents and a mark. With the defaults, merging would never stop.
            settings.entry("merge.policy.deletes_pct_allowed").or_insert(40.into());
            settings.entry("merge.policy.segments_per_tier").or_insert(30.into());
            // The version of a deleted document would otherwise turn its repair away for a minute. Views that
            // disappear do not rely on it: they leave tombstones.
            settings.insert("gc_deletes".into(), "-1".into());
            if folds_accents {
                settings.entry("analysis").or_insert_with(accent_folding);
            }
        }
        json!({
            "mappings": {
                "_meta": { MAKER: generation.projection },
                "dynamic": false,
                "properties": properties,
            },
            "settings": settings,
        })
    }
}

pub(crate) fn write_alias_of(index: &str) -> String {
    format!("{index}-write")
}

fn accent_folding() -> Value {
    // `asciifolding` straightens a curly apostrophe, and leaves an accent that is a character of its own.
    let marks = json!({ "type": "pattern_replace", "pattern": r"['\u02bc\u0300-\u036f]", "replacement": "" });
    let filters = ["lowercase", "asciifolding", "foldline_marks"];
    json!({
        "filter": { "foldline_marks": marks },
        "analyzer": { "default": { "type": "custom", "tokenizer": "standard", "filter": filters } },
    })
}
