//! Tables in and out: CSV and its kin, JSON Lines and Parquet, and on the way in what can be turned into those.
//!
//! A table is read twice. [`Table::survey`] checks every line and gathers evidence, so that types and date
//! orders are judged on all the data and a fault is found before anything is written. [`Table::rows`] then
//! streams it as Arrow batches. `docs/tables.md` has the rules.

mod arrival;
mod build;
mod columnar;
mod dialect;
mod digests;
mod evidence;
mod header;
mod int96;
mod json;
mod options;
mod pages;
mod quotes;
mod range;
mod recipe;
mod records;
mod rows;
mod sample;
mod survey;
mod timeline;
mod unpack;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, SchemaRef};
use ripplestream_cells::is_time_name;
pub use ripplestream_cells::{DateOrder, TimeUnit, parse_time};

pub use self::arrival::{is_packed, unpack};
use self::columnar::Parquet;
use self::dialect::Dialect;
use self::digests::Digests;
pub use self::options::ReadOptions;
pub(crate) use self::range::time_zone;
pub use self::range::{Interval, TimeRange};
use self::recipe::Recipe;
use self::records::Extent;
use self::rows::Rows;
use self::survey::{Survey, SurveyedColumn};
pub use self::write::{Format, spell, write, write_json_lines};
use crate::schema::{DATE_ORDER, find_column, time_column};
use crate::{Bounds, Result};

/// Hears of each run of bytes that has been read, and stops the reading by failing.
pub type Progress<'a> = &'a (dyn Fn(u64) -> Result<()> + Sync);

/// Batches of a table's rows.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A file that has been checked, and is ready to be read.
#[derive(Debug)]
pub struct Table {
    extent: Extent,
    /// The size of the file itself, which may be packed.
    bytes: u64,
    content: Content,
    rows: u64,
    is_cut: bool,
    digests: BTreeMap<u64, [u8; 8]>,
}

#[derive(Debug)]
enum Content {
    Text(Survey),
    Parquet(Parquet),
}

impl Table {
    /// Whether a file's first lines show that it is a table, whatever its name.
    pub fn is_recognised(path: &Path) -> bool {
        let dialect = || Dialect::of(&Extent::of(path, None)?, &ReadOptions::default());
        is_parquet(path).unwrap_or(false) || dialect().is_ok_and(|dialect| dialect.is_recognised)
    }

    /// Reads a file through. `prefixes` are the numbers of rows whose [digests](Self::digest) are wanted.
    pub fn survey(
        path: &Path,
        options: &ReadOptions,
        prefixes: Vec<u64>,
        progress: Progress,
    ) -> Result<Self> {
        options.check()?;
        let bytes = path.metadata()?.len();
        let extent = arrival::open(path, options, progress)?;
        // What a file has been turned into is of another size, so its own bytes are told at the end.
        let is_own = *extent.path == *path;
        let told = |read: u64| progress(if is_own { read } else { 0 });
        let mut digests = Digests::new(prefixes);
        let content = match is_parquet(&extent.path)? {
            true => Content::Parquet(Parquet::survey(&extent.path, options, &mut digests, &told)?),
            false => Content::Text(Survey::of(&extent, Dialect::of(&extent, options)?, &mut digests, &told)?),
        };
        progress(if is_own { 0 } else { bytes })?;
        let bytes = if is_own { extent.length } else { bytes };
        Ok(Self {
            extent,
            bytes,
            content,
            rows: digests.rows,
            is_cut: digests.is_cut,
            digests: digests.found,
        })
    }

    /// The size of the file when it was surveyed.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The number of rows.
    pub fn length(&self) -> u64 {
        self.rows
    }

    /// Whether the file has nothing in it, not even a header.
    pub fn is_blank(&self) -> bool {
        matches!(&self.content, Content::Text(survey) if survey.columns.is_empty())
    }

    /// Whether it has a column of this name, in any letter case.
    pub fn has_column(&self, name: &str) -> bool {
        let names: Vec<&str> = match &self.content {
            Content::Text(survey) => survey.columns.iter().map(|column| column.name.as_str()).collect(),
            Content::Parquet(parquet) => parquet.names().collect(),
        };
        find_column(names.into_iter(), name).is_ok()
    }

    /// Whether the file ends in the middle of a line, as a log does while it is being written.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// The digest of the header and the first `rows` rows. It is known for the prefixes that were asked
    /// for, for all the rows, and if the table [is cut](Self::is_cut) for all but the last.
    pub fn digest(&self, rows: u64) -> Option<[u8; 8]> {
        self.digests.get(&rows).copied()
    }

    /// The digests that the first `rows` rows would have, were the last of them cut off at each of its bytes.
    pub fn digests_when_cut(&self, rows: u64) -> Result<Vec<[u8; 8]>> {
        match &self.content {
            Content::Text(survey) if !survey.dialect.is_json => survey.digests_when_cut(&self.extent, rows),
            _ => Ok(Vec::new()),
        }
    }

    /// The schema that the rows will have, and what the user should know about how they are read.
    pub fn schema(&self, context: &Context) -> Result<(SchemaRef, Vec<String>)> {
        match &self.content {
            Content::Parquet(parquet) => parquet.schema(context),
            Content::Text(survey) => Recipe::new(survey, context)
                .map(|recipe| (recipe.schema(), [survey.notices(), recipe.notices].concat())),
        }
    }

