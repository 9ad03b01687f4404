//! Stores are copied record by record, under the same numbers, with some records' bytes replaced.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampSecondArray};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream_errors::Result;
use ripplestream_store::{Chain, Input, RecordId, Store};
use ripplestream_streams::exact::EXACT;
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::schema::with_time;
use tempfile::TempDir;

use super::{Redaction, Remains, redact};
use crate::appender::Appender;
use crate::inspect::Inspector;
use crate::{Bound, Form, Options, Period, Selection, blocks};

type Replaced = BTreeMap<RecordId, Vec<u8>>;

struct Copy {
    store: Store,
    /// All streams in order of their making, and those that were removed in order of that.
    names: Vec<String>,
    removed: Vec<String>,
    _folder: TempDir,
}

impl Copy {
    fn empty(names: Vec<String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            store: Store::open_as(folder.path(), "edge").unwrap(),
            names,
            removed: Vec::new(),
            _folder: folder,
        }
    }

    fn of(streams: usize) -> Self {
        Self::empty((0..streams).map(|stream| stream.to_string()).collect())
    }

    fn chain(&self) -> &Chain {
        self.store.chains().next().unwrap()
    }

    fn live(&self) -> Vec<String> {
        self.names.iter().filter(|name| !self.removed.contains(name)).cloned().collect()
    }

    /// One commit. The first must have rows for all streams.
    fn append(&mut self, options: &Options, mut rows: impl FnMut(&str, u64) -> RecordBatch) {
        let next = |name: String| {
            let rows = rows(&name, self.store.stream(&name).map_or(0, |stream| stream.items()));
            (name, rows)
        };
        let batches: Vec<_> = self.live().into_iter().map(next).collect();
        let mut transaction = self.store.begin().unwrap();
        let mut appender = Appender::new(&mut transaction, options, Some(Period::Rows(50)));
        for (name, rows) in batches {
            let schema = Arc::new(with_time(rows.schema_ref()));
            appender.append(&name, &schema, [Ok(rows)].into_iter(), 0).unwrap().unwrap();
        }
        appender.finish().unwrap();
        transaction.commit().unwrap();
    }

    fn remove(&mut self, name: &str) {
        self.store.remove_everywhere(name).unwrap();
        self.removed.push(name.into());
    }

    /// What compaction would ask for, if the commits up to this one had been pruned.
    fn redactions(&self, pruned: u64) -> Vec<(RecordId, Vec<u8>)> {
        let chain = self.chain();
        let mut records = BTreeMap::<RecordId, Remains>::new();
        let mut dirty = Vec::new();
        for commit in chain.commits_after(0).map(|commit| commit.unwrap()) {
            for (stream, segment) in commit.segments() {
                if !chain.has_stream(*stream) {
                    dirty.push(segment.record);
                } else if commit.number() > pruned {
                    records
                        .entry(segment.record)
                        .or_default()
                        .items
                        .push(segment.offset..segment.offset + segment.items);
                    for need in &chain.record(segment.record).unwrap().needs {
                        records.entry(*need).or_default();
                    }
                }
            }
        }
        records.iter_mut().for_each(|(id, record)| record.is_dirty = dirty.contains(id));
        let replacement = |redaction: Result<Redaction>| match redaction.unwrap() {
            Redaction::Replace(record, bytes) => (record, bytes),
            postponed => panic!("{postponed:?}"),
        };
        redact(chain, &records).unwrap().map(replacement).collect()
    }

    fn with(&self, replaced: &Replaced) -> Self {
        let chain = self.chain();
        let mut copy = Self::empty(self.names.clone());
        for commit in chain.commits_after(0).map(|commit| commit.unwrap()) {
            let Some(last) = commit.segments().iter().map(|(_, segment)| segment.record).max() else {
                copy.remove(&self.removed[copy.removed.len()]);
                continue;
            };
            let mut transaction = copy.store.begin().unwrap();
            for name in self.names.iter().filter(|_| commit.number() == 1) {
                transaction.create_stream(name, crate::KIND).unwrap();
            }
            for id in (transaction.next_record().unwrap().0..=last.0).map(RecordId) {
                let record = chain.record(id).unwrap();
                // The packs that only a removed stream needed are gone.
                let bytes = replaced.get(&id).cloned().or_else(|| chain.read(id).ok()).unwrap_or_default();
                transaction.put_in(record.layer, record.role, &bytes, &record.needs, &record.note).unwrap();
            }
            for &(stream, segment) in commit.segments() {
                transaction.append(stream, segment).unwrap();
                transaction
                    .pin(stream, segment.track, chain.record(segment.record).unwrap().needs[0])
                    .unwrap();
                transaction.add_input(stream, Input { bytes: 0, digest: None, items: 0 }).unwrap();
            }
            transaction.commit().unwrap();
        }
        copy
    }

    /// The rows of each remaining segment after a commit, on every track, unless reading them fails.
    fn segments(&self, after: u64) -> Vec<Option<RecordBatch>> {
        let chain = self.chain();
        let mut decoder = Decoder::default();
        let mut all = Vec::new();
        for commit in chain.commits_after(after).map(|commit| commit.unwrap()) {
            let live = commit.segments().iter().filter(|(stream, _)| chain.has_stream(*stream));
            all.extend(
                live.map(|(_, segment)| {
                    blocks::part(chain, segment, &mut decoder).ok().map(|part| part.rows)
                }),
            );
        }
        all
    }

    /// All that users can read of the remaining streams.
    fn content(&self) -> Vec<RecordBatch> {
        let mut all = Vec::new();
        for name in self.live() {
            let has_exact = self.store.stream(&name).unwrap().pinned(EXACT).is_some();
            for exact in [false, has_exact] {
                let rows = crate::read(&self.store, &name, &Selection { exact, ..Selection::default() });
                all.extend(rows.unwrap().map(Result::unwrap));
            }
            all.push(crate::read_summary(&self.store, &name, &Selection::default()).unwrap());
        }
        all
    }

    /// What each link of the remaining rows stands for, as the report sees it.
    fn links(&self) -> Vec<(usize, Vec<u64>)> {
        let chain = self.chain();
        let mut links = Vec::new();
        let mut inspector = Inspector::new(chain, [].into_iter()).unwrap();
        for commit in chain.commits_after(0) {
            let gather = |_, piece: crate::inspect::Piece| {
                links.extend(piece.links.iter().map(|link| (piece.block, *link)));
                Ok(())
            };
            inspector.visit(&commit.unwrap(), |stream| chain.has_stream(stream), gather).unwrap();
        }
        let bits = |values: Vec<f64>| values.into_iter().map(f64::to_bits).collect();
        links
            .into_iter()
            .map(|(block, (row, kept))| (row, bits(inspector.streamlet(block, kept).unwrap().1)))
            .collect()
    }
}

