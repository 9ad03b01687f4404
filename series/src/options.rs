use std::fmt::Debug;
use std::sync::Arc;

use arrow_schema::Schema;
use ripplestream_settings::{Effort, Fault, Given, Value};
use ripplestream_timeseries::block::Form;
use ripplestream_timeseries::summary::Period;
use ripplestream_timeseries::table::ReadOptions;
use ripplestream_timeseries::{Bounds, Streamlets};

use super::OnConflict;

/// How series are stored. The default is lossless.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[options(heading = "Series")]
#[non_exhaustive]
pub struct Options {
    /// How far a column's values may move: a number, or a percentage of the value. `*=E` means every numeric column,
    /// and a bare E the only one. The default is 0, which is lossless.
    #[option(value = "[COLUMN=]E", with = Bounds::read, many, signed)]
    pub error: Bounds,
    /// Use the bounds that the stream was last written with, for the columns that `error` does not name.
    pub reuse_bounds: bool,
    /// What to do with a row that has the time of a stored one and other values: `replace` the stored values, `keep`
    /// them, or `append` the row too. Without it, such a row is refused.
    #[option(value = "CHOICE")]
    pub on_conflict: Option<OnConflict>,
    /// Store rows and values for times that were deleted, or that an agent has pruned and forgotten. Otherwise
    /// the first are skipped, and the second are refused.
    pub refill: bool,
    /// The unit of a column. The stream keeps it.
    #[option(key = "unit", value = "COLUMN=UNIT", set = add_units, many)]
    pub units: Vec<(String, String)>,
    /// A tag for the stream to keep. One without a value is taken off.
    #[option(key = "tag", value = "NAME=VALUE", set = add_tags, many)]
    pub tags: Vec<(String, String)>,
    /// A value that means "missing", such as -200. It stays exact, and summaries leave it out.
    #[option(value = "VALUE", signed)]
    pub missing: Vec<f64>,
    /// Also keep the exact count, sum, minimum and maximum of each period, such as 15m, 1h, 1d, 1mo or 180rows. Later
    /// appends keep that up.
    #[option(value = "PERIOD")]
    pub summary: Option<Period>,
    /// The window, the signature and the dictionary's memory.
    #[option(flatten)]
    pub streamlets: Streamlets,
    /// How a streamlet is stored: in its `cheapest` form, which is the default, `coded` and never linked, or as the
    /// wavelet coefficients of its `signature`.
    pub form: Form,
    /// Hold only each value to its bound, which takes fewer bytes. Totals may then drift, a zero may become something
    /// else, and a meter may fall.
    pub pointwise: bool,
    /// How much time the coder spends on size: low, normal or high. The default is normal.
    #[option(heading = "Options")]
    pub effort: Effort,
    /// Also keep the originals of whatever a bound, a preset or a plugin changes, in the exact layer.
    #[option(heading = "Options")]
    pub keep_exact: bool,
    /// Split a long table into a stream NAME/KEY for each value of this column, or NAME/KEY/KEY for several columns.
    #[option(value = "COLUMN,...", heading = "Tables", with = joined, many)]
    pub key: Option<String>,
    /// When ingesting: what a table leaves ambiguous.
    #[option(flatten)]
    pub table: ReadOptions,
    /// Takes the place of `error`, for a writer whose bounds differ between streams or change as it runs.
    #[option(skip)]
    pub chooser: Option<Arc<dyn BoundChooser>>,
}

fn joined(given: Given) -> ripplestream_settings::Result<String> {
    Ok(given.items().map(Given::text).collect::<Result<Vec<_>, _>>()?.join(","))
}

fn add_units(options: &mut Options, given: Given) -> ripplestream_settings::Result<()> {
    pairs(given).map(|pairs| options.units.extend(pairs))
}

fn add_tags(options: &mut Options, given: Given) -> ripplestream_settings::Result<()> {
    pairs(given).map(|pairs| options.tags.extend(pairs))
}

/// Reads a map, or texts such as `floor=2`.
fn pairs(given: Given) -> ripplestream_settings::Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for item in given.items() {
        if let Value::Map(entries) = item.value {
            for (name, value) in entries {
                pairs.push((name.clone(), value.given().text()?.into()));
            }
        } else {
            let pair = item.text()?.split_once('=').filter(|(name, _)| !name.trim().is_empty());
            let (name, value) = pair.ok_or_else(|| Fault::new("give a name, = and a value"))?;
            pairs.push((name.trim().into(), value.trim().into()));
        }
    }
    Ok(pairs)
}

/// Gives each stream its bounds as rows are written to it.
pub trait BoundChooser: Debug + Send + Sync {
    /// The bounds of a stream's new rows, given the schema that it will have.
    fn bounds(&self, stream: &str, schema: &Schema) -> Bounds;

    /// Whether the user has named a field of a message, and so takes it for a number.
    fn names(&self, _field: &str) -> bool {
        false
    }
}
