//! Letting go of what a writer that runs for years would otherwise remember without end.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::load::state_at;
use crate::{Chain, Error, Result, Store, Stream, StreamId};

impl Store {
    /// Has each of the writer's streams that `is_chosen` remember only its last inputs, once it has twice as many. An
    /// older one that comes again is no longer known by its digest. It makes a commit if there is any such stream.
    pub fn forget_inputs(&mut self, kept: usize, is_chosen: impl Fn(&Stream) -> bool) -> Result<()> {
        let chain = self.own_chain()?;
        let streams = chain.index.names.values().map(|&id| Stream::new(chain, id));
        let streams = streams.filter(|stream| stream.inputs().len() >= 2 * kept && is_chosen(stream));
        let streams = Vec::from_iter(streams.map(|stream| stream.id()));
        if streams.is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin()?;
        streams.into_iter().try_for_each(|stream| transaction.forget_inputs(stream, kept))?;
        transaction.commit().map(drop)
    }

    /// Once the writer has more than so many streams, ends those of which this copy has pruned everything, the longest
    /// silent first, until it has three quarters as many. Returns how many it ended.
    ///
    /// As after [`remove`](Self::remove), replicas keep what they have of them. Each copy forgets them altogether
    /// once it has pruned the commit that this makes.
    pub fn end_emptied_streams(&mut self, most: usize) -> Result<usize> {
        let chain = self.own_chain()?;
        let all = &chain.index.names;
        if all.len() <= most {
            return Ok(0);
        }
        let last_commits = all.values().filter_map(|&id| Some((chain.index.stream(id).last_commit()?, id)));
        let mut emptied = Vec::from_iter(last_commits.filter(|(last, _)| *last < chain.runs.floor()));
        emptied.sort_unstable();
        emptied.truncate(all.len() - (most - most / 4));
        if emptied.is_empty() {
            return Ok(0);
        }
        let mut transaction = self.begin()?;
        emptied.iter().try_for_each(|(_, stream)| transaction.retire(*stream))?;
        transaction.commit().map(|_| emptied.len())
    }

    /// Drops from a chain's indexes the streams that were retired by commits which have been pruned. One that this copy
    /// has given up stays, since its writer may yet remove it everywhere. The caller holds the lock.
    pub(crate) fn forget_pruned_streams(&mut self, writer: &str) -> Result<()> {
        let chain = &self.chains[writer];
        let (horizon, unkept) = (chain.runs.floor() - 1, chain.unkept());
        let is_spent = |id: &StreamId| {
            !unkept.contains(id) && chain.index.stream(*id).last_commit().is_none_or(|last| last <= horizon)
        };
        let mut streams: BTreeSet<StreamId> = chain.index.retired().filter(is_spent).collect();
        if streams.is_empty() {
            return Ok(());
        }
        let Some(mut anchor) = state_at(&chain.shelf, horizon)? else { return Ok(()) };
        streams.retain(|id| anchor.is_retired(*id));
        if streams.is_empty() {
            return Ok(());
        }
        let mut newest = chain.index.clone();
        for index in [&mut newest, &mut anchor] {
            index.forget(&streams, horizon);
            chain.shelf.put_index(index)?;
        }
        let chain = chain.reopened()?;
        chain.require_whole()?;
        self.chains.insert(writer.into(), Arc::new(chain));
        Ok(())
    }

    fn own_chain(&self) -> Result<&Arc<Chain>> {
        self.writer().and_then(|writer| self.chains.get(writer)).ok_or(Error::ReadOnly)
    }
}
