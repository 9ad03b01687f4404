//! Random histories, in which each copy folds at its own times. A mirror that never does is the yardstick.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, TimestampSecondType};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::series::{self, Bound, Bounds, DeleteOptions, OnConflict, Options, Selection};
use ripplestream::{Mode, Replica, Store};

use super::{STREAMS, read, readings, scanned};
use crate::support::Desk;

const BOUND: f64 = 0.5;

struct History {
    desk: Desk,
    random: ChaCha8Rng,
    /// For each stream, the version of each minute that it has, and its next minute.
    models: [(BTreeMap<i64, i64>, i64); 3],
}

impl History {
    /// The first stream has a bound and summaries, and the second only summaries.
    fn write(&self, which: usize, minutes: std::ops::Range<i64>, version: i64, mode: Mode) {
        let mut options = Options::default();
        options.error =
            Bounds::default().with("level", Bound::Absolute(if which == 0 { BOUND } else { 0.0 }));
        options.summary = "1h".parse().ok().filter(|_| which < 2);
        options.on_conflict = (mode == Mode::Merge).then_some(OnConflict::Replace);
        let (name, rows) = (STREAMS[which], readings(STREAMS[which], minutes, version));
        series::write(&mut self.desk.edge(), name, &rows.schema(), [Ok(rows)], mode, &options, &()).unwrap();
    }

    fn append(&mut self, which: usize) {
        let start = self.models[which].1;
        // Some are long enough to link to earlier ones.
        let end = start + if self.random.random_bool(0.1) { 200 } else { self.random.random_range(1..5) };
        self.write(which, start..end, 0, Mode::Append);
        self.models[which].0.extend((start..end).map(|minute| (minute, 0)));
        self.models[which].1 = end;
    }

    fn correct(&mut self, deletes: bool) {
        let which = self.random.random_range(0..3);
        let start = self.random.random_range(0..self.models[which].1);
        let minutes = start..self.models[which].1.min(start + self.random.random_range(1..40));
        if deletes {
            let spelled =
                |minute: i64| jiff::Timestamp::from_second(60 * minute).unwrap().to_string().replace('Z', "");
            let mut deletion = DeleteOptions::default();
            (deletion.from, deletion.to) = (Some(spelled(minutes.start)), Some(spelled(minutes.end)));
            series::delete(&mut self.desk.edge(), STREAMS[which], &deletion, &()).unwrap();
            self.models[which].0.retain(|minute, _| !minutes.contains(minute));
        } else {
            let version = self.random.random_range(1..4);
            self.write(which, minutes.clone(), version, Mode::Merge);
            self.models[which].0.range_mut(minutes).for_each(|(_, own)| *own = version);
        }
    }

    fn push(&self, from: &str, to: &str) -> u64 {
        let mut replica = Replica::open(self.desk.path(to)).unwrap();
        replica.push(&self.desk.open(from), &Default::default(), &()).unwrap().bytes
    }

    fn check_mirror(&self) {
        let mirror = self.desk.open("mirror");
        for (name, (model, _)) in STREAMS.iter().zip(&self.models) {
            let rows = read(&mirror, name);
            let times = rows["time"].as_primitive::<TimestampSecondType>().values();
            assert!(times.iter().map(|time| time / 60).eq(model.keys().copied()));
            for ((&minute, &version), level) in model.iter().zip(rows["level"].as_primitive::<Float64Type>())
            {
                let written = readings(name, minute..minute + 1, version)["level"]
                    .as_primitive::<Float64Type>()
                    .value(0);
                assert!((level.unwrap() - written).abs() <= BOUND);
            }
        }
    }

    fn check(&self, name: &str) {
        let (store, mirror) = (self.desk.open(name), self.desk.open("mirror"));
        assert_eq!(store.verify(&()).unwrap().problems, [], "{name}");
        let commits = mirror.chains().next().unwrap().commits();
        for stream in STREAMS {
            let held = |store: &Store| {
                let summary = series::read_summary(store, stream, &Selection::default()).ok();
                (read(store, stream), summary, scanned(store, stream, commits / 3..=commits - 2))
            };
            assert_eq!(held(&store), held(&mirror), "{stream} of {name}");
        }
    }

    fn step(&mut self) {
        let compact = |name| ripplestream::compact(&mut self.desk.open(name), &()).unwrap();
        match self.random.random_range(0..12) {
            0..4 => {
                for _ in 0..self.random.random_range(1..70) {
                    let which = self.random.random_range(0..3);
                    self.append(which);
                }
            }
            step @ (4 | 5) => self.correct(step == 4),
            6 | 7 => {
                compact("edge");
                self.check("edge");
            }
            8 | 9 => {
                self.push("edge", "core");
                compact("core");
                self.check("core");
                assert_eq!(self.push("edge", "core"), 0);
            }
            step => {
                self.push("edge", "core");
                let source = if step == 10 { "core" } else { "edge" };
                let mut far = Store::create(self.desk.path("far")).unwrap();
                Replica::open(self.desk.path(source))
                    .unwrap()
                    .pull(&mut far, &Default::default(), &())
                    .unwrap();
                self.check("far");
                ripplestream::compact(&mut far, &()).unwrap();
                self.check("far");
            }
        }
        self.push("edge", "mirror");
        self.check_mirror();
    }
}

#[test]
fn every_copy_reads_the_same_however_it_has_been_folded() {
    for seed in 0..std::env::var("RIPPLESTREAM_SEEDS").map_or(3, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let random = ChaCha8Rng::seed_from_u64(seed);
        let mut history = History { desk: Desk::new(), random, models: Default::default() };
        (0..39).for_each(|commit| history.append(commit % 3));
        history.push("edge", "mirror");
        (0..25).for_each(|_| history.step());
        history.desk.run("compact edge");
        assert!(!history.desk.folds("edge").is_empty() && history.desk.folds("mirror").is_empty());
        history.desk.run("report edge -o report.html");
        history.desk.run("prune edge --older-than 0s");
    }
}
