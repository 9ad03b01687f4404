use ripplestream_errors::Result;
use ripplestream_store::{Store, Stream};
use ripplestream_streams::{Stats, StreamStats, Sums};

use crate::Engine;

impl Engine {
    /// The figures of every stream in a store. It reads the commits, and only the blocks that have corrections.
    pub fn stats(&self, store: &Store) -> Result<Stats> {
        let mut stats = Stats::default();
        self.stats_of(&Vec::from_iter(store.streams()))?.into_iter().for_each(|own| stats.add(own));
        stats.total.bytes_stored = store.bytes()?;
        stats.total.recoverable &= store.chains().all(|chain| chain.losses().is_empty());
        Ok(self.kinds.name_items(stats))
    }

    /// The figures of some streams, which come writer by writer.
    pub fn stats_of(&self, streams: &[Stream]) -> Result<Vec<StreamStats>> {
        let mut all = Vec::new();
        for streams in streams.chunk_by(|a, b| a.chain().writer() == b.chain().writer()) {
            let (chain, mut sums) = (streams[0].chain(), Sums::default());
            chain.commits_after(0).try_for_each(|commit| sums.add(chain, &*commit?, |_| true))?;
            for stream in streams {
                let mut own = StreamStats::new(stream, sums.of(stream));
                own.pruned = stream.items().saturating_sub(own.figures.items);
                self.kinds.of(stream.kind()).amend(stream, &mut own)?;
                all.push(own);
            }
        }
        Ok(all)
    }
}
