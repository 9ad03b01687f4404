//! The flags for time series and tables.

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};

use crate::Result;
use crate::series::{
    Bounds, DateOrder, ExportOptions, Form, Options, Period, Streamlets, TimeUnit, Transform,
};

#[derive(Args)]
pub(super) struct SeriesIn {
    /// How far a column's values may move: a number, or a percentage of the value. '*=E' means every
    /// numeric column, and a bare E the only one [default: 0, lossless]
    #[arg(long, value_name = "[COLUMN=]E", allow_hyphen_values = true, help_heading = "Series")]
    error: Vec<String>,
    /// A value that means "missing", such as -200, and so stays exact
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, help_heading = "Series")]
    missing: Vec<f64>,
    /// Also keep the exact count, sum, minimum and maximum of each period, such as 15m, 1h, 1d or 180rows
    #[arg(long, value_name = "PERIOD", help_heading = "Series")]
    summary: Option<Period>,
    /// The number of values in a streamlet
    #[arg(long, value_name = "VALUES", default_value_t = Streamlets::default().window, help_heading = "Series")]
    window: usize,
    /// The transform behind a streamlet's signature: haar, db2, db4 or dct
    #[arg(long, value_name = "NAME", default_value = "haar", help_heading = "Series")]
    transform: Transform,
    /// The number of coefficients in a signature
    #[arg(long, value_name = "K", default_value_t = Streamlets::default().coefficients, help_heading = "Series")]
    coefficients: usize,
    /// Store each streamlet in its cheapest form, always coded and never linked, or as wavelet coefficients
    #[arg(long, default_value = "cheapest", help_heading = "Series")]
    #[arg(value_parser = PossibleValuesParser::new(["cheapest", "coded", "signature"]).try_map(|name| name.parse::<Form>()))]
    form: Form,
    /// The memory cap of the dictionary of streamlets
    #[arg(long, value_name = "SIZE", default_value_t = ByteSize(Streamlets::default().memory as u64), help_heading = "Series")]
    series_memory: ByteSize,

    /// Split a long table into a stream NAME/KEY for each value of this column
    #[arg(long, value_name = "COLUMN", help_heading = "Tables")]
    key: Option<String>,
    /// Keep this column as text, though it looks like numbers
    #[arg(long, value_name = "COLUMN", help_heading = "Tables")]
    text: Vec<String>,
    /// The time column, or none
    #[arg(long, value_name = "COLUMN", help_heading = "Tables")]
    time: Option<String>,
    /// The unit of times that count from 1970: s, ms, us or ns
    #[arg(long, value_name = "UNIT", help_heading = "Tables")]
    time_unit: Option<TimeUnit>,
    /// The order of dates such as 01/02/2024: dmy, mdy or ymd
    #[arg(long, value_name = "ORDER", help_heading = "Tables")]
    date_order: Option<DateOrder>,
    /// The character between cells, or tab
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = "Tables")]
    delimiter: Option<char>,
    /// The decimal mark: . or ,
    #[arg(long, value_name = "CHAR", help_heading = "Tables")]
    decimal: Option<char>,
    /// The line that holds the column names, or 0 if none does
    #[arg(long, value_name = "LINE", value_parser = value_parser!(u64), help_heading = "Tables")]
    header: Option<u64>,
}

fn delimiter(text: &str) -> std::result::Result<char, std::char::ParseCharError> {
    if ["tab", "\\t"].contains(&text) { Ok('\t') } else { text.parse() }
}

impl SeriesIn {
    pub fn options(self) -> Result<Options> {
        let error = self.error.iter().try_fold(Bounds::default(), |bounds, text| bounds.with_text(text))?;
        let mut options = Options {
            error,
            missing: self.missing,
            summary: self.summary,
            form: self.form,
            key: self.key,
            ..Options::default()
        };
        let (streamlets, table) = (&mut options.streamlets, &mut options.table);
        (streamlets.window, streamlets.transform, streamlets.coefficients) =
            (self.window, self.transform, self.coefficients);
        streamlets.memory = self.series_memory.0 as usize;
        (table.time, table.time_unit, table.date_order) = (self.time, self.time_unit, self.date_order);
        (table.delimiter, table.decimal, table.header) = (self.delimiter, self.decimal, self.header);
        table.text = self.text;
        Ok(options)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Series")]
pub(super) struct SeriesOut {
    /// Write only these columns, in this order
    #[arg(long, value_name = "COLUMN,...")]
    columns: Vec<String>,
    /// Write the exact summaries instead of the rows
    #[arg(long)]
    summary: bool,
    /// Write a folder with a file for every so many values of each numeric column, for restic or borg
    #[arg(long, value_name = "VALUES")]
    blocks: Option<usize>,
}

impl From<SeriesOut> for ExportOptions {
    fn from(flags: SeriesOut) -> Self {
        Self { columns: flags.columns, summary: flags.summary, blocks: flags.blocks }
    }
}
