use async_trait::async_trait;
use foldline_projection::{Sums, Uuid};

use crate::{Claims, Report, Result, Witness};

/// One filling of a read model. A rebuild makes a generation with a higher number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Generation {
    /// The projection's registered name: `[a-z][a-z0-9_]*`, at most 30 bytes.
    pub projection: String,
    /// Counts from 1. It may jump, after the store was restored.
    pub number: u64,
}

/// All that one stream shows at a version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The stream name after its first hyphen: any text of up to 200 bytes, without U+0000.
    pub id: String,
    /// The stream's version. It is 0 only in a repair, which then erases every trace of the id.
    pub version: u64,
    /// The view as JSON. `None` removes it from readers' sight, while its version stays.
    pub view: Option<String>,
    /// The stream's whole contribution to sums, not a difference.
    pub sums: Sums,
    /// Set in a repair: write even though the stored version is not lower, provided that it is still this one.
    /// An id that the sink does not hold has version 0.
    pub repairs: Option<u64>,
}

/// What a sink holds for one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// 0 if the engine has never written the id, even though someone may have put a view there.
    pub version: u64,
    /// What readers see, as JSON.
    pub view: Option<String>,
    /// The contribution that is counted at `version`. `None` if the sink keeps no sums, or they are at another version.
    pub sums: Option<Sums>,
}

/// How far one writer has got. It is stored with the data, so that losing data means losing marks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    /// New each time a writer starts, so two never share a mark.
    pub writer: Uuid,
    /// How many writes it has made, this one included.
    pub count: u64,
    /// An event no older than any that it has written. If the store lacks it, the store was rolled back.
    pub witness: Option<Witness>,
}

/// Some of a sink's stream ids.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// In any order. An id may come again on another page, and a page may be empty.
    pub ids: Vec<String>,
    /// The cursor of the next page, or `None` after the last.
    pub next: Option<String>,
}

/// Where a read model is kept. The test kit's conformance suite holds every sink to these comments.
///
/// Any call may be cancelled at an `await`, and may be repeated after it reported failure.
#[async_trait]
pub trait Sink: Send + Sync {
    /// Fails as fatal if a public name that the projection needs is taken by something that Foldline did not make.
    /// It writes nothing.
    async fn check_names(&self, _projection: &str) -> Result<()> {
        Ok(())
    }

    /// `Some` if other installations may reach the same names.
    fn claims(&self) -> Option<&dyn Claims> {
        None
    }

    /// Makes whatever storage the generation lacks, and keeps what exists. Several processes may call it at once.
    async fn create(&self, _generation: &Generation) -> Result<()> {
        Ok(())
    }

    /// Stores the changes and the mark durably, and atomically if the server can. No id comes twice in one call.
    ///
    /// - A change counts only if its version is above the stored one, or as [`Change::repairs`] allows.
    ///   Any other is dropped without an error.
    /// - If the writer's stored count (0 if it has none) is below `mark.count - 1`, the sink has lost writes: fail
    ///   with a conflict, and leave the stored mark alone. So too if the storage is missing or fenced.
    /// - If the content cannot be stored, fail as poison. The engine splits the batch to find the stream.
    async fn write(&self, generation: &Generation, changes: &[Change], mark: &Mark) -> Result<()>;

    /// How many bytes of events from a backlog of the high lane to fold for one write. A writer holds their states and views.
    fn batch_bytes(&self) -> usize {
        3 << 20
    }

    /// Every writer's latest mark, up to the last write. `None` if the storage is missing, wholly or in part.
    async fn marks(&self, generation: &Generation) -> Result<Option<Vec<Mark>>>;

    /// For a sink that is rebuilt in place: whether it holds a mark of a later generation, whose entries turn this
    /// one's changes away. That shows a store that was restored to before a rebuild.
    async fn is_superseded(&self, _generation: &Generation) -> Result<bool> {
        Ok(false)
    }

    /// Deletes the marks of writers that are long gone.
    async fn forget_marks(&self, generation: &Generation, writers: &[Uuid]) -> Result<()>;

    /// An entry for each id, in order, up to the last write. The version and view of one entry belong together.
    async fn read(&self, generation: &Generation, ids: &[String]) -> Result<Vec<Entry>>;

    /// Pages through every id that has a version. Where the storage is the sink's alone, views that were put there by
    /// hand count too, and a repair deletes them.
    async fn ids(&self, generation: &Generation, cursor: Option<String>) -> Result<Page>;

    /// The view that [`Sink::read`] would return after each change, for a sink that converts what it is given.
    async fn as_stored(&self, _generation: &Generation, changes: &[Change]) -> Result<Vec<Option<String>>> {
        Ok(changes.iter().map(|change| change.view.clone()).collect())
    }

    /// Checks what the sink derives from its entries, such as sums and sets, against those entries, and mends it
    /// if asked. Writes go on meanwhile, and must raise no false alarm.
    async fn audit(&self, _generation: &Generation, _repair: bool, _report: &mut Report) -> Result<()> {
        Ok(())
    }

    /// Makes every write so far visible to every kind of query.
    async fn flush(&self, _generation: &Generation) -> Result<()> {
        Ok(())
    }

    /// `Some` if each generation has storage of its own, so that one can fill while another serves.
    ///
    /// With `None`, generations share one storage and a rebuild happens in place. A change then counts if neither
    /// its generation nor its version is below the stored one, and at least one is above. Marks stay separate.
    fn generations(&self) -> Option<&dyn Generations> {
        None
    }
}

/// How a sink with separate storage for each generation switches readers between them.
#[async_trait]
pub trait Generations: Send + Sync {
    /// Makes writes to the generation fail with a conflict, or lets them through again. Reads go on. When it returns,
    /// no write is still under way. Missing storage is no error.
    async fn fence(&self, generation: &Generation, fenced: bool) -> Result<()>;

    /// Points the model's public names at this generation and no other, in one step. Safe to repeat.
    async fn serve(&self, generation: &Generation) -> Result<()>;

    /// Deletes the storage of every generation of the projection but these. With none, the public names go too.
    /// Storage that a user's own object rests on stays, and is named in an error.
    async fn retain(&self, projection: &str, numbers: &[u64]) -> Result<()>;
}
