use foldline_projection::CompactString;
use lru::LruCache;

use crate::Fold;

/// What an entry costs beyond its fold: the key, the list links and the table slot.
const ENTRY_BYTES: usize = 96;

/// The most recently written folds, bounded in bytes. Any may be dropped, since the store can make it again.
pub(crate) struct Cache {
    folds: LruCache<CompactString, (Fold, usize)>,
    bytes: usize,
    limit_bytes: usize,
}

impl Cache {
    pub fn new(limit_bytes: usize) -> Self {
        Self { folds: LruCache::unbounded(), bytes: 0, limit_bytes }
    }

    pub fn take(&mut self, stream: &str) -> Option<Fold> {
        let (fold, bytes) = self.folds.pop(stream)?;
        self.bytes -= bytes;
        Some(fold)
    }

    /// The fold stays whatever its size, or a stream larger than the cache would be read again for every event.
    pub fn put(&mut self, mut fold: Fold) {
        self.take(fold.stream());
        let bytes = fold.size_bytes() + ENTRY_BYTES;
        self.evict_for(bytes);
        self.bytes += bytes;
        self.folds.put(fold.stream().clone(), (fold, bytes));
    }

    /// Makes room now for folds that are still in hand, but never more than half the cache: the rest may yet be needed.
    pub fn expect(&mut self, bytes: usize) {
        self.evict_for(bytes.min(self.limit_bytes / 2));
    }

    fn evict_for(&mut self, bytes: usize) {
        while self.bytes + bytes > self.limit_bytes
            && let Some((_, (_, evicted_bytes))) = self.folds.pop_lru()
        {
            self.bytes -= evicted_bytes;
        }
    }
}
