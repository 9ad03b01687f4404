//! Going through many streams of a chain at once, with their originals and their links.
//!
//! Streams share blocks, so reading them one by one would decode each block again for every stream.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{Chain, Commit, RecordId, Segment, Stream, StreamId};
use ripplestream_streams::exact::{Layered, layered_in};
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::{BlockRows, Decoder, Layout, Representative, Reuse};

use super::blocks::Part;
use super::correction::Corrections;
use super::{ROWS, blocks, exact};

/// Consecutive rows of one stream.
pub(crate) struct Piece<'a> {
    pub block: RecordId,
    pub layout: &'a Layout,
    pub stored: RecordBatch,
    /// The same rows as they were written, if that is known.
    pub original: Option<RecordBatch>,
    /// Each linked streamlet that starts in these rows: its first row, and what it copies.
    pub links: Vec<(usize, Representative)>,
    /// Each column that repeats another, and that other.
    pub repeats: &'a [(String, String)],
}

struct Block {
    record: RecordId,
    layout: Arc<Layout>,
    rows: BlockRows,
    is_altered: bool,
    /// Its streamlets are in order of their rows.
    reuse: Reuse,
}

pub(crate) struct Inspector<'a> {
    chain: &'a Chain,
    corrections: HashMap<StreamId, Corrections>,
    decoder: Decoder,
}

impl<'a> Inspector<'a> {
    /// It applies the corrections of these streams.
    pub fn new<'s>(chain: &'a Chain, streams: impl Iterator<Item = &'s Stream>) -> Result<Self> {
        let corrections =
            streams.map(|stream| Ok((stream.id(), Corrections::of(stream)?))).collect::<Result<_>>()?;
        Ok(Self { chain, corrections, decoder: Decoder::default() })
    }

    /// Hands over what a commit added to the streams that are wanted, each stream's rows in order.
    pub fn visit(
        &mut self,
        commit: &Commit,
        is_wanted: impl Fn(StreamId) -> bool,
        mut each: impl FnMut(StreamId, Piece) -> Result<()>,
    ) -> Result<()> {
        let mut last = None::<Block>;
        for own in commit.segments().chunk_by(|a, b| a.0 == b.0).filter(|own| is_wanted(own[0].0)) {
            let segments = own.iter().map(|(_, segment)| Ok(*segment));
            for layered in layered_in(segments, ROWS, |segment| segment.items > 0)? {
                let block = match last.take().filter(|block| block.record == layered.view.record) {
                    Some(same) => same,
                    None => self.block(layered.view.record)?,
                };
                let stored = blocks::part_of(&block.rows, self.chain, &layered.view)?.rows;
                let mut offset = layered.view.offset;
                for (stored, original) in self.with_originals(stored, &layered, block.is_altered)? {
                    let Block { record, layout, reuse: Reuse { streamlets, columns }, .. } = &block;
                    let piece = Segment { offset, items: stored.num_rows() as u64, ..layered.view };
                    offset += piece.items;
                    let correct = |rows| {
                        let part = Part { rows, purged: block.rows.purged(piece.offset, piece.items) };
                        self.corrections
                            .get(&own[0].0)
                            .unwrap_or(&Corrections::default())
                            .apply(self.chain, &piece, part)?
                            .remaining()
                    };
                    let (stored, original) = (correct(stored)?, original.map(correct).transpose()?);
                    let row = block.rows.place(piece.offset) as usize;
                    let [from, to] = [row, row + stored.num_rows()]
                        .map(|row| streamlets.partition_point(|link| link.0 < row));
                    let links = streamlets[from..to].iter().map(|link| (link.0 - row, link.1)).collect();
                    each(
                        own[0].0,
                        Piece { block: *record, layout, stored, original, links, repeats: columns },
                    )?;
                }
                last = Some(block);
            }
        }
        Ok(())
    }

    /// The name of a representative's column, and its values. `user` is a block that links to it.
    pub fn streamlet(&mut self, user: RecordId, kept: Representative) -> Result<(String, Vec<f64>)> {
        blocks::load(self.chain, user, &mut self.decoder)?;
        Ok(self
            .decoder
            .streamlet(kept)
            .ok_or_else(|| self.chain.undecodable(user, "a link leads nowhere"))?)
    }

    fn block(&mut self, record: RecordId) -> Result<Block> {
        let Tally { altered, .. } = Tally::of(self.chain, record)?;
        let rows = blocks::whole(self.chain, record, &mut self.decoder)?;
        let layout = blocks::layout_of(self.chain, record)?.and_then(|layout| self.decoder.layout(layout.0));
        let layout = layout.ok_or_else(|| self.chain.undecodable(record, "its layout is absent"))?.clone();
        let mut reuse = self.decoder.reuse(record.0)?;
        reuse.streamlets.sort_unstable();
        Ok(Block { record, layout, rows, is_altered: altered, reuse })
    }

    /// Cuts a segment's rows where the exact layer's pieces end, since a copy may have only some of those.
    fn with_originals(
        &mut self,
        stored: RecordBatch,
        layered: &Layered,
        is_altered: bool,
    ) -> Result<Vec<(RecordBatch, Option<RecordBatch>)>> {
        let mut pairs = Vec::new();
        let mut end = 0;
        for (start, piece) in exact::pieces(self.chain, layered)? {
            let rows = stored.slice(start, piece.items as usize);
            let original = unless_lost(exact::restore_piece(self.chain, &rows, &piece, &mut self.decoder))?;
            end = start + rows.num_rows();
            pairs.push((rows, original));
        }
        if end < stored.num_rows() {
            let rest = stored.slice(end, stored.num_rows() - end);
            pairs.push((rest.clone(), Some(rest).filter(|_| !is_altered)));
        }
        Ok(pairs)
    }
}
