//! Summarising again the periods that corrections have changed.
//!
//! A commit's partial summaries are corrected where they are, so that they always describe that commit's rows,
//! whichever commits a copy has pruned.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow_array::{Array, BooleanArray, RecordBatch, UInt32Array};
use arrow_schema::{Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Portion, RecordId, Segment, Stream, Transaction};
use ripplestream_streams::exact::{Layered, layered_in};
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::{Decoder, Layout};
use ripplestream_timeseries::schema::{conform, unify};
use ripplestream_timeseries::summary::{self, APPROXIMATE};

use super::record::{Correction, Edit, Runs};
use super::{Corrected, Corrections, Effect, Target, overlay};
use crate::blocks::{self, LAYOUT};
use crate::offsets::with_offsets;
use crate::periods::{self, Summaries};
use crate::times::{Seconds, common, union};
use crate::{Bounds, Period, ROWS, SUMMARIES, Streamlets, exact};

/// The number of a period.
type Key = Option<i64>;
/// Some rows, and for each row of a block that they repeat, its offset and its place among them.
type Repeats = (RecordBatch, Vec<(u64, usize)>);
/// A column that has moved, and whether each of its values may still differ from what was written.
type Doubts = (usize, Vec<bool>);

/// The values that some stored rows were written with, as far as a table that repeats them tells.
#[derive(Default)]
pub(crate) struct Originals {
    pub rows: HashMap<RecordId, Vec<Repeats>>,
    /// Whether the table is no mere copy of what the stream gives.
    pub are_finer: bool,
}

/// Corrects the summaries of the rows that the corrections from a record on have changed, which are in these
/// segments. Returns the number of periods that have become approximate.
pub(crate) fn correct(
    transaction: &mut Transaction,
    name: &str,
    (since, changed): (RecordId, &[Segment]),
    originals: &Originals,
) -> Result<u64> {
    let stream = transaction.stream(name).ok_or_else(|| Error::Data(format!("stream {name:?} is absent")))?;
    let mut decoder = Decoder::default();
    let Some(period) = Summaries::of(&stream, &mut decoder)?.period() else { return Ok(0) };
    let mut offsets = BTreeMap::new();
    if let Period::Rows(_) = period {
        offsets.extend(with_offsets(&stream)?.into_iter().map(|(first, it)| ((it.record, it.offset), first)));
    }
    let mut work = Work {
        corrections: Corrections::of(&stream)?,
        schema: blocks::last_schema(&stream, ROWS, &mut decoder)?,
        stream,
        period,
        offsets,
        originals,
        decoder,
        made: Vec::new(),
        approximate: BTreeSet::new(),
    };
    let mut commits = BTreeMap::<u64, Vec<Segment>>::new();
    for segment in changed {
        for Portion { commit, segment, .. } in work.changed_portions(segment, since)? {
            commits.entry(commit).or_default().push(segment);
        }
    }
    commits.into_iter().try_for_each(|(commit, changed)| work.correct_commit(commit, &changed, since))?;

    let Work { stream, made, approximate, mut decoder, .. } = work;
    let (id, figures) = (stream.id(), blocks::last_schema(&stream, SUMMARIES, &mut decoder)?);
    drop(stream);
    if !approximate.is_empty() && figures.column_with_name(APPROXIMATE).is_none() {
        let marked = summary::marked(&RecordBatch::new_empty(figures), Vec::<bool>::new().into())?;
        let layout = Layout::new(
            &*unify(None, marked.schema_ref())?,
            &Bounds::default(),
            &[],
            &Streamlets::default(),
        )?;
        let record = transaction.put(LAYOUT, &layout.to_bytes()?, &[], &periods::note(&layout))?;
        transaction.pin(id, SUMMARIES, record)?;
    }
    made.iter().try_for_each(|correction| correction.put(transaction, id, Vec::new()).map(drop))?;
    Ok(approximate.len() as u64)
}

