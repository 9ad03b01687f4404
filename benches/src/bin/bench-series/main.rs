//! Series beside their peers. `docs/benchmarks` has the method and the figures.

mod anomalies;
mod arrays;
mod cases;
mod columns;
mod overlap;
mod search;
mod sql;
mod table;
mod table1;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use ripplestream_benches::{Bench, act_as_command};

/// Measures series on the public data sets. The peers need a Python with pysz, pcodec, pandas, pyarrow, STUMPY and DuckDB.
#[derive(Parser)]
struct Arguments {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// The folder of the data sets
    #[arg(long, env = "RIPPLESTREAM_DATA")]
    data: PathBuf,
    /// Measure a column of your own instead, at this absolute error
    #[arg(long, num_args = 3, value_names = ["TABLE", "COLUMN", "ERROR"], conflicts_with = "parts")]
    own: Vec<String>,
    /// Also write the tables to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Bytes and speed on ten cases from CityPulse and tracebase, beside SZ3, pcodec and xz
    Real,
    /// The same on a generated series that recurs
    Recurring,
    /// The same on other kinds of sensor
    Others,
    /// The first 2,000 values of all those, beside pcodec
    Short,
    /// The whole traffic table, beside pandas
    Table,
    /// Time and memory at ten times the traffic table
    Scale,
    /// The traffic table, appended an hour at a time
    Appends,
    /// A file that overlaps its stream, beside a first ingest of it
    Overlap,
    /// What coding columns from each other saves
    Columns,
    /// Reading summaries, beside reading the rows
    Summaries,
    /// The paper's Table 1, beside the lossless and lossy peers
    Table1,
    /// How far NAB's labelled anomalies move
    Anomalies,
    /// `similar` on the traffic table, and `unusual` on NAB, beside STUMPY
    Search,
    /// SQL over the traffic table, beside DuckDB on Parquet, and at ten times its length
    Sql,
}

fn main() -> Result<ExitCode> {
    if let Some(status) = act_as_command() {
        return Ok(status);
    }
    let Arguments { parts, data, own, json } = Arguments::parse();
    let mut bench = Bench::new(&data)?;
    if !own.is_empty() {
        let case =
            |[table, column, error]: &[String; 3]| cases::own(&bench, table.as_ref(), column, error.parse()?);
        let cases = own.as_chunks().0.iter().map(case).collect::<Result<_>>()?;
        arrays::measure(&mut bench, "Your own columns", cases)?;
        return bench.finish(json);
    }
    for part in if parts.is_empty() { Part::value_variants() } else { &parts } {
        match part {
            Part::Real => {
                cases::real(&bench).and_then(|cases| arrays::measure(&mut bench, "The ten real cases", cases))
            }
            Part::Recurring => arrays::measure(&mut bench, "The recurring case", vec![cases::recurring()]),
            Part::Others => {
                cases::others(&bench).and_then(|cases| arrays::measure(&mut bench, "Other sensors", cases))
            }
            Part::Short => {
                let cases = [cases::real(&bench)?, cases::others(&bench)?];
                arrays::short(&mut bench, cases.into_iter().flatten().collect())
            }
            Part::Columns => columns::measure(&mut bench),
            Part::Summaries => table::summaries(&mut bench),
            Part::Table => table::whole(&mut bench),
            Part::Scale => table::scale(&mut bench),
            Part::Appends => table::appends(&mut bench),
            Part::Overlap => overlap::measure(&mut bench),
            Part::Search => search::measure(&mut bench),
            Part::Sql => sql::measure(&mut bench),
            Part::Table1 => table1::measure(&mut bench),
            Part::Anomalies => anomalies::measure(&mut bench),
        }?;
    }
    bench.finish(json)
}
