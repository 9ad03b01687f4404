//! What a block's links point at, for those who want to see it. Reading rows needs none of this.

use super::Decoder;
use super::format::Origin;
use super::stored::{StoredColumn, spans};
use crate::Result;

/// Where the values of a kept streamlet are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Representative {
    /// The record of its block.
    pub block: u64,
    /// Its column's place in that block's layout.
    pub column: usize,
    offset: usize,
}

/// The links of one block.
#[derive(Clone, Debug, Default)]
pub struct Reuse {
    /// The [place](super::BlockRows::place) at which each linked streamlet of numbers starts, and what it copies.
    pub streamlets: Vec<(usize, Representative)>,
    /// The name of each column that repeats another, and of that other.
    pub columns: Vec<(String, String)>,
}

impl Decoder {
    /// The links of a block that has been loaded.
    pub fn reuse(&self, record: u64) -> Result<Reuse> {
        let (block, mut reuse) = (self.block(record)?, Reuse::default());
        let Some(layout) = self.layout(block.layout) else { return Ok(reuse) };
        for (column, (stored, described)) in block.columns.iter().zip(&layout.columns).enumerate() {
            let kept = match stored {
                StoredColumn::Own(kept) if described.column_type.is_number() => kept,
                StoredColumn::Own(_) | StoredColumn::Coded(_) => continue,
                StoredColumn::Same(other) => {
                    let other = layout.columns.get(*other).map(|other| other.name.clone());
                    reuse.columns.extend(other.map(|other| (described.name.clone(), other)));
                    continue;
                }
            };
            let present = kept.frame.present.as_ref();
            let rows: Option<Vec<usize>> =
                present.map(|has| (0..has.len()).filter(|&row| has[row]).collect());
            for (span, origin) in spans(&kept.runs) {
                let Origin::Link { block: source, offset } = origin else { continue };
                let source = source.checked_sub(1).map_or(Some(&record), |source| block.sources.get(source));
                reuse.streamlets.extend(span.clone().step_by(layout.window).filter_map(|value| {
                    let row = rows.as_ref().map_or(Some(&value), |rows| rows.get(value))?;
                    let offset = offset.checked_add(value - span.start)?;
                    Some((*row, Representative { block: *source?, column, offset }))
                }));
            }
        }
        Ok(reuse)
    }

    /// The name of a representative's column, and its values. Its block must have been loaded.
    pub fn streamlet(
        &self,
        Representative { block, column, offset }: Representative,
    ) -> Option<(String, Vec<f64>)> {
        let block = self.block(block).ok()?;
        let layout = self.layout(block.layout)?;
        let kept = block.kept(column)?;
        let mut words = Vec::new();
        kept.visit_linked(offset, layout.window, |places| words.extend_from_slice(&kept.words[places]))
            .ok()?;
        let described = layout.columns.get(column)?;
        Some((
            described.name.clone(),
            words.iter().map(|&word| described.column_type.domain().number(word)).collect(),
        ))
    }
}