/// A pattern that all streams share, a wandering count with gaps, a repeated column and texts.
fn readings(name: &str, first: u64, rows: u64, random: &mut ChaCha8Rng) -> RecordBatch {
    let mut pattern = ChaCha8Rng::seed_from_u64(0);
    let pattern: Vec<f64> = (0..96).map(|_| pattern.random_range(100..9000).into()).collect();
    let is_recurring = random.random_bool(0.7);
    let flow = (0..rows as usize).map(|row| match random.random_range(0..400) {
        0 => f64::NAN,
        _ if is_recurring => pattern[row % 96] / 10.0,
        noise => f64::from(noise) / 10.0,
    });
    let flow: ArrayRef = Arc::new(Float64Array::from_iter_values(flow));
    let mut count = random.random_range(0..1000);
    let counts = (0..rows).map(|_| {
        count += random.random_range(-3..4);
        random.random_bool(0.9).then_some(count)
    });
    let counts = Int64Array::from_iter(counts);
    let state = |_| {
        ["idle".to_owned(), format!("{name} is on"), random.random_range(0..99).to_string()]
            [random.random_range(0..3)]
        .clone()
    };
    let states = StringArray::from_iter_values((0..rows).map(state));
    let times = TimestampSecondArray::from_iter_values((first..first + rows).map(|row| 60 * row as i64));
    let columns: [(&str, ArrayRef); 5] = [
        ("time", Arc::new(times)),
        ("flow", flow.clone()),
        ("copy", flow),
        ("count", Arc::new(counts)),
        ("state", Arc::new(states)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn grow(copy: &mut Copy, options: &Options, commits: u32, random: &mut ChaCha8Rng) {
    for _ in 0..commits {
        copy.append(options, |name, first| {
            let rows = if random.random_bool(0.02) {
                4200
            } else {
                [u64::from(name == "3"), 1, 5, 70, 192][random.random_range(0..5)]
            };
            readings(name, first, rows, random)
        });
    }
}

fn options(seed: u64) -> Options {
    let bound = [Bound::EXACT, Bound::Absolute(2.0), Bound::Relative(0.03)][seed as usize % 3];
    let form = if seed % 7 == 4 { Form::Signature } else { Form::Cheapest };
    let error = crate::Bounds::default().with("*", bound);
    Options { error, form, keep_exact: seed.is_multiple_of(2), ..Options::default() }
}

#[test]
fn remaining_rows_read_the_same_in_every_form_and_whatever_is_written_later() {
    let mut links = 0;
    for seed in 0..8 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let options = options(seed);
        let mut copy = Copy::of(4);
        for _ in 0..2 {
            grow(&mut copy, &options, random.random_range(2..7), &mut random);
            copy.remove(&copy.live()[random.random_range(0..3)]);
            let content = copy.content();
            let redactions = copy.redactions(0);
            let all = Replaced::from_iter(redactions.clone());

            let done = redactions[..random.random_range(0..redactions.len())].iter().cloned().collect();
            let killed = copy.with(&done);
            assert!(killed.content() == content, "seed {seed}");
            assert_eq!(killed.redactions(0), redactions[done.len()..], "seed {seed}");

            let mut redacted = copy.with(&all);
            assert!(redacted.content() == content, "seed {seed}");
            assert_eq!(redacted.links(), copy.links(), "seed {seed}");
            assert_eq!(redacted.redactions(0), [], "seed {seed}");
            links += copy.links().len();

            let some = all.clone().into_iter().filter(|_| random.random()).collect();
            for (mixed, original) in copy.with(&some).segments(0).into_iter().zip(copy.segments(0)) {
                assert!(mixed.is_none() || mixed == original, "seed {seed}");
            }
            let pruned = copy.with(&copy.redactions(2).into_iter().collect());
            assert!(pruned.segments(2) == copy.segments(2), "seed {seed}");

            let originals = all.keys().map(|&record| (record, copy.chain().read(record).unwrap())).collect();
            grow(&mut copy, &options, 2, &mut random);
            assert!(copy.with(&all).content() == copy.content(), "seed {seed}");
            grow(&mut redacted, &options, 2, &mut random);
            assert!(redacted.with(&originals).content() == redacted.content(), "seed {seed}");
            copy = redacted;
        }
    }
    assert!(links > 100, "{links}");
}

/// The parts are shorter than a streamlet, since the offsets for links tell how many values came before.
#[test]
fn what_remains_is_the_same_bytes_whatever_the_removed_stream_held() {
    let remains = |secret: u64| {
        let mut copy = Copy::of(3);
        let options = Options { form: Form::Coded, ..Options::default() };
        let [mut public, mut secret] = [0, secret].map(ChaCha8Rng::seed_from_u64);
        for _ in 0..5 {
            copy.append(&options, |name, first| match name {
                "1" => readings(
                    &secret.random::<u64>().to_string(),
                    first + secret.random_range(0..9) * 25,
                    25,
                    &mut secret,
                ),
                _ => readings(name, first, 25, &mut public),
            });
        }
        copy.remove("1");
        let chain = copy.chain();
        let redactions = copy.redactions(0);
        let redacted = copy.with(&redactions.iter().cloned().collect());
        for commit in chain.commits_after(0) {
            for (stream, segment) in commit.unwrap().segments() {
                let rows = blocks::part(redacted.chain(), segment, &mut Decoder::default()).unwrap();
                assert_eq!(rows.purged.is_empty(), chain.has_stream(*stream));
            }
        }
        redactions
    };
    assert_eq!(remains(1).len(), 10);
    assert_eq!(remains(1), remains(2));
}

#[test]
fn a_fleet_that_loses_one_sensor_stays_near_its_size() {
    for (sensors, rows) in [(200, 1), (20, 12), (3, 300)] {
        let mut copy = Copy::of(sensors);
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let whole: BTreeMap<String, RecordBatch> = copy
            .live()
            .into_iter()
            .map(|name| (name.clone(), readings(&name, 0, 16 * rows, &mut random)))
            .collect();
        for _ in 0..16 {
            copy.append(&options(1), |name, first| whole[name].slice(first as usize, rows as usize));
        }
        copy.remove("1");
        let redactions = copy.redactions(0);
        let before: u64 =
            redactions.iter().map(|(record, _)| copy.chain().record(*record).unwrap().length).sum();
        let after: u64 = redactions.iter().map(|(_, bytes)| bytes.len() as u64).sum();
        assert!(4 * after < 5 * before, "{sensors} sensors: {before} bytes became {after}");
    }
}
