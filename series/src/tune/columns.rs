//! Which columns of a sample are swept, and which keep a bound that the user gave.

use std::collections::HashSet;

use arrow_schema::{DataType, Schema};
use ripplestream_errors::{Error, Result};
use ripplestream_streams::tune::Sweep;
use ripplestream_timeseries::block::Layout;
use ripplestream_timeseries::schema::find_column;

use super::ladder::Ladder;
use super::sample::{Part, Sample};
use crate::changes::numbers;
use crate::{Bound, Bounds, Options, Selection, Streamlets};

/// Stands for "the user has given this column no bound, not even 0".
const UNSET: Bound = Bound::Absolute(f64::MAX);
/// A notice lists at most this many columns.
const LISTED: usize = 8;

pub(super) struct Columns {
    pub swept: Vec<(String, Ladder)>,
    pub fixed: Vec<(String, Bound)>,
}

impl Columns {
    pub fn choose(sample: &Sample, series: &Options, sweep: &Sweep) -> Result<Self> {
        let schema = sample.streams[0].rows.schema();
        let resolve = |bounds: &Bounds| bounded(&sample.streams, bounds, &series.streamlets);
        let mut fixed = resolve(&series.error)?;
        let survey = |name: &str| Survey::of(name, &sample.streams, &series.missing);

        let mut swept = Vec::<(String, Ladder)>::new();
        let named = Selection { columns: sweep.request.columns.into(), ..Selection::default() };
        for column in named.resolve(names(&schema))? {
            let name = schema.field(column).name();
            resolve(&Bounds::default().with(name, UNSET))?;
            let lacking =
                |part: &str| Error::Data(format!("stream {part:?} has no numbers in a column {name:?}"));
            let ladder = survey(name)?.map_err(lacking)?.ladder;
            fixed.retain(|(other, _)| other != name);
            swept.retain(|(other, _)| other != name);
            swept.push((name.clone(), ladder));
        }

        let (mut unfit, mut partial) = (Vec::new(), Vec::new());
        let unset =
            if swept.is_empty() { resolve(&series.error.clone().with("*", UNSET))? } else { Vec::new() };
        for (name, _) in unset.into_iter().filter(|(_, bound)| *bound == UNSET) {
            match survey(&name)? {
                _ if fixed.iter().any(|(other, _)| *other == name) => {}
                Ok(Survey { ladder, is_measured: true }) if !is_identifier(&name) && ladder.has_room() => {
                    swept.push((name, ladder));
                }
                Ok(_) => unfit.push(name),
                Err(_) => partial.push(name),
            }
        }
        let reasons = [
            (
                &unfit,
                "as identifiers, counters, coordinates, codes or constants; --columns sweeps any column",
            ),
            (&partial, "because not every table has them; tune such tables apart, as with --include"),
        ];
        let left = reasons.iter().filter(|(names, _)| !names.is_empty()).map(|(names, why)| {
            let more = if names.len() > LISTED { " and others" } else { "" };
            format!("{:?}{more} stay exact, {why}", &names[..names.len().min(LISTED)])
        });
        if swept.is_empty() && fixed.is_empty() {
            let why: String = left.map(|reason| format!(": {reason}")).take(1).collect();
            return Err(Error::Data(format!("there is no column of measurements to tune{why}")));
        }
        let mut chosen = fixed.iter().map(|it| &it.0).chain(swept.iter().map(|it| &it.0));
        chosen.try_for_each(|name| require_nameable(name, &sample.streams))?;
        left.for_each(|notice| sweep.observer().tell(&notice));
        Ok(Self { swept, fixed })
    }
}

/// The columns that get a bound in any of the tables. Two tables may spell one in different letter cases.
fn bounded(parts: &[Part], bounds: &Bounds, streamlets: &Streamlets) -> Result<Vec<(String, Bound)>> {
    let mut all = Vec::<(String, Bound)>::new();
    for alike in parts.chunk_by(|a, b| a.rows.schema_ref() == b.rows.schema_ref()) {
        let known: HashSet<String> = all.iter().map(|(name, _)| name.to_lowercase()).collect();
        let layout = Layout::new(alike[0].rows.schema_ref(), bounds, &[], streamlets)?;
        let new = layout.bounds().filter(|(name, _)| !known.contains(&name.to_lowercase()));
        all.extend(new.map(|(name, bound)| (name.into(), bound)));
    }
    Ok(all)
}

/// Settings give each column its bound by name, which must then mean that column in every table.
fn require_nameable(name: &str, parts: &[Part]) -> Result<()> {
    let fault = match parts.iter().find(|part| find_column(names(part.rows.schema_ref()), name).is_err()) {
        _ if name == "*" => "a bound for the column \"*\" would cover all the others; rename it".into(),
        Some(Part { name: stream, .. }) => {
            format!("stream {stream:?} has no column {name:?}; tune such tables apart, as with --include")
        }
        None => return Ok(()),
    };
    Err(Error::Data(fault))
}

/// What a sample shows of one column.
struct Survey {
    ladder: Ladder,
    /// Whether it varies within a stream, and not as a counter or a clock does: in whole numbers, and only upward.
    is_measured: bool,
}

impl Survey {
    /// The inner error names a stream that does not have the column as numbers.
    fn of<'a>(name: &str, parts: &'a [Part], missing: &[f64]) -> Result<std::result::Result<Self, &'a str>> {
        let (mut values, mut steps, mut is_whole) = (Vec::new(), Vec::new(), true);
        for Part { name: stream, rows, .. } in parts {
            let Ok(column) = find_column(names(rows.schema_ref()), name) else { return Ok(Err(stream)) };
            let column = rows.column(column);
            if !column.data_type().is_numeric() && *column.data_type() != DataType::Null {
                return Ok(Err(stream));
            }
            is_whole &= !column.data_type().is_floating();
            let own: Vec<f64> =
                numbers(column, missing)?.into_iter().filter(|value| !value.is_nan()).collect();
            steps.extend(own.windows(2).map(|pair| pair[1] - pair[0]).filter(|step| *step != 0.0));
            values.extend(own);
        }
        let rises = steps.iter().filter(|step| **step > 0.0).count();
        let is_counter = is_whole && 100 * rises >= 99 * (values.len().saturating_sub(parts.len()));
        steps.iter_mut().for_each(|step| *step = step.abs());
        Ok(Ok(Self {
            is_measured: !steps.is_empty() && !is_counter,
            ladder: Ladder::new(values, steps, is_whole),
        }))
    }
}

pub(super) fn names(schema: &Schema) -> impl Iterator<Item = &str> + Clone {
    schema.fields().iter().map(|field| field.name().as_str())
}

/// Such as `_id`, `REPORT_ID`, `sensorId` and `Latitude`, and not `humid`.
fn is_identifier(name: &str) -> bool {
    let lower = name.to_lowercase();
    let mut words = lower.split(|c: char| !c.is_alphanumeric());
    let is_camel = ["Id", "ID"]
        .iter()
        .any(|end| name.strip_suffix(end).is_some_and(|it| it.ends_with(char::is_lowercase)));
    is_camel
        || words.any(|word| ["id", "lat", "latitude", "lng", "lon", "longitude", "unnamed"].contains(&word))
}
