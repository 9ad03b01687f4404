//! Letting go of what a writer that runs for years would otherwise remember without end.

use crate::{Error, Result, Store, Stream, StreamId};

impl Store {
    /// Has each of the writer's streams that `is_chosen` remember only its last inputs, once it has twice as many. An
    /// older one that comes again is no longer known by its digest. It makes a commit if there is any such stream.
    pub fn forget_inputs(&mut self, kept: usize, is_chosen: impl Fn(&Stream) -> bool) -> Result<()> {
        let streams =
            self.own_streams()?.filter(|stream| stream.inputs().len() >= 2 * kept && is_chosen(stream));
        let streams = Vec::from_iter(streams.map(|stream| stream.id()));
        if streams.is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin()?;
        streams.into_iter().try_for_each(|stream| transaction.forget_inputs(stream, kept))?;
        transaction.commit().map(drop)
    }

    /// Ends streams of which this copy has pruned everything, the longest silent first, until the writer has only so
    /// many. Returns how many it ended. As after [`remove`](Self::remove), replicas keep what they have of them.
    pub fn end_emptied_streams(&mut self, most: usize) -> Result<usize> {
        let (mut all, mut emptied) = (0, Vec::<(u64, StreamId)>::new());
        for stream in self.own_streams()? {
            let (id, chain) = (stream.id(), stream.chain());
            let last =
                chain.index.streams[id.0].tracks.iter().filter_map(|track| Some(track.commits?.1)).max();
            emptied.extend(last.filter(|last| *last < chain.runs.floor()).map(|last| (last, id)));
            all += 1;
        }
        emptied.sort_unstable();
        emptied.truncate(usize::saturating_sub(all, most));
        if emptied.is_empty() {
            return Ok(0);
        }
        let mut transaction = self.begin()?;
        emptied.iter().try_for_each(|(_, stream)| transaction.retire(*stream))?;
        transaction.commit().map(|_| emptied.len())
    }

    fn own_streams(&self) -> Result<impl Iterator<Item = Stream>> {
        let chain = self.writer().and_then(|writer| self.chains.get(writer)).ok_or(Error::ReadOnly)?;
        Ok(chain.index.names.values().map(|&id| Stream::new(chain, id)))
    }
}
