use std::collections::BTreeMap;

use foldline::engine::{Change, Entry, Generation, Mark, Page, Sink, async_trait};
use foldline::tokio::sync::Mutex;
use foldline::{Error, Result, Uuid};

/// The least that a sink can be: one projection's views in a map, rebuilt in place.
///
/// A restart loses the marks with the views, which is how Foldline knows to fill it again.
#[derive(Default)]
pub struct Board(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// For each id, the generation that wrote it last, and what it wrote.
    entries: BTreeMap<String, (u64, Entry)>,
    marks: BTreeMap<u64, BTreeMap<Uuid, Mark>>,
}

impl Contents {
    fn apply(&mut self, generation: u64, Change { id, version, view, repairs, .. }: Change) {
        let stored = self.entries.get(&id).map_or((0, 0), |(generation, entry)| (*generation, entry.version));
        let is_newer = version > 0 && version >= stored.1 && (generation, version) != stored;
        if generation >= stored.0 && (is_newer || repairs == Some(stored.1)) {
            match version {
                0 => self.entries.remove(&id),
                _ => self.entries.insert(id, (generation, Entry { version, view, sums: None })),
            };
        }
    }
}

#[async_trait]
impl Sink for Board {
    async fn write(&self, generation: &Generation, changes: &[Change], mark: &Mark) -> Result<()> {
        let mut contents = self.0.lock().await;
        let marks = contents.marks.entry(generation.number).or_default();
        let count = marks.get(&mark.writer).map_or(0, |stored| stored.count);
        if count + 1 < mark.count {
            return Err(Error::conflict("the board has lost writes"));
        } else if mark.count >= count {
            marks.insert(mark.writer, mark.clone());
        }
        changes.iter().for_each(|change| contents.apply(generation.number, change.clone()));
        Ok(())
    }

    async fn marks(&self, generation: &Generation) -> Result<Option<Vec<Mark>>> {
        let contents = self.0.lock().await;
        Ok(Some(contents.marks.get(&generation.number).into_iter().flat_map(BTreeMap::values).cloned().collect()))
    }

    async fn is_superseded(&self, generation: &Generation) -> Result<bool> {
        Ok(self.0.lock().await.marks.range(generation.number + 1..).any(|(_, marks)| !marks.is_empty()))
    }

    async fn forget_marks(&self, generation: &Generation, writers: &[Uuid]) -> Result<()> {
        self.0.lock().await.marks.entry(generation.number).or_default().retain(|writer, _| !writers.contains(writer));
        Ok(())
    }

    async fn read(&self, _: &Generation, ids: &[String]) -> Result<Vec<Entry>> {
        let contents = self.0.lock().await;
        Ok(ids.iter().map(|id| contents.entries.get(id).cloned().unwrap_or_default().1).collect())
    }

    async fn ids(&self, _: &Generation, _: Option<String>) -> Result<Page> {
        Ok(Page { ids: self.0.lock().await.entries.keys().cloned().collect(), next: None })
    }
}
