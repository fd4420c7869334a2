//! What the cases share: a sink, the generation under test, and one writer.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldline_engine::{Change, Class, Difference, Entry, Generation, Mark, Report, Result, Sink};
use foldline_projection::{Sums, Uuid};

use super::Options;
use crate::counter::{CounterView, TOTALS};

pub(super) struct Probe {
    pub sink: Arc<dyn Sink>,
    pub options: Options,
    pub generation: Generation,
    /// The mark of the last write that succeeded.
    pub mark: Mark,
}

pub(super) fn new_writer() -> Mark {
    Mark { writer: Uuid::new_v4(), count: 0, witness: None }
}

pub(super) fn next(mark: &Mark) -> Mark {
    Mark { count: mark.count + 1, ..*mark }
}

/// A stream with no view. At version 0, an id that the sink does not hold.
pub(super) fn hidden(id: &str, version: u64) -> Change {
    Change { id: id.into(), version, view: None, sums: Sums::default(), repairs: None }
}

pub(super) fn repairing(stored_version: u64, change: Change) -> Change {
    Change { repairs: Some(stored_version), ..change }
}

#[track_caller]
pub(super) fn assert_conflict(result: Result<()>, when: &str) {
    assert!(matches!(&result, Err(error) if error.class == Class::Conflict), "expected a conflict {when}: {result:?}");
}

impl Probe {
    pub fn new(sink: Arc<dyn Sink>, options: Options) -> Self {
        let generation = Generation { projection: options.projection.clone(), number: 0 };
        Self { sink, options, generation, mark: new_writer() }
    }

    /// Moves on to a new generation and a new writer, and returns the generation that it leaves.
    pub async fn next_generation(&mut self) -> Generation {
        let left = self.generation.clone();
        (self.generation.number, self.mark) = (left.number + 1, new_writer());
        let (one, other) = tokio::join!(self.sink.create(&self.generation), self.sink.create(&self.generation));
        one.and(other).expect("create, twice at once");
        left
    }

    pub async fn begin(&mut self) {
        self.next_generation().await;
        if let Some(generations) = self.sink.generations() {
            generations.serve(&self.generation).await.expect("serve");
            generations.retain(&self.options.projection, &[self.generation.number]).await.expect("retain");
        }
        assert_eq!(self.ids().await, BTreeSet::new(), "each case starts from an empty sink");
    }

    /// Audits what the case wrote, and erases it where the next generation would inherit it.
    pub async fn end(&mut self) {
        self.audit().await;
        if self.sink.generations().is_none() {
            let ids = Vec::from_iter(self.ids().await);
            let entries = self.read(&ids).await;
            let erasures = ids.iter().zip(entries).map(|(id, entry)| repairing(entry.version, hidden(id, 0)));
            self.mark = new_writer();
            self.write(&Vec::from_iter(erasures)).await;
        }
    }

    pub async fn audit(&self) {
        let mut report = Report::default();
        self.sink.audit(&self.generation, false, &mut report).await.expect("audit");
        assert_eq!(report.differences, [], "the audit found fault with what only the sink itself wrote");
    }

    /// A stream that shows this count, under a label that follows from it.
    pub fn shown(&self, id: &str, version: u64, count: i64) -> Change {
        self.labelled(id, version, ["even", "odd"][usize::from(count % 2 != 0)], count)
    }

    pub fn labelled(&self, id: &str, version: u64, label: &str, count: i64) -> Change {
        let view = serde_json::to_string(&CounterView { id: id.into(), label: label.into(), count });
        let mut change = Change { view: Some(view.expect("a view is JSON")), ..hidden(id, version) };
        if self.options.keeps_sums {
            change.sums.add(TOTALS, [label], (1, count));
        }
        change
    }

    pub async fn try_write(&mut self, changes: &[Change]) -> Result<()> {
        self.sink.write(&self.generation, changes, &next(&self.mark)).await?;
        self.mark.count += 1;
        Ok(())
    }

    pub async fn write(&mut self, changes: &[Change]) {
        self.try_write(changes).await.expect("write");
    }

    /// Writes changes that must all count.
    pub async fn accept(&mut self, changes: &[Change], why: &str) {
        self.write(changes).await;
        self.expect(changes, why).await;
    }

    pub async fn read(&self, ids: &[String]) -> Vec<Entry> {
        let entries = self.sink.read(&self.generation, ids).await.expect("read");
        assert_eq!(entries.len(), ids.len(), "read must return an entry for each id");
        entries
    }

    /// Asserts that the sink holds just what these changes say.
    pub async fn expect(&self, changes: &[Change], why: &str) {
        let entries = self.read(&Vec::from_iter(changes.iter().map(|change| change.id.clone()))).await;
        let views = self.sink.as_stored(&self.generation, changes).await.expect("as_stored");
        assert_eq!(views.len(), changes.len(), "as_stored must return a view for each change");
        for ((Change { id, version, view, sums, .. }, stored), entry) in changes.iter().zip(views).zip(entries) {
            assert_eq!(entry.version, *version, "{why}: the version of {id:?}");
            assert_eq!(stored.is_some(), view.is_some(), "{why}: whether as_stored has a view for {id:?}");
            if let Some(difference) = Difference::between(id, stored.as_deref(), entry.view.as_deref()) {
                panic!("{why}: {difference}");
            }
            if self.options.keeps_sums {
                assert_eq!(&entry.sums.unwrap_or_default(), sums, "{why}: the sums of {id:?}");
            }
        }
    }

    /// Asserts the count that readers see, if the options say how to ask.
    pub async fn expect_readers_see(&self, id: &str, count: Option<i64>, why: &str) {
        if let Some(reader) = &self.options.reader {
            self.sink.flush(&self.generation).await.expect("flush");
            assert_eq!(reader(id.into()).await, count, "{why}: what readers see of {id:?}");
        }
    }

    pub async fn ids(&self) -> BTreeSet<String> {
        self.sink.flush(&self.generation).await.expect("flush");
        let (mut ids, mut cursor) = (BTreeSet::new(), None);
        loop {
            let page = self.sink.ids(&self.generation, cursor).await.expect("ids");
            ids.extend(page.ids);
            cursor = page.next;
            if cursor.is_none() {
                return ids;
            }
        }
    }

    /// In order of count.
    pub async fn marks(&self) -> Option<Vec<Mark>> {
        let mut marks = self.sink.marks(&self.generation).await.expect("marks")?;
        marks.sort_by_key(|mark| mark.count);
        Some(marks)
    }
}
