use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array, RecordBatch};
use arrow_schema::DataType;
use ripplestream::series::{self, Bounds, Options, Selection};
use ripplestream::{Figures, Mode, Store};
use walkdir::WalkDir;

pub use crate::common::{Desk, notices};

impl Desk {
    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// What `export` writes to a file with this extension. `stream` may be followed by more flags.
    #[track_caller]
    pub fn export(&self, stream: &str, extension: &str) -> String {
        self.run(&format!("export store -o out.{extension} --force --stream {stream}"));
        fs::read_to_string(self.path(&format!("out.{extension}"))).unwrap()
    }

    /// Appends rows to a stream, in a store that is opened afresh.
    pub fn append(&self, stream: &str, rows: &RecordBatch, options: &Options) -> Figures {
        let mut store = Store::open_as(self.path("store"), "edge").unwrap();
        let written =
            series::write(&mut store, stream, &rows.schema(), [Ok(rows.clone())], Mode::Append, options, &());
        written.unwrap().total
    }

    pub fn read(&self, stream: &str) -> RecordBatch {
        read(&Store::open(self.path("store")).unwrap(), stream)
    }

    /// Every file of the store, but for the hidden ones.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = WalkDir::new(self.path("store")).into_iter().flatten().map(|entry| entry.into_path());
        let is_shown = |path: &PathBuf| !path.file_name().unwrap().to_string_lossy().starts_with('.');
        paths
            .filter(|path| path.is_file() && is_shown(path))
            .map(|path| (path.clone(), fs::read(path).unwrap()))
            .collect()
    }
}

pub fn read(store: &Store, stream: &str) -> RecordBatch {
    let rows = series::read(store, stream, &Selection::default()).unwrap();
    arrow_select::concat::concat_batches(&rows.schema(), &rows.map(Result::unwrap).collect::<Vec<_>>())
        .unwrap()
}

/// Options with these `--error` flags.
pub fn within(errors: &str) -> Options {
    let mut options = Options::default();
    options.error = errors.split_whitespace().try_fold(Bounds::default(), Bounds::with_text).unwrap();
    options
}

pub fn column(array: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("value", Arc::new(array) as ArrayRef)]).unwrap()
}

pub fn floats(values: &[f64]) -> RecordBatch {
    column(Float64Array::from(values.to_vec()))
}

/// Missing values become NaN.
pub fn numbers(array: &ArrayRef) -> Vec<f64> {
    let floats = arrow_cast::cast(array, &DataType::Float64).unwrap();
    floats.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)).collect()
}

pub fn worst_error(written: &[f64], read: &ArrayRef) -> f64 {
    assert_eq!(written.len(), read.len());
    written.iter().zip(numbers(read)).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}

/// Writes to a new store and reads back.
pub fn round_trip(rows: &RecordBatch, options: &Options) -> (RecordBatch, Figures) {
    let desk = Desk::new();
    let figures = desk.append("series", rows, options);
    (desk.read("series"), figures)
}

/// Ingests a table into a new store, and returns its CSV export and the notices.
#[track_caller]
pub fn through(table: impl AsRef<[u8]>, flags: &str) -> (String, String) {
    let desk = Desk::new();
    desk.save("table.txt", table);
    let summary = desk.run(&format!("ingest store table.txt {flags}"));
    (desk.export("table", "csv"), notices(&summary))
}

/// Checks that a table is refused as bad data, by name and with these words, and that nothing is stored.
#[track_caller]
pub fn refused(table: impl AsRef<[u8]>, flags: &str, words: &[&str]) {
    let desk = Desk::new();
    desk.save("table.csv", table);
    desk.refuses(&format!("ingest store table.csv {flags}"), 1, &[words, &["table.csv"]].concat());
    assert!(!desk.path("store").exists());
}
