//! A series as a folder in which each block of a column's values is a file.
//!
//! Equal blocks are then equal files, which any deduplicating store keeps once. In a table it finds none,
//! because the times differ. `docs/backups.md` shows how to read them.
//!
//! `2-pressure/000000.npy` is a block of the second column, and `2-pressure/000000.missing.npy` says which of its values
//! are missing, if any are. `others.parquet` has the other columns. `manifest.json` has `rows`, `block` and `others`, and
//! under `columns` the files of each column in order.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Field, SchemaRef};
use ripplestream_errors::{At, Error, Result};
use ripplestream_streams::inputs::has_extension;
use ripplestream_timeseries::schema::principal;
use ripplestream_timeseries::table::{self, Format};
use serde_json::{Map, Value, json};

const MAX_BLOCK: usize = 1 << 16;
const OTHERS: &str = "others.parquet";

pub(super) fn check(path: &Path, block: usize) -> Result<()> {
    if !(1..=MAX_BLOCK).contains(&block) {
        return Err(Error::Usage(format!("a block has from 1 to {MAX_BLOCK} values, not {block}")));
    }
    if Format::of(path).is_ok() || has_extension(path, &["npy", "npz"]) {
        return Err(Error::Usage(format!("{}: blocks go to a folder, not to one file", path.display())));
    }
    Ok(())
}

/// Makes the folder, and returns the number of rows.
pub(super) fn write(
    root: &Path,
    block: usize,
    schema: &SchemaRef,
    batches: impl Iterator<Item = RecordBatch>,
) -> Result<u64> {
    let (mut columns, mut others) = (Vec::new(), Vec::new());
    for (place, field) in schema.fields().iter().enumerate() {
        match Column::new(root, place, field, block) {
            Some(column) => columns.push(column),
            None => others.push(place),
        }
    }
    if columns.is_empty() {
        return Err(Error::Usage("blocks are made of numbers, and no column has any".into()));
    }
    fs::create_dir(root).at(root)?;

    let mut failure = Ok(());
    let mut split = |rows: RecordBatch| -> Result<RecordBatch> {
        columns.iter_mut().try_for_each(|column| column.extend(&rows))?;
        Ok(rows.project(&others)?)
    };
    let rest = batches.map_while(|rows| split(rows).map_err(|error| failure = Err(error)).ok());
    let count = if others.is_empty() {
        rest.map(|rows| rows.num_rows() as u64).sum()
    } else {
        let file = File::create(root.join(OTHERS)).at(root)?;
        table::write(file, Format::DeltaParquet, &schema.project(&others)?.into(), rest)?
    };
    failure?;

    let mut listed = Map::new();
    for mut column in columns {
        column.flush()?;
        listed.insert(schema.field(column.place).name().clone(), column.files.into());
    }
    let others = (!others.is_empty()).then_some(OTHERS);
    let manifest = json!({ "rows": count, "block": block, "columns": listed, "others": others });
    fs::write(root.join("manifest.json"), format!("{manifest}\n")).at(root)?;
    Ok(count)
}

/// One column of numbers, with the block that is being filled.
struct Column {
    root: PathBuf,
    place: usize,
    folder: String,
    /// NumPy's letter for the kind of number.
    kind: char,
    /// What stands for a missing value. It is as wide as any other.
    filler: Vec<u8>,
    block: usize,
    values: Vec<u8>,
    missing: Vec<u8>,
    files: Vec<Value>,
}

impl Column {
    fn new(root: &Path, place: usize, field: &Field, block: usize) -> Option<Self> {
        let (kind, filler) = match field.data_type() {
            _ if principal(field).is_some() => return None,
            DataType::Float32 => ('f', f32::NAN.to_ne_bytes().into()),
            DataType::Float64 => ('f', f64::NAN.to_ne_bytes().into()),
            whole if whole.is_signed_integer() => ('i', vec![0; whole.primitive_width()?]),
            whole if whole.is_unsigned_integer() => ('u', vec![0; whole.primitive_width()?]),
            _ => return None,
        };
        // The number keeps names apart, so that the name itself can be cut down to what any file system takes.
        let name = field.name().chars().take(40).map(|it| if it.is_alphanumeric() { it } else { '_' });
        let folder = format!("{}-{}", place + 1, name.collect::<String>());
        let (values, missing, files) = Default::default();
        Some(Self { root: root.into(), place, folder, kind, filler, block, values, missing, files })
    }

    fn extend(&mut self, rows: &RecordBatch) -> Result<()> {
        let data = rows.column(self.place).to_data();
        let values = data.buffers()[0].chunks_exact(self.filler.len()).skip(data.offset());
        for (row, value) in values.take(data.len()).enumerate() {
            self.values.extend_from_slice(if data.is_null(row) { &self.filler } else { value });
            self.missing.push(data.is_null(row).into());
            if self.missing.len() == self.block {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let mut entry = json!({ "values": self.save("npy", self.kind, &self.values)? });
        if self.missing.contains(&1) {
            entry["missing"] = self.save("missing.npy", 'b', &self.missing)?.into();
        }
        self.files.push(entry);
        self.values.clear();
        self.missing.clear();
        Ok(())
    }

    /// Writes an array as long as the block in version 1 of NumPy's format, and returns its name.
    fn save(&self, extension: &str, kind: char, bytes: &[u8]) -> Result<String> {
        let (length, order) = (self.missing.len(), if cfg!(target_endian = "big") { '>' } else { '<' });
        let width = bytes.len() / length;
        let header =
            format!("{{'descr': '{order}{kind}{width}', 'fortran_order': False, 'shape': ({length},)}}");
        // 118 bytes of header put the values at byte 128.
        let content = [b"\x93NUMPY\x01\0\x76\0", format!("{header:117}\n").as_bytes(), bytes].concat();
        let name = format!("{}/{:06}.{extension}", self.folder, self.files.len());
        let path = self.root.join(&name);
        fs::create_dir_all(self.root.join(&self.folder))
            .and_then(|()| fs::write(&path, content))
            .at(&path)?;
        Ok(name)
    }
}
