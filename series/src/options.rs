use std::fmt::Debug;
use std::sync::Arc;

use arrow_schema::Schema;
use ripplestream_settings::Effort;
use ripplestream_timeseries::block::Form;
use ripplestream_timeseries::summary::Period;
use ripplestream_timeseries::table::ReadOptions;
use ripplestream_timeseries::{Bounds, Streamlets};

/// How series are stored. The default is lossless.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[options(heading = "Series")]
#[non_exhaustive]
pub struct Options {
    /// How far a column's values may move: a number, or a percentage of the value. `*=E` means every numeric column,
    /// and a bare E the only one. The default is 0, which is lossless.
    #[option(value = "[COLUMN=]E", with = Bounds::read, many, signed)]
    pub error: Bounds,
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
    /// Split a long table into a stream NAME/KEY for each value of this column.
    #[option(value = "COLUMN", heading = "Tables")]
    pub key: Option<String>,
    /// When ingesting: what a table leaves ambiguous.
    #[option(flatten)]
    pub table: ReadOptions,
    /// Takes the place of `error`, for a writer whose bounds differ between streams or change as it runs.
    #[option(skip)]
    pub chooser: Option<Arc<dyn BoundChooser>>,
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