    /// Streams the rows.
    pub fn rows(&self, context: &Context) -> Result<Batches> {
        let survey = match &self.content {
            Content::Parquet(parquet) => return parquet.rows(&self.extent.path, context),
            Content::Text(survey) => survey,
        };
        let (recipe, mut rows) = (Recipe::new(survey, context)?, Rows::open(&self.extent, &survey.dialect)?);
        let schema = recipe.schema();
        Ok(Box::new(std::iter::from_fn(move || build::next_batch(&mut rows, &recipe, &schema).transpose())))
    }

    fn text_columns(&self) -> &[SurveyedColumn] {
        if let Content::Text(survey) = &self.content { &survey.columns } else { &[] }
    }
}

/// The order of day and month, if some tables show one and none shows the other.
fn agreed_order<'a>(tables: impl Iterator<Item = &'a Table>) -> Option<DateOrder> {
    let dates = tables
        .flat_map(Table::text_columns)
        .map(|column| &column.evidence)
        .filter(|evidence| evidence.times.stamps == evidence.values() && !evidence.times.is_dotted);
    let mut orders = dates.filter_map(|evidence| evidence.times.proven_order());
    orders.next().filter(|first| orders.all(|other| other == *first))
}

fn is_parquet(path: &Path) -> Result<bool> {
    let mut magic = Vec::new();
    File::open(path)?.take(5).read_to_end(&mut magic)?;
    Ok(starts_as_parquet(&magic))
}

/// Whether a table that starts with these bytes is Parquet, and so has no lines.
pub fn starts_as_parquet(head: &[u8]) -> bool {
    // A header may start with PAR1, but not with a control character after it.
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    head.strip_prefix(b"PAR1").is_some_and(|next| !next.first().is_some_and(is_text))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    Numbers,
    Text,
    Booleans,
}

/// What the rest of a run says about how to read one stream's tables.
#[derive(Clone, Debug)]
pub struct Context {
    options: ReadOptions,
    bounds: Bounds,
    /// The order of dates that the stream shows or remembers, and the one that the whole run agrees on.
    stream_order: Option<DateOrder>,
    run_order: Option<DateOrder>,
    /// Whether the stream has rows already, and its time column if so.
    is_stored: bool,
    stream_time: Option<String>,
    /// The decimal marks that the stream's tables are known to use.
    marks: [bool; 2],
    /// By name, in lower case.
    expected: HashMap<String, Expected>,
}

impl Context {
    /// The context of a whole run. If its tables agree on whether day or month comes first, that settles
    /// it for the streams that do not show it. A column that has a bound holds numbers.
    pub fn of_run<'a>(
        tables: impl Iterator<Item = &'a Table>,
        options: &ReadOptions,
        bounds: &Bounds,
    ) -> Self {
        Self {
            options: options.clone(),
            bounds: bounds.clone(),
            stream_order: None,
            run_order: agreed_order(tables),
            is_stored: false,
            stream_time: None,
            marks: [false; 2],
            expected: HashMap::new(),
        }
    }

    /// The context of the tables that go into one stream, whose schema so far is `stored`. A column is of
    /// one sort in all of them.
    #[must_use]
    pub fn for_stream<'a>(
        &self,
        tables: impl Iterator<Item = &'a Table> + Clone,
        stored: Option<&Schema>,
    ) -> Self {
        let remembered = stored.and_then(|schema| schema.metadata().get(DATE_ORDER)?.parse().ok());
        let mut context = Self {
            stream_order: agreed_order(tables.clone()).or(remembered),
            is_stored: stored.is_some(),
            marks: recipe::proven_marks(tables.clone().flat_map(Table::text_columns)),
            ..self.clone()
        };
        for SurveyedColumn { name, evidence, .. } in tables
            .flat_map(Table::text_columns)
            .filter(|column| column.evidence.values() > 0 || column.evidence.is_marked_as_text)
        {
            // A file with nothing but `unavailable`, times or booleans in a column does not make it text.
            let is_undecided =
                evidence.words.len() <= evidence::FEW_WORDS || evidence.booleans == evidence.values();
            match recipe::why_text(evidence) {
                _ if evidence.is_marked_as_text => {
                    _ = context.expected.insert(name.to_lowercase(), Expected::Text)
                }
                None => _ = context.expected.entry(name.to_lowercase()).or_insert(Expected::Numbers),
                Some(reason) if reason.is_empty() && is_undecided => {}
                Some(_) if evidence.is_quoted() && is_time_name(name) => {}
                Some(_) if evidence.times.stamps + evidence.times.bare_clocks > evidence.values() / 2 => {}
                Some(_) => _ = context.expected.insert(name.to_lowercase(), Expected::Text),
            }
        }
        for field in stored.iter().flat_map(|schema| schema.fields()) {
            let expected = match field.data_type() {
                DataType::Utf8 => Expected::Text,
                DataType::Boolean => Expected::Booleans,
                number if number.is_integer() || number.is_floating() => Expected::Numbers,
                _ => continue,
            };
            context.expected.insert(field.name().to_lowercase(), expected);
        }
        context.stream_time =
            stored.and_then(|schema| Some(schema.field(time_column(schema)?).name().clone()));
        context
    }

    /// Whether neither the stream nor any of its tables has numbers in this column.
    fn is_text_everywhere(&self, name: &str) -> bool {
        self.expected.get(&name.to_lowercase()) != Some(&Expected::Numbers)
    }

    fn expected(&self, name: &str) -> Option<Expected> {
        match self.expected.get(&name.to_lowercase()) {
            _ if self.options.is_text(name) => Some(Expected::Text),
            _ if self.bounds.names(name) => Some(Expected::Numbers),
            expected => expected.copied(),
        }
    }
}
