//! Trials of bounds and windows on a sample of rows.

mod columns;
mod ladder;
mod sample;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use arrow_select::concat::concat_batches;
use ripplestream_errors::Result;
use ripplestream_settings::Value;
use ripplestream_store::{Observer, Store};
use ripplestream_streams::inputs::Feed;
use ripplestream_streams::text::short;
use ripplestream_streams::tune::{Request, Scope, Settings, Subject, Sweep};
use ripplestream_streams::{Deviation, Figures};
use ripplestream_timeseries::schema::find_column;

use self::columns::{Columns, names};
use self::sample::{Part, Sample};
use crate::changes::changes;
use crate::{Bound, Bounds, NOUNS, Options, Selection, Streamlets};

/// A sample of some rows, on which a sweep can try bounds.
pub fn sample_of_rows<'a>(
    schema: &Schema,
    batches: impl IntoIterator<Item = Result<RecordBatch>>,
    sweep: &Sweep<'a>,
) -> Result<Box<dyn Subject + 'a>> {
    Ok(Box::new(Tables::new(Sample::of_rows(schema, batches, sweep)?, sweep)?))
}

pub(crate) fn sample_of_files<'a>(feeds: Vec<Feed>, sweep: &Sweep<'a>) -> Result<impl Subject + use<'a>> {
    Tables::new(Sample::of_files(feeds, sweep)?, sweep)
}

struct Tables<'a> {
    sample: Sample,
    columns: Columns,
    request: &'a Request<'a>,
    options: Options,
    /// The size of the sample when it is stored as all of the input was.
    lossless_bytes: u64,
}

impl<'a> Tables<'a> {
    fn new(sample: Sample, sweep: &Sweep<'a>) -> Result<Self> {
        let options = sweep.request.options.get();
        let columns = Columns::choose(&sample, &options, sweep)?;
        let mut tables = Self { sample, columns, request: sweep.request, options, lossless_bytes: 0 };
        let mut scratch = sweep.scratch()?;
        tables.write(None, &mut scratch.store, sweep.observer())?;
        tables.lossless_bytes = scratch.store.bytes()?;
        Ok(tables)
    }

    /// The fixed bounds, and one for each swept column.
    fn setting(&self, bounds: impl Iterator<Item = Bound>) -> Settings {
        let swept = self.columns.swept.iter().map(|(name, _)| name.clone()).zip(bounds);
        with_bounds(
            self.columns.fixed.iter().cloned().chain(swept.filter(|(_, bound)| *bound != Bound::EXACT)),
        )
    }

    /// The options of a trial or, without a setting, of a lossless write.
    fn options_of(&self, setting: Option<&Settings>) -> Result<Options> {
        let mut options = Options { error: Bounds::default(), ..self.options.clone() };
        setting.map_or(Ok(()), |setting| setting.apply(&mut options))?;
        Ok(options)
    }
}

fn with_bounds(bounds: impl Iterator<Item = (String, Bound)>) -> Settings {
    let value = |bound| match bound {
        // Without the hundreds of zeros that a very small or large bound would have.
        Bound::Absolute(error) => Value::Number(short(error, 17)),
        _ => Value::text(bound),
    };
    Settings::default()
        .with("error", Value::Map(bounds.map(|(column, bound)| (column, value(bound))).collect()))
}

impl Subject for Tables<'_> {
    fn ladder(&self) -> Vec<Settings> {
        let ladders = || self.columns.swept.iter().map(|(_, ladder)| ladder);
        let mut settings = vec![with_bounds([].into_iter()), self.setting([].into_iter())];
        let mut listed = self.request.limits.clone();
        listed.sort_by(f64::total_cmp);
        let bound = |limit| {
            if self.request.are_shares && limit > 0.0 {
                Bound::Relative(limit)
            } else {
                Bound::Absolute(limit)
            }
        };
        settings.extend(listed.iter().map(|&limit| self.setting(std::iter::repeat(bound(limit)))));
        let rungs = ladders().map(|ladder| ladder.rungs()).max().filter(|_| listed.is_empty()).unwrap_or(0);
        let rung = |rung| self.setting(ladders().map(|ladder| Bound::Absolute(ladder.bound(rung, rungs))));
        settings.extend((0..rungs).map(rung));
        settings.dedup();
        settings
    }

    fn between(&self, tight: &Settings, loose: &Settings) -> Option<Settings> {
        let bounds_of = |setting| Some(self.options_of(Some(setting)).ok()?.error);
        let ends = [bounds_of(tight)?, bounds_of(loose)?];
        let bound_in =
            |bounds: &Bounds, column: &String| match bounds.named().iter().find(|it| it.0 == *column) {
                Some((_, Bound::Absolute(error))) => *error,
                _ => 0.0,
            };
        let middle = self.setting(self.columns.swept.iter().map(|(name, ladder)| {
            Bound::Absolute(ladder.between(bound_in(&ends[0], name), bound_in(&ends[1], name)))
        }));
        (!ends.contains(&bounds_of(&middle)?)).then_some(middle)
    }

    fn variants(&self, setting: &Settings) -> Vec<Settings> {
        let own = self.options.streamlets.window;
        let windows = match self.request.windows {
            [] if own == Streamlets::default().window => &[own, 8, 128][..],
            [] => &[own],
            listed => listed,
        };
        windows.iter().map(|window| setting.clone().with("window", Value::number(window))).collect()
    }

    fn write(
        &self,
        setting: Option<&Settings>,
        store: &mut Store,
        observer: &dyn Observer,
    ) -> Result<Figures> {
        let parts = self.sample.streams.iter().map(|part| (part.name.as_str(), &part.rows, &part.inputs[..]));
        Ok(crate::write_all(store, parts, &self.options_of(setting)?, observer)?.total)
    }

    fn errors(
        &self,
        setting: &Settings,
        store: &Store,
        observer: &dyn Observer,
    ) -> Result<Vec<(String, Deviation)>> {
        let Options { error, missing, .. } = self.options_of(Some(setting))?;
        let mut errors: Vec<_> =
            error.named().iter().map(|(name, _)| (name.clone(), Deviation::default())).collect();
        for Part { name, rows, .. } in self.sample.streams.iter().filter(|_| !error.named().is_empty()) {
            let read = crate::read(store, name, &Selection::default())?.collect::<Result<Vec<_>>>()?;
            let read = concat_batches(rows.schema_ref(), &read)?;
            for (column, deviation) in &mut errors {
                let column = find_column(names(rows.schema_ref()), column)?;
                deviation.add_changes(&changes(rows.column(column), read.column(column), &missing)?);
            }
            observer.step(0)?;
        }
        Ok(errors)
    }

    fn scope(&self, _: &Figures) -> Scope {
        let Sample { bytes_in, share, lossless_bytes, .. } = self.sample;
        let scale = if share == 1.0 { 1.0 } else { lossless_bytes / self.lossless_bytes as f64 };
        Scope { noun: NOUNS.item, note: None, bytes_in, share: Some(share), scale }
    }
}
