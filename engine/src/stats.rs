use ripplestream_errors::Result;
use ripplestream_store::Store;
use ripplestream_streams::{Stats, StreamStats, Sums};

use crate::Engine;

impl Engine {
    /// The figures of every stream in a store. It reads the commits, and only the blocks that have corrections.
    pub fn stats(&self, store: &Store) -> Result<Stats> {
        let mut stats = Stats::default();
        let mut streams = store.streams().peekable();
        for chain in store.chains() {
            let mut sums = Sums::default();
            chain.commits_after(0).try_for_each(|commit| sums.add(chain, &*commit?, |_| true))?;
            while let Some(stream) = streams.next_if(|stream| stream.chain().writer() == chain.writer()) {
                let mut own = StreamStats::new(&stream, sums.of(&stream));
                own.pruned = stream.items().saturating_sub(own.figures.items);
                self.kinds.of(stream.kind()).amend(&stream, &mut own)?;
                stats.add(own);
            }
        }
        stats.total.bytes_stored = store.bytes()?;
        stats.total.recoverable &= store.chains().all(|chain| chain.losses().is_empty());
        Ok(self.kinds.name_items(stats))
    }
}
