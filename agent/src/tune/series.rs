//! Trials of bounds and windows on a sample of rows.

use arrow_select::concat::concat_batches;
use ripplestream_timeseries::schema::find_column;

use super::columns::{Columns, names};
use super::sample::{Part, Sample};
use super::sweep::{Scope, Subject, Sweep};
use super::{Deviation, Options, Settings};
use crate::deviation::changes;
use crate::series::{self, Bound, Bounds, Selection, Streamlets};
use crate::{Figures, Observer, Result, Store};

pub(super) struct Tables<'a> {
    sample: Sample,
    columns: Columns,
    options: &'a Options,
    /// The size of the sample when it is stored as all of the input was.
    lossless_bytes: u64,
}

impl<'a> Tables<'a> {
    pub fn new(sample: Sample, sweep: &Sweep<'a>) -> Result<Self> {
        let columns = Columns::choose(&sample, sweep)?;
        let (mut tables, mut scratch) =
            (Self { sample, columns, options: sweep.options, lossless_bytes: 0 }, sweep.scratch()?);
        tables.write(None, &mut scratch.store, &sweep.stages)?;
        tables.lossless_bytes = scratch.store.bytes()?;
        Ok(tables)
    }

    /// The fixed bounds, and one for each swept column.
    fn setting(&self, bounds: impl Iterator<Item = Bound>) -> Settings {
        let swept = self.columns.swept.iter().map(|(name, _)| name.clone()).zip(bounds);
        let error =
            self.columns.fixed.iter().cloned().chain(swept.filter(|(_, bound)| *bound != Bound::EXACT));
        Settings { error: error.collect(), ..Settings::default() }
    }
}

impl Subject for Tables<'_> {
    fn ladder(&self) -> Vec<Settings> {
        let ladders = || self.columns.swept.iter().map(|(_, ladder)| ladder);
        let mut settings = vec![Settings::default(), self.setting([].into_iter())];
        let mut listed = self.options.bounds.clone();
        listed.sort_by(|a, b| b.is_within(*a).cmp(&a.is_within(*b)));
        settings.extend(listed.iter().map(|&bound| self.setting(std::iter::repeat(bound))));
        let rungs = ladders().map(|ladder| ladder.rungs()).max().filter(|_| listed.is_empty()).unwrap_or(0);
        let rung = |rung| self.setting(ladders().map(|ladder| Bound::Absolute(ladder.bound(rung, rungs))));
        settings.extend((0..rungs).map(rung));
        settings.dedup();
        settings
    }

    fn between(&self, tight: &Settings, loose: &Settings) -> Option<Settings> {
        let bound_in =
            |setting: &Settings, column: &String| match setting.error.iter().find(|it| it.0 == *column) {
                Some((_, Bound::Absolute(error))) => *error,
                _ => 0.0,
            };
        let swept = self.columns.swept.iter();
        let middle = self.setting(swept.map(|(name, ladder)| {
            Bound::Absolute(ladder.between(bound_in(tight, name), bound_in(loose, name)))
        }));
        Some(middle).filter(|middle| middle.error != tight.error && middle.error != loose.error)
    }

    fn variants(&self, setting: &Settings) -> Vec<Settings> {
        let own = self.options.ingest.series.streamlets.window;
        let windows = match &self.options.windows[..] {
            [] if own == Streamlets::default().window => &[own, 8, 128][..],
            [] => &[own],
            listed => listed,
        };
        windows.iter().map(|&window| Settings { window: Some(window), ..setting.clone() }).collect()
    }

    fn write(
        &self,
        setting: Option<&Settings>,
        store: &mut Store,
        observer: &dyn Observer,
    ) -> Result<Figures> {
        let mut options = self.options.ingest.series.clone();
        let bounds = setting.iter().flat_map(|setting| &setting.error);
        options.error = bounds.fold(Bounds::default(), |bounds, (name, bound)| bounds.with(name, *bound));
        options.streamlets.window = setting.and_then(|it| it.window).unwrap_or(options.streamlets.window);
        let parts = self.sample.streams.iter().map(|part| (part.name.as_str(), &part.rows, &part.inputs[..]));
        Ok(series::write_all(store, parts, &options, observer)?.total)
    }

    fn errors(
        &self,
        setting: &Settings,
        store: &Store,
        observer: &dyn Observer,
    ) -> Result<Vec<(String, Deviation)>> {
        let mut errors: Vec<_> =
            setting.error.iter().map(|(name, _)| (name.clone(), Deviation::default())).collect();
        for Part { name, rows, .. } in self.sample.streams.iter().filter(|_| !setting.error.is_empty()) {
            let read = series::read(store, name, &Selection::default())?.collect::<Result<Vec<_>>>()?;
            let read = concat_batches(rows.schema_ref(), &read)?;
            for (column, deviation) in &mut errors {
                let column = find_column(names(rows.schema_ref()), column)?;
                let missing = &self.options.ingest.series.missing;
                deviation.add_changes(&changes(rows.column(column), read.column(column), missing)?);
            }
            observer.step(0)?;
        }
        Ok(errors)
    }

    fn scope(&self, _: &Figures) -> Scope {
        let Sample { bytes_in, share, lossless_bytes, .. } = self.sample;
        let scale = if share == 1.0 { 1.0 } else { lossless_bytes / self.lossless_bytes as f64 };
        Scope { noun: "row", bytes_in, share: Some(share), scale }
    }
}
