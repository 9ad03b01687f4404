//! Coding the rows of many small blocks again as a few large ones, with just the values that they have.

mod plan;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt64Array};
use arrow_select::interleave::interleave_record_batch;
use arrow_select::take::take_record_batch;
use ripplestream_errors::{Result, StoreError};
use ripplestream_store::{Chain, FoldDraft, Observer, RecordId, Segment, StreamId};
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::{Decoder, Encoder, Layout, Redactor, Remaining, Slice, Style};
use ripplestream_timeseries::summary::period_of;

use self::plan::{Plan, Stretch};
use crate::blocks::{self, BLOCK, LAYOUT, Part};
use crate::correction::record::ranges;
use crate::{Effort, Streamlets, periods};

/// The rows of about so many values are gathered at a time, or else those of one block.
const VALUES_AT_ONCE: usize = 1 << 18;

pub(crate) fn recode(
    chain: &Chain,
    segments: &[(StreamId, Segment)],
    fold: &mut FoldDraft,
    observer: &dyn Observer,
) -> Result<()> {
    let plan = Plan::new(chain, segments)?;
    let mut layouts = Vec::new();
    for layout in &plan.layouts {
        layouts.push(fold.put(LAYOUT, layout.to_bytes()?, &[], periods::note(layout))?);
    }
    let mut blocks = plan.blocks().into_iter().peekable();
    while blocks.peek().is_some() {
        let (mut batch, mut values) = (Vec::new(), 0);
        while let Some(block) =
            blocks.next_if(|block| batch.is_empty() || values + plan.values(block) <= VALUES_AT_ONCE)
        {
            values += plan.values(block);
            batch.push(block);
        }
        let stretches = Vec::from_iter(batch.iter().copied().flatten());
        let gathered = Gathered::new(chain, &stretches, observer)?;
        for stretches in batch {
            observer.step(0)?;
            let place = stretches[0].layout;
            let layout = &plan.layouts[place];
            let parts = stretches.iter().map(|it| gathered.part(it, layout)).collect::<Result<Vec<_>>>()?;
            put_block(fold, (layouts[place], layout), stretches, &parts, &plan)?;
        }
    }
    Ok(())
}

/// The rows that some stretches have in each block, copied out of it.
struct Gathered {
    blocks: HashMap<RecordId, RecordBatch>,
    /// By their records and offsets.
    segments: HashMap<(RecordId, u64), Copied>,
}

/// Where a segment starts among the rows that were copied of its block, and which of its own are purged.
struct Copied {
    first: usize,
    purged: Vec<Range<usize>>,
}

impl Gathered {
    fn new(chain: &Chain, stretches: &[&Stretch], observer: &dyn Observer) -> Result<Self> {
        let mut wanted = BTreeMap::<RecordId, Vec<&Segment>>::new();
        for segment in stretches.iter().flat_map(|stretch| stretch.filled()) {
            wanted.entry(segment.record).or_default().push(segment);
        }
        let mut gathered = Self { blocks: HashMap::new(), segments: HashMap::new() };
        let mut decoder = Decoder::default();
        for (record, segments) in wanted {
            observer.step(0)?;
            let block = blocks::whole(chain, record, &mut decoder)?;
            // Only what others link to is likely to be wanted again.
            decoder.forget(record.0);
            let end = segments.iter().map(|segment| segment.offset + segment.items).max().unwrap_or(0);
            let rows = blocks::part_of(&block, chain, &Segment::whole(record, end))?.rows;
            let mut offsets = Vec::new();
            for &&Segment { offset, items, .. } in &segments {
                let copied = Copied { first: offsets.len(), purged: block.purged(offset, items) };
                gathered.segments.insert((record, offset), copied);
                offsets.extend(offset..offset + items);
            }
            gathered.blocks.insert(record, take_record_batch(&rows, &UInt64Array::from(offsets))?);
        }
        Ok(gathered)
    }

    fn part(&self, stretch: &Stretch, layout: &Layout) -> Result<Part> {
        let (mut batches, mut places, mut purged) = (Vec::new(), Vec::new(), Vec::new());
        for segment in stretch.filled() {
            let Copied { first, purged: own } = &self.segments[&(segment.record, segment.offset)];
            purged.extend(own.iter().map(|rows| places.len() + rows.start..places.len() + rows.end));
            places.extend((*first..first + segment.items as usize).map(|row| (batches.len(), row)));
            batches.push(&self.blocks[&segment.record]);
        }
        let rows = match places.is_empty() {
            true => RecordBatch::new_empty(layout.schema()),
            false => interleave_record_batch(&batches, &places)?,
        };
        Ok(Part { rows, purged })
    }
}

/// It is read back, since the blocks that it stands for are about to be deleted.
fn put_block(
    fold: &mut FoldDraft,
    (layout_record, layout): (RecordId, &Layout),
    stretches: &[Stretch],
    parts: &[Part],
    plan: &Plan,
) -> Result<()> {
    // Summaries are there to be read quickly.
    let effort = if period_of(&layout.schema()).is_ok() { Effort::Low } else { Effort::Normal };
    let (verbatim, style) = (Arc::new(layout.verbatim()), Style { effort, ..Style::default() });
    let slices = Vec::from_iter(parts.iter().map(|part| Slice::new(vec![part.rows.clone()])));
    let encoded = Encoder::new(verbatim, layout_record.0, &Streamlets::default(), style).encode(&slices)?;

    let (record, mut decoder) = (fold.next_record()?, Decoder::default());
    decoder.add_layout(layout_record.0, layout.clone());
    let bytes = without_purged(encoded.bytes, record, parts, &mut decoder)?;
    decoder.load(record.0, &bytes)?;
    let (block, mut offset) = (decoder.rows(record.0)?, 0);
    for ((stretch, part), &seconds) in stretches.iter().zip(parts).zip(&encoded.seconds) {
        if block.slice(offset, stretch.rows)? != part.rows {
            return Err(StoreError::Invalid("their rows would not read back the same").into());
        }
        fold.append(
            stretch.stream,
            Segment { track: stretch.track, record, offset, items: stretch.rows, seconds },
        );
        offset += stretch.rows;
    }
    let segments = stretches.iter().flat_map(Stretch::filled);
    let mut tally = Tally::gathered(segments.map(|segment| (plan.tally(segment.record), segment.items)));
    (tally.decided, tally.linked) = (encoded.streamlets, encoded.linked);
    let note = blocks::note(&tally, &Vec::from_iter(&stretches[0].carried));
    fold.put(BLOCK, bytes, &[layout_record], note)?;
    Ok(())
}

/// Purged rows have been coded as rows without values. They must be marked again, or they would show as such.
fn without_purged(
    bytes: Vec<u8>,
    record: RecordId,
    parts: &[Part],
    decoder: &mut Decoder,
) -> Result<Vec<u8>> {
    if parts.iter().all(|part| part.purged.is_empty()) {
        return Ok(bytes);
    }
    let mut stays = Vec::new();
    for Part { rows, purged } in parts {
        let first = stays.len();
        stays.resize(first + rows.num_rows(), true);
        purged.iter().for_each(|rows| stays[first + rows.start..first + rows.end].fill(false));
    }
    let rows = ranges((0..).zip(stays).filter(|(_, stays)| *stays).map(|(row, _)| row));
    decoder.load(record.0, &bytes)?;
    let remaining = Remaining { rows, ..Remaining::default() };
    Ok(Redactor::default().redact(decoder, record.0, &remaining)?.unwrap_or(bytes))
}
