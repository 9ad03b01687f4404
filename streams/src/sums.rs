//! Adding up figures from commits, without reading their records.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, Commit, Layer, Record, RecordId, Segment, Stream, StreamId, Transaction};

use crate::tally::Tally;
use crate::{Figures, Total};

/// The figures of one chain's streams, added up commit by commit.
#[derive(Default)]
pub struct Sums {
    /// Under `None` if it is pooled.
    figures: BTreeMap<Option<StreamId>, Figures>,
    is_pooled: bool,
    /// A record that has no rows of its own to divide by counts toward the first stream that needs it.
    counted: HashSet<RecordId>,
}

/// What the segments that share a record need to know of it.
struct Shared {
    record: Arc<Record>,
    tally: Tally,
    is_here: bool,
}

impl Sums {
    /// The figures of all that a commit in the making adds. It takes no memory for each stream.
    pub(crate) fn pooled(transaction: &Transaction) -> Result<Figures> {
        let mut sums = Self { is_pooled: true, ..Self::default() };
        sums.add(transaction.chain(), transaction.changes(), |record| transaction.is_new(record))?;
        Ok(sums.figures.remove(&None).unwrap_or_default())
    }

    /// Only the records that are `is_own` count toward the bytes.
    pub fn add(&mut self, chain: &Chain, commit: &Commit, is_own: impl Fn(RecordId) -> bool) -> Result<()> {
        self.add_each(chain, commit, is_own, |_, _, _| ())
    }

    /// As [`add`](Self::add), and tells `each` what every segment of the view costs.
    pub fn add_each(
        &mut self,
        chain: &Chain,
        commit: &Commit,
        is_own: impl Fn(RecordId) -> bool,
        mut each: impl FnMut(StreamId, &Segment, u64),
    ) -> Result<()> {
        let key = |stream: StreamId| Some(stream).filter(|_| !self.is_pooled);
        for (stream, input) in commit.inputs() {
            self.figures.entry(key(*stream)).or_default().bytes_in += input.bytes;
        }
        // An altered segment is recoverable if the exact layer's segments follow it.
        let (mut records, mut altered) = (HashMap::new(), HashSet::new());
        for (stream, segment) in commit.segments().iter().filter(|(stream, _)| chain.has_stream(*stream)) {
            let figures = self.figures.entry(key(*stream)).or_default();
            let before = figures.bytes_stored;
            let Shared { record, tally, is_here } = match records.entry(segment.record) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let (record, tally) = (chain.record(segment.record)?, Tally::of(chain, segment.record)?);
                    let needs = record.needs.iter().filter(|&&id| is_own(id) && self.counted.insert(id));
                    for &need in needs.take_while(|_| record.layer == Layer::View) {
                        figures.bytes_stored += chain.record(need)?.length;
                    }
                    self.counted.insert(segment.record);
                    let is_here = record.layer == Layer::View || chain.holds(segment.record)?;
                    unknown.insert(Shared { record, tally, is_here })
                }
            };
            // Rounding at both ends makes the shares of a record add up to the whole.
            let up_to =
                |total: u64, item: u64| u128::from(total) * u128::from(item) / u128::from(tally.items.max(1));
            let share =
                |total| (up_to(total, segment.offset + segment.items) - up_to(total, segment.offset)) as u64;
            let bytes = if *is_here { share(record.length) } else { 0 };
            figures.bytes_stored += bytes;
            if record.layer == Layer::Exact {
                figures.bytes_exact += bytes;
                figures.recoverable &= *is_here;
                altered.remove(stream);
            } else if segment.track == 0 {
                figures.items += segment.items;
                figures.decided += share(tally.decided);
                figures.linked += share(tally.linked);
                figures.add(&Figures { seconds: segment.seconds, ..changes(tally, segment.items) });
                figures.recoverable &= !altered.remove(stream);
                altered.extend(tally.altered.then_some(*stream));
            } else if tally.altered {
                // An input whose file was not kept, or a correction within a bound.
                tally.errors.iter().for_each(|(name, error)| figures.add_error(name, *error));
                figures.recoverable = false;
            }
            if record.layer == Layer::View {
                each(*stream, segment, figures.bytes_stored - before);
            }
        }
        altered
            .into_iter()
            .for_each(|stream| self.figures.entry(key(stream)).or_default().recoverable = false);
        Ok(())
    }

    /// Whether any of the commits has added to a stream.
    pub fn has(&self, stream: &Stream) -> bool {
        self.figures.contains_key(&Some(stream.id()))
    }

    /// A stream's figures.
    pub fn of(&self, stream: &Stream) -> Figures {
        self.figures.get(&Some(stream.id())).cloned().unwrap_or_default()
    }
}

/// What has become of so many of a record's items.
fn changes(tally: &Tally, items: u64) -> Figures {
    let share = items as f64 / tally.items.max(1) as f64;
    let total = |((name, _), figures): (&(String, f64), &[f32; 2])| {
        let [moved, magnitude] = figures.map(|figure| share * f64::from(figure));
        (moved + magnitude).is_finite().then(|| {
            (name.clone(), Total { moved, magnitude, shared: tally.are_totals_shared || items < tally.items })
        })
    };
    let totals = tally.errors.iter().zip(&tally.totals).filter_map(total).collect();
    Figures { worst_error: tally.errors.iter().cloned().collect(), totals, ..Figures::default() }
}