struct Work<'a> {
    stream: Stream,
    corrections: Corrections,
    schema: SchemaRef,
    period: Period,
    /// That of each segment's first row, if periods count rows.
    offsets: BTreeMap<(RecordId, u64), u64>,
    originals: &'a Originals,
    decoder: Decoder,
    made: Vec<Correction>,
    approximate: BTreeSet<Key>,
}

/// The periods that have changed in one commit.
#[derive(Default)]
struct Changes {
    /// For each, whether each of the stream's columns has changed.
    periods: BTreeMap<Key, Vec<bool>>,
    seconds: Option<Seconds>,
    /// Those in which a changed column has a value that is known only within a bound.
    approximate: BTreeSet<Key>,
}

impl Work<'_> {
    /// What each commit has in a segment. Of a fold's many, it leaves out those that have no new corrections.
    fn changed_portions(&mut self, segment: &Segment, since: RecordId) -> Result<Vec<Portion>> {
        let chain = self.stream.chain();
        let mut portions = chain.portions(self.stream.id(), segment)?;
        if portions.len() > 1 {
            let part = blocks::part(chain, segment, &mut self.decoder)?;
            let mut changed = BTreeSet::new();
            for effect in
                self.corrections.effects(chain, segment, &part)?.iter().filter(|it| it.record >= since)
            {
                let rows = effect.changed_rows().into_iter().chain(effect.deleted.iter().copied());
                changed.extend(rows.map(|row| segment.offset + row as u64));
            }
            portions.retain(|Portion { segment: own, .. }| {
                changed.range(own.offset..own.offset + own.items).next().is_some()
            });
        }
        Ok(portions)
    }

    fn correct_commit(&mut self, number: u64, changed: &[Segment], since: RecordId) -> Result<()> {
        let mut changes = Changes::default();
        changed.iter().try_for_each(|segment| self.find_changes(segment, since, &mut changes))?;
        if changes.periods.is_empty() {
            return Ok(());
        }
        let reach = self.period.reach();
        let near =
            changes.seconds.map(|(first, last)| (first.saturating_sub(reach), last.saturating_add(reach)));
        let is_everywhere = matches!(self.period, Period::Rows(_)) || changes.periods.contains_key(&None);
        let is_near = |segment: &Segment| {
            segment.items > 0 && (is_everywhere || common(near, segment.seconds).is_some())
        };

        let own = self.stream.in_commit(number);
        let segments = || own.segments().map(|segment| Ok(segment?));
        let partials = self.summarize(&layered_in(segments(), ROWS, is_near)?, &mut changes)?;
        let mut unplaced = BTreeMap::<Key, Vec<u32>>::new();
        for (row, key) in (0..).zip(summary::periods_of_partials(&partials)?) {
            unplaced.entry(key).or_default().push(row);
        }
        for Layered { view, .. } in layered_in(segments(), SUMMARIES, is_near)? {
            self.place(&view, &partials, &mut unplaced, &changes)?;
        }
        if unplaced.values().any(|rows| !rows.is_empty()) && self.stream.chain().losses().is_empty() {
            return Err(Error::Data("the corrected sums of a period would not fit in its summary".into()));
        }
        self.approximate.extend(changes.approximate);
        Ok(())
    }

    fn find_changes(&mut self, segment: &Segment, since: RecordId, changes: &mut Changes) -> Result<()> {
        let chain = self.stream.chain();
        let part = blocks::part(chain, segment, &mut self.decoder)?;
        let keys = self.keys(segment, &part.rows)?;
        let mut is_gone = vec![false; keys.len()];
        part.purged.iter().for_each(|rows| is_gone[rows.clone()].fill(true));
        let width = self.schema.fields().len();
        for effect in self.corrections.effects(chain, segment, &part)? {
            let is_news = |row: &usize| effect.record >= since && !is_gone[*row];
            for row in effect.deleted.iter().copied().filter(is_news) {
                changes.periods.entry(keys[row]).or_insert_with(|| vec![true; width]).fill(true);
            }
            for (column, field) in self.schema.fields().iter().enumerate() {
                for row in effect.rows_of(field.name()).filter(is_news) {
                    changes.periods.entry(keys[row]).or_insert_with(|| vec![false; width])[column] = true;
                }
            }
            effect.deleted.iter().for_each(|&row| is_gone[row] = true);
        }
        changes.seconds = union(changes.seconds, segment.seconds);
        Ok(())
    }

    fn keys(&self, segment: &Segment, rows: &RecordBatch) -> Result<Vec<Key>> {
        let whole = self.offsets.range((segment.record, 0)..=(segment.record, segment.offset)).next_back();
        let first = whole.map_or(0, |((_, offset), first)| first + segment.offset - offset);
        Ok(summary::periods_of_rows(&conform(rows, &self.schema)?, first, self.period)?)
    }

    /// The partial summaries of what some segments now have in the changed periods.
    fn summarize(&mut self, segments: &[Layered], changes: &mut Changes) -> Result<RecordBatch> {
        let (mut batches, mut keys, mut sentinels) = (Vec::new(), Vec::new(), Vec::new());
        for layered in segments {
            let (corrected, doubts) = self.best_known(layered)?;
            let own = self.keys(&layered.view, &corrected.rows)?;
            let mut wanted = Vec::new();
            for (row, key) in own.into_iter().enumerate().filter(|(row, _)| !corrected.is_deleted[*row]) {
                let Some(columns) = changes.periods.get(&key) else { continue };
                if doubts.iter().any(|(column, is_doubtful)| columns[*column] && is_doubtful[row]) {
                    changes.approximate.insert(key);
                }
                wanted.push(row as u32);
                keys.push(key);
            }
            batches.push(take_record_batch(&corrected.rows, &UInt32Array::from(wanted))?);
            sentinels =
                blocks::layout_for(self.stream.chain(), layered.view.record, &mut self.decoder)?.sentinels();
        }
        let mut order = Vec::from_iter(0..keys.len() as u32);
        order.sort_by_key(|&row| keys[row as usize]);
        keys.sort();
        let rows = take_record_batch(&concat_batches(&self.schema, &batches)?, &UInt32Array::from(order))?;
        Ok(summary::summarize_in(&rows, &keys, self.period, &sentinels)?)
    }

    /// A segment's rows with all the originals that are at hand.
    fn best_known(&mut self, layered: &Layered) -> Result<(Corrected, Vec<Doubts>)> {
        let (chain, segment) = (self.stream.chain(), &layered.view);
        let mut part = blocks::part(chain, segment, &mut self.decoder)?;
        let mut moved =
            Vec::from_iter(Tally::of(chain, segment.record)?.errors.into_iter().map(|(name, _)| name));
        // Any copy may lack the exact layer.
        if let Ok(originals) = exact::restore(chain, &part.rows, layered, |_| true, &mut self.decoder) {
            (part.rows, moved) = (originals, Vec::new());
        }
        let effects = self.corrections.effects(chain, segment, &part)?;
        let mut corrected = Corrected::new(chain, part, &effects)?;
        corrected.rows = conform(&corrected.rows, &self.schema)?;

        let mut doubts = Vec::new();
        for (column, field) in self.schema.fields().iter().enumerate() {
            let name = field.name();
            let is_moved_by = |effect: &Effect| effect.bounds().iter().any(|(moved, _)| moved == name);
            let is_from_edit = effects.iter().any(is_moved_by);
            if !moved.contains(name) && !is_from_edit {
                continue;
            }
            let mut is_doubtful = vec![moved.contains(name); corrected.rows.num_rows()];
            for effect in &effects {
                effect.rows_of(name).for_each(|row| is_doubtful[row] = is_moved_by(effect));
            }
            if let Some(nulls) = corrected.rows.column(column).logical_nulls() {
                is_doubtful
                    .iter_mut()
                    .zip(&nulls)
                    .for_each(|(is_doubtful, is_valid)| *is_doubtful &= is_valid);
            }
            let known =
                self.originals.rows.get(&segment.record).filter(|_| self.originals.are_finer || is_from_edit);
            for (values, places) in known.into_iter().flatten() {
                let nulls = values.column(column).logical_nulls();
                let own = places.iter().filter_map(|&(offset, place)| {
                    Some((offset.checked_sub(segment.offset)? as usize, place))
                });
                let is_settled = |&(row, place): &(usize, usize)| {
                    is_doubtful.get(row) == Some(&true)
                        && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(place))
                };
                let cells = Vec::from_iter(own.filter(is_settled));
                cells.iter().for_each(|&(row, _)| is_doubtful[row] = false);
                corrected.rows = overlay(&corrected.rows, Some(values), &[(name.clone(), cells)])?;
            }
            doubts.push((column, is_doubtful));
        }
        Ok((corrected, doubts))
    }

    /// Puts new partial summaries in the place of a segment's. One that gets none loses the changed figures, or goes
    /// if its period has no rows left.
    fn place(
        &mut self,
        segment: &Segment,
        partials: &RecordBatch,
        unplaced: &mut BTreeMap<Key, Vec<u32>>,
        changes: &Changes,
    ) -> Result<()> {
        let chain = self.stream.chain();
        let old = self.corrections.apply(chain, segment, blocks::part(chain, segment, &mut self.decoder)?)?;
        // The segment is of one commit.
        let Some(target) = chain.portions(self.stream.id(), segment)?.first().map(Target::of) else {
            return Ok(());
        };
        let (mut gone, mut edited) = (Vec::new(), Vec::new());
        for (row, key) in summary::periods_of_partials(&old.rows)?.into_iter().enumerate() {
            if !old.is_deleted[row] && changes.periods.contains_key(&key) {
                match unplaced.get_mut(&key) {
                    Some(new) => edited.push((row as u64, key, new.pop())),
                    None => gone.push(row as u64),
                }
            }
        }
        self.made.extend((!gone.is_empty()).then(|| Correction::Removal(target, gone.into_iter().collect())));

        let among = |is_wanted: &dyn Fn(&Key) -> bool| -> Runs {
            (0..).zip(&edited).filter(|(_, (_, key, _))| is_wanted(key)).map(|(place, _)| place).collect()
        };
        let mut cells = Vec::new();
        for (column, field) in self.schema.fields().iter().enumerate() {
            let rows = among(&|key| changes.periods[key][column]);
            let figures = summary::figures_of(field.name()).into_iter();
            let figures = figures.filter(|figure| partials.column_by_name(figure).is_some());
            cells.extend(figures.filter(|_| !rows.is_empty()).map(|figure| (figure, rows.clone())));
        }
        let approximate = among(&|key| changes.approximate.contains(key));
        cells.extend((!approximate.is_empty()).then(|| (APPROXIMATE.to_owned(), approximate)));
        if cells.is_empty() {
            return Ok(());
        }
        let values =
            take_record_batch(partials, &UInt32Array::from_iter(edited.iter().map(|(.., new)| *new)))?;
        let values = summary::marked(&values, BooleanArray::from(vec![true; edited.len()]))?;
        let fields = cells.iter().map(|(name, _)| values.schema_ref().field_with_name(name).cloned());
        let schema = Arc::new(Schema::new(fields.collect::<std::result::Result<Vec<_>, _>>()?));
        let rows = edited.iter().map(|(row, ..)| *row).collect();
        let (edit, _) =
            Edit::new(target, rows, cells, &conform(&values, &schema)?, (&Bounds::default(), &[]))?;
        self.made.push(Correction::Edit(edit));
        Ok(())
    }
}
