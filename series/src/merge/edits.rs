//! Writing the corrections that a merge makes, and then those of the summaries.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::Schema;
use arrow_select::take::take;
use ripplestream_errors::Result;
use ripplestream_store::{Portion, RecordId, Segment};

use super::Counts;
use super::held::{Held, Place, Stretch};
use crate::Bounds;
use crate::correction::Target;
use crate::correction::record::{Correction, Edit};
use crate::correction::summaries::{self, Originals};
use crate::writer::{Writer, size};

/// Past this many bytes of originals, the summaries are corrected and the originals let go.
const ORIGINAL_BYTES: usize = 192 << 20;

/// A held row that takes some values of a new one.
pub(super) struct Change {
    pub stretch: Stretch,
    /// The held row in its stretch, and the new one among the new rows.
    pub own: u64,
    pub row: usize,
    pub columns: Vec<usize>,
    /// Whether the held row has no values in those.
    pub is_fill: bool,
}

/// What one input has corrected in one stream, as far as its summaries do not show that yet.
#[derive(Default)]
pub(super) struct Edits {
    first: Option<RecordId>,
    changed: BTreeMap<(RecordId, u64), Segment>,
    /// Some new rows, and which held row each of some of them repeats. They are what a bound has taken from those.
    originals: Vec<(RecordBatch, Vec<(Place, usize)>)>,
    original_bytes: usize,
    /// As in [`Originals`].
    pub are_finer: bool,
}

impl Edits {
    /// Writes an edit for each segment that changes, and in a fold for each commit.
    pub fn write(
        &mut self,
        writer: &mut Writer,
        held: &mut Held,
        rows: &RecordBatch,
        changes: Vec<Change>,
    ) -> Result<()> {
        if changes.iter().any(|change| matches!(change.stretch, Stretch::New(_))) {
            writer.write_waiting()?;
        }
        let mut by_segment = BTreeMap::<(RecordId, u64), (Segment, Vec<(u64, Change)>)>::new();
        for change in changes {
            let (segment, row) = match &change.stretch {
                Stretch::Earlier(segment) => (*segment, change.own),
                Stretch::New(new) => {
                    writer.track(held.target).segment_of(new.start + change.own).expect("none waits")
                }
            };
            let (_, own) =
                by_segment.entry((segment.record, segment.offset)).or_insert((segment, Vec::new()));
            own.push((segment.offset + row, change));
        }
        for (segment, mut changes) in by_segment.into_values() {
            changes.sort_unstable_by_key(|(offset, _)| *offset);
            let mut rest = &changes[..];
            for portion in portions(writer, held, &segment)? {
                let end = portion.segment.offset + portion.segment.items;
                let own = rest.split_off(..rest.partition_point(|(offset, _)| *offset < end));
                if let Some(own) = own.filter(|own| !own.is_empty()) {
                    let (edit, errors) = edit(writer, held, &portion, rows, own)?;
                    self.put(writer, held, segment, &Correction::Edit(edit), errors)?;
                }
            }
        }
        Ok(())
    }

    /// Removes a segment's last row.
    pub fn remove_last(&mut self, writer: &mut Writer, held: &mut Held, segment: Segment) -> Result<()> {
        let Some(last) = portions(writer, held, &segment)?.pop() else { return Ok(()) };
        let removal = Correction::Removal(Target::of(&last), [last.segment.items - 1].into_iter().collect());
        self.put(writer, held, segment, &removal, Vec::new())
    }

    /// Keeps new rows that repeat held ones, if the stream has summaries that may need them.
    pub fn remember(
        &mut self,
        writer: &mut Writer,
        held: &Held,
        rows: &RecordBatch,
        repeats: Vec<(Place, usize)>,
        counts: &mut Counts,
    ) -> Result<()> {
        if writer.track(held.target).summary.is_some() && !repeats.is_empty() {
            self.original_bytes += size(rows) + size_of_val(&repeats[..]);
            self.originals.push((rows.clone(), repeats));
        }
        if self.original_bytes > ORIGINAL_BYTES { self.summarize(writer, held, counts) } else { Ok(()) }
    }

    /// Corrects the summaries.
    pub fn summarize(&mut self, writer: &mut Writer, held: &Held, counts: &mut Counts) -> Result<()> {
        let Self { first, changed, originals: repeated, are_finer, .. } = std::mem::take(self);
        let Some(first) = first.filter(|_| writer.track(held.target).summary.is_some()) else {
            return Ok(());
        };
        if changed.values().any(|segment| writer.transaction.is_new(segment.record)) {
            writer.write_waiting()?;
        }
        writer.pin_layouts(held.target)?;
        let track = writer.track(held.target);
        let mut originals = Originals { are_finer, ..Originals::default() };
        for (rows, repeats) in repeated {
            let mut by_block = BTreeMap::<RecordId, Vec<(u64, usize)>>::new();
            for ((block, own), row) in repeats {
                let new =
                    || track.segment_of(own).map(|(segment, row)| (segment.record, segment.offset + row));
                if let Some((block, offset)) = block.map(|block| (block, own)).or_else(new) {
                    by_block.entry(block).or_default().push((offset, row));
                }
            }
            by_block.into_iter().for_each(|(block, places)| {
                originals.rows.entry(block).or_default().push((rows.clone(), places))
            });
        }
        let (name, changed) = (track.name.clone(), Vec::from_iter(changed.into_values()));
        counts.approximate_periods +=
            summaries::correct(writer.transaction, &name, (first, &changed), &originals)?;
        Ok(())
    }

    fn put(
        &mut self,
        writer: &mut Writer,
        held: &mut Held,
        segment: Segment,
        correction: &Correction,
        errors: Vec<(String, f64)>,
    ) -> Result<()> {
        let stream = writer.track(held.target).stream;
        let record = correction.put(writer.transaction, stream, errors)?;
        self.first.get_or_insert(record);
        self.changed.insert((segment.record, segment.offset), segment);
        held.corrections.add(writer.transaction.chain(), stream, record)
    }
}

fn portions(writer: &Writer, held: &Held, segment: &Segment) -> Result<Vec<Portion>> {
    Ok(writer.transaction.chain().portions(writer.track(held.target).stream, segment)?)
}

/// The edit that makes some changes to a portion, each after its offset in the block, and its errors.
fn edit(
    writer: &mut Writer,
    held: &Held,
    portion: &Portion,
    rows: &RecordBatch,
    changes: &[(u64, Change)],
) -> Result<(Edit, Vec<(String, f64)>)> {
    let (mut fields, mut columns, mut cells, mut bounds) =
        (Vec::new(), Vec::new(), Vec::new(), Bounds::default());
    let only_fills = changes.iter().all(|(_, change)| change.is_fill);
    for (column, field) in rows.schema_ref().fields().iter().enumerate() {
        let new = |(_, change): &(u64, Change)| change.columns.contains(&column).then_some(change.row as u32);
        let places: UInt32Array = changes.iter().map(new).collect();
        if places.iter().all(|place| place.is_none()) {
            continue;
        }
        cells.push((
            field.name().clone(),
            (0..).zip(&places).filter_map(|(row, place)| place.and(Some(row))).collect(),
        ));
        columns.push(take(rows.column(column), &places, None)?);
        fields.push(field.clone());
        if only_fills && let Some(bound) = writer.bound_of_new_column(held.target, column) {
            bounds = bounds.with(field.name(), bound);
        }
    }
    let values = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
    let changed = changes.iter().map(|(offset, _)| offset - portion.segment.offset).collect();
    Edit::new(Target::of(portion), changed, cells, &values, (&bounds, &writer.track(held.target).sentinels))
}
