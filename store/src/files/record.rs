//! Record files: the records that are still needed of a commit that was pruned, or a pack that was purged.

use serde::{Deserialize, Serialize};

use super::seal::Sealed;
use crate::{Layer, Record, RecordId, StreamId};

#[derive(Serialize, Deserialize)]
pub(crate) struct RecordFile {
    pub id: RecordId,
    layer: Layer,
    role: u8,
    pub needs: Vec<RecordId>,
    note: Vec<u8>,
    pub bytes: Vec<u8>,
    additions: Option<Additions>,
}

/// What format 2 adds.
#[derive(Default, Serialize, Deserialize)]
struct Additions {
    /// The numbers of the streams that its commit gave items of it, unless that commit is of format 1.
    streams: Option<Vec<usize>>,
    redaction: Option<Redaction>,
}

/// What a record has been purged of. Other copies may have it whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Redaction {
    /// The numbers of the streams whose items it lacks.
    pub streams: Vec<usize>,
    /// Whether it has only what later records take from it, since its commit had been pruned.
    pub is_bare: bool,
}

impl Sealed for RecordFile {
    const MAGIC: &[u8; 4] = b"RPLR";

    fn has_additions(&self) -> bool {
        self.additions.is_some()
    }
}

impl RecordFile {
    pub fn new(id: RecordId, record: &Record, bytes: Vec<u8>, streams: Option<Vec<usize>>) -> Self {
        let Record { layer, role, needs, note, .. } = record.clone();
        let additions = streams.is_some().then_some(Additions { streams, redaction: None });
        Self { id, layer, role, needs, note, bytes, additions }
    }

    pub fn redacted(mut self, redaction: Redaction) -> Self {
        self.additions.get_or_insert_default().redaction = Some(redaction);
        self
    }

    pub fn redaction(&self) -> Option<&Redaction> {
        self.additions.as_ref()?.redaction.as_ref()
    }

    pub fn into_streams(self) -> Option<Vec<usize>> {
        self.additions?.streams
    }

    pub fn record(self) -> Record {
        let Self { layer, role, needs, note, bytes, .. } = self;
        Record { layer, role, length: bytes.len() as u64, needs, note, place: None }
    }

    pub fn is_purged_of(&self, stream: StreamId) -> bool {
        self.redaction().is_some_and(|redaction| redaction.streams.contains(&stream.0))
    }

    pub fn is_bare(&self) -> bool {
        self.redaction().is_some_and(|redaction| redaction.is_bare)
    }
}
