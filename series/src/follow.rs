//! What a follower gets of a series: corrections of the rows that it has had, and then new rows.

use std::ops::Range;

use arrow_array::RecordBatch;
use ripplestream_errors::Result;
use ripplestream_store::{RecordId, Stream};
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::schema::conform;
use ripplestream_timeseries::table::write_json_lines;
use serde_json::json;

use super::correction::record::{Correction, ranges};
use super::correction::{Corrected, Corrections};
use super::offsets::with_offsets;
use super::{ROWS, Rows, Selection, blocks};

/// A change to rows that a follower has had. Their offsets, and those of all other rows, stay the same.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Revision {
    /// Some consecutive rows have got other values.
    Replaced {
        /// That of the first.
        offset: u64,
        /// The whole rows, as they are now.
        rows: RecordBatch,
    },
    /// Some rows are gone, or have lost the values of some columns.
    Deleted {
        /// Those of the rows that this copy has not pruned.
        offsets: Vec<Range<u64>>,
        /// The time from which the deletion was asked for.
        from: Option<String>,
        /// The time before which it was.
        to: Option<String>,
        /// With none, the whole rows are gone.
        columns: Vec<String>,
    },
}

impl Revision {
    /// A line for a deletion, or one for each replaced row.
    pub(crate) fn to_json_lines(&self) -> Result<Vec<u8>> {
        let (offset, rows) = match self {
            Self::Replaced { offset, rows } => (*offset, rows),
            Self::Deleted { offsets, from, to, columns } => {
                let offsets = Vec::from_iter(offsets.iter().map(|run| [run.start, run.end]));
                let deletion = json!({ "offsets": offsets, "from": from, "to": to, "columns": columns });
                return Ok(format!("{}\n", json!({ "$deleted": deletion })).into());
            }
        };
        let mut text = Vec::new();
        write_json_lines(&mut text, rows.schema_ref(), [rows.clone()].into_iter())?;
        let line = |(offset, row)| format!("{{\"$replaced\":{{\"offset\":{offset},\"row\":{row}}}}}\n");
        Ok((offset..).zip(String::from_utf8_lossy(&text).lines()).map(line).collect::<String>().into())
    }
}

/// What has become of the rows before some `offsets`, since a `Follower` that gave `new` last told of them.
pub fn revisions(new: &Stream, offsets: &Range<u64>) -> Result<Vec<Revision>> {
    let records =
        new.new_corrections().map(|segment| Ok(segment?.record)).collect::<Result<Vec<RecordId>>>()?;
    if records.is_empty() || offsets.start == 0 {
        return Ok(Vec::new());
    }
    let (stream, chain, mut decoder) = (new.whole(), new.chain(), Decoder::default());
    let schema = Rows::new(new.clone(), ROWS, &Selection::default())?.schema();
    let (all, mut news) = (Corrections::of(&stream)?, Corrections::default());
    let mut revisions = Vec::new();
    for &record in &records {
        news.add(chain, new.id(), record)?;
        if let Correction::Deletion(deletion) = Correction::read(chain, record)? {
            let (from, to, columns) = (deletion.from, deletion.to, deletion.columns);
            revisions.push((record, Revision::Deleted { offsets: Vec::new(), from, to, columns }));
        }
    }
    let known = with_offsets(&stream)?.into_iter().take_while(|(first, _)| *first < offsets.start);
    for (first, segment) in known.filter(|(_, segment)| news.concern(segment)) {
        let part = blocks::part(chain, &segment, &mut decoder)?;
        let effects = all.effects(chain, &segment, &part)?;
        let corrected = Corrected::new(chain, part, &effects)?;
        let rows = conform(&corrected.rows, &schema)?;
        for effect in effects.iter().filter(|effect| records.binary_search(&effect.record).is_ok()) {
            let changed = effect.changed_rows().into_iter().filter(|&row| !corrected.is_deleted[row]);
            let own = effect.deleted.iter().copied().chain(changed).map(|row| first + row as u64);
            let runs = ranges(own.take_while(|&offset| offset < offsets.start));
            if effect.edit.is_some() {
                for run in runs {
                    let rows = rows.slice((run.start - first) as usize, (run.end - run.start) as usize);
                    revisions.push((effect.record, Revision::Replaced { offset: run.start, rows }));
                }
            } else if let Some((_, Revision::Deleted { offsets, .. })) =
                revisions.iter_mut().find(|(record, _)| *record == effect.record)
            {
                offsets.extend(runs);
            } else if !runs.is_empty() {
                let removal = Revision::Deleted { offsets: runs, from: None, to: None, columns: Vec::new() };
                revisions.push((effect.record, removal));
            }
        }
    }
    revisions.sort_by_key(|(record, _)| *record);
    Ok(revisions.into_iter().map(|(_, revision)| revision).collect())
}

/// The rows that a `Follower` gave as `new`, in runs without deleted ones. Each comes after the offset of its first row.
pub fn runs(new: Stream, offsets: &Range<u64>) -> Result<Vec<(u64, Vec<RecordBatch>)>> {
    let mut rows = Rows::new(new, ROWS, &Selection::default())?;
    let (mut runs, mut first, mut end) = (Vec::<(u64, Vec<RecordBatch>)>::new(), offsets.start, None);
    while let Some(corrected) = rows.next_segment().transpose()? {
        for run in corrected.runs() {
            let batch = corrected.rows.slice(run.start as usize, (run.end - run.start) as usize);
            match runs.last_mut().filter(|_| end == Some(first + run.start)) {
                Some((_, batches)) => batches.push(batch),
                None => runs.push((first + run.start, vec![batch])),
            }
            end = Some(first + run.end);
        }
        first += corrected.rows.num_rows() as u64;
    }
    Ok(runs)
}
