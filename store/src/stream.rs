use std::sync::Arc;

use crate::chain::StreamState;
use crate::{Chain, Error, Input, Result, Segment, StreamId};

/// A stream as it was when it was looked up. Later commits do not show in it.
#[derive(Clone, Debug)]
pub struct Stream {
    chain: Arc<Chain>,
    id: StreamId,
}

impl Stream {
    pub(crate) fn find(chain: &Arc<Chain>, name: &str) -> Option<Self> {
        chain.names.get(name).map(|&id| Self { chain: chain.clone(), id })
    }

    pub(crate) fn all(chain: &Arc<Chain>) -> impl Iterator<Item = Self> {
        chain.names.values().map(|&id| Self { chain: chain.clone(), id })
    }

    /// The stream's number in its chain.
    pub fn id(&self) -> StreamId {
        self.id
    }

    /// The name, without the writer's.
    pub fn name(&self) -> &str {
        &self.state().name
    }

    /// `WRITER/STREAM`, which is never ambiguous.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.chain.writer, self.name())
    }

    /// What the stream holds, such as `series`. It tells a reader how to decode the records.
    pub fn kind(&self) -> &str {
        &self.state().kind
    }

    /// Fails, with a message for the user, if the stream holds something else.
    pub fn require_kind(&self, wanted: &str) -> Result<()> {
        if self.kind() == wanted {
            return Ok(());
        }
        Err(Error::WrongKind { name: self.name().into(), actual: self.kind().into(), wanted: wanted.into() })
    }

    /// The number of rows, frames or other items.
    pub fn items(&self) -> u64 {
        self.state().items
    }

    /// The segments of every track, in the order they were appended.
    pub fn segments(&self) -> &[Segment] {
        &self.state().segments
    }

    /// The segments of one track, in order.
    pub fn track(&self, track: u8) -> impl DoubleEndedIterator<Item = &Segment> + Clone {
        self.segments().iter().filter(move |segment| segment.track == track)
    }

    /// What has been written to the stream, in order.
    pub fn inputs(&self) -> &[Input] {
        &self.state().inputs
    }

    /// The chain that holds the stream's records.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    fn state(&self) -> &StreamState {
        &self.chain.streams[self.id.0]
    }
}
