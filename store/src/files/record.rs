//! Record files: what is left of a pruned commit when later ones need some of its records.

use serde::{Deserialize, Serialize};

use super::seal::Sealed;
use crate::{Layer, Record, RecordId};

#[derive(Serialize, Deserialize)]
pub(crate) struct RecordFile {
    pub id: RecordId,
    layer: Layer,
    role: u8,
    needs: Vec<RecordId>,
    note: Vec<u8>,
    bytes: Vec<u8>,
}

impl Sealed for RecordFile {
    const MAGIC: &[u8; 4] = b"RPLR";
}

impl RecordFile {
    pub fn new(id: RecordId, record: &Record, bytes: Vec<u8>) -> Self {
        let Record { layer, role, needs, note, .. } = record.clone();
        Self { id, layer, role, needs, note, bytes }
    }

    pub fn open(self) -> (Record, Vec<u8>) {
        let Self { layer, role, needs, note, bytes, .. } = self;
        (Record { layer, role, length: bytes.len() as u64, needs, note, place: None }, bytes)
    }
}
