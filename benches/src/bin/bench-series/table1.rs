//! Table 1 of the RippleStream paper: what its rule links and at what error, and what a checked bound saves.
//!
//! We take the paper's saving to be the share of streamlets linked. They have 32 values, the wavelet is Haar's, and
//! each measured column is one series, with the sensors joined in name order. "At our bounds" is the least threshold
//! that admits every pair of streamlets within them. The second threshold is searched for, to match the paper.

use anyhow::{Result, ensure};
use ripplestream::series::arrow_array::RecordBatch;
use ripplestream::series::{Bound, Bounds, Options};
use ripplestream_benches::values::{by_the_papers_rule, copies, floats};
use ripplestream_benches::{Bench, number, percent};
use ripplestream_datasets::{Error, Sensor, Set};
use serde_json::{Map, Value, json};

/// Each set, and the size and the saving that the paper gives. It did not use tracebase.
const PUBLISHED: [(Set, Option<(&str, f64)>); 4] = [
    (Set::Greend, Some(("10 GB", 84.05))),
    (Set::Tracebase, None),
    (Set::CityPulsePollution, Some(("570 MB", 8.28))),
    (Set::CityPulseTraffic, Some(("1.35 GB", 97.71))),
];
/// Fewer rows than this are an excerpt, which says nothing of its set.
const LEAST_ROWS: usize = 1000;
const STORES: [&str; 8] =
    ["gzip", "Parquet", "pcodec", "ours, lossless", "SZ3", "round + pcodec", "round + xz", "ours, bounded"];

/// In the column's own unit: vehicles, seconds, km/h, index points or watts.
fn bound_of(column: &str) -> f64 {
    match column {
        "vehicleCount" => 1.0,
        "avgMeasuredTime" | "medianMeasuredTime" => 5.0,
        _ => 2.0,
    }
}

struct Column {
    name: String,
    /// Without those that are missing.
    values: Vec<f64>,
}

pub fn measure(bench: &mut Bench) -> Result<()> {
    let (mut sets, mut rules, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
    for (set, published) in PUBLISHED {
        let (size, saving) = published.unzip();
        let mut row = json!({
            "set": set.to_string(), "published size": size, "published saving %": saving,
            "our bytes": null, "rows": null, "linked by its rule %": null, "worst error": null,
            "ours, bounded, saves %": null, "ours, lossless, saves %": null, "not run, because": null,
        });
        let sensors = match set.sensors(Some(&bench.path("data").join(set.to_string()))) {
            Err(Error::Absent(_)) => Vec::new(),
            other => other?,
        };
        let (mut columns, mut bytes, mut rows) = (Vec::new(), [0.0; STORES.len()], 0);
        for sensor in joined(set, &sensors) {
            let table = sensor.read(&())?;
            rows += table.num_rows();
            if table.num_rows() >= LEAST_ROWS {
                let own = measured(&table)?;
                let sizes = stored(bench, &sensor, &table, &own)?;
                bytes.iter_mut().zip(sizes).for_each(|(sum, size)| *sum += size);
                columns.extend(own);
                row["our bytes"] = (row["our bytes"].as_u64().unwrap_or(0) + sensor.bytes()).into();
            }
        }
        row["rows"] = rows.into();
        if columns.is_empty() {
            row["not run, because"] = if rows == 0 { "it is absent" } else { "it is an excerpt" }.into();
            sets.push(row);
            continue;
        }

        let at_bounds = Linked::new(&columns, 1.0)?;
        (row["linked by its rule %"], row["worst error"]) = (at_bounds.rate.into(), at_bounds.worst().into());
        rules.push(at_bounds.row(set, "our bounds"));
        if let Some(saving) = saving {
            rules.push(Linked::nearest(&columns, saving)?.row(set, "the published saving"));
        }
        for (store, bytes) in STORES.into_iter().zip(bytes) {
            let saved = 100.0 - percent(bytes, number(&row["our bytes"]));
            sizes.push(
                json!({ "set": set.to_string(), "store": store, "bytes": bytes as u64, "saved %": saved }),
            );
            if store.starts_with("ours") {
                row[format!("{store}, saves %")] = saved.into();
            }
        }
        sets.push(row);
    }
    bench.report("Table 1", sets);
    bench.report("Table 1: the paper's rule", rules);
    bench.report("Table 1: bytes", sizes);
    Ok(())
}

/// All sensors as one table, which suits the peers best. GREEND's houses differ in their columns.
fn joined(set: Set, sensors: &[Sensor]) -> Vec<Sensor> {
    let mut all = sensors.to_vec();
    if set != Set::Greend {
        all.truncate(1);
        all.iter_mut().for_each(|one| one.files = sensors.iter().flat_map(|it| it.files.clone()).collect());
    }
    all
}

fn measured(table: &RecordBatch) -> Result<Vec<Column>> {
    let fields = table.schema_ref().fields().iter().filter(|field| Sensor::is_measurement(field));
    fields
        .map(|field| {
            let mut values = floats(table, field.name())?;
            values.retain(|value| value.is_finite());
            Ok(Column { name: field.name().clone(), values })
        })
        .collect()
}

/// The bytes of a whole table in each of the [`STORES`]. Ours is read back and checked.
fn stored(bench: &Bench, sensor: &Sensor, table: &RecordBatch, columns: &[Column]) -> Result<[f64; 8]> {
    let (mut options, mut bounds) = (Options::default(), Map::new());
    options.error = columns.iter().fold(Bounds::default(), |all, Column { name, .. }| {
        bounds.insert(name.clone(), bound_of(name).into());
        all.with(name, Bound::Absolute(bound_of(name)))
    });
    bench.store(table, &options)?;
    let bounded = bench.size("store")?;
    for Column { name, values } in columns {
        let mut read = bench.read_back(name)?;
        read.retain(|value| value.is_finite());
        let is_within = values.iter().zip(&read).all(|(a, b)| (a - b).abs() <= bound_of(name));
        ensure!(is_within && read.len() == values.len(), "the bound on {name} is broken");
    }

    bench.store(table, &Options::default())?;
    bench.ours("export store --stream case -o table.parquet --force")?;
    std::fs::write(bench.path("bounds.json"), Value::from(bounds).to_string())?;
    let mut sizes = bench.python("series.py", "table table.parquet bounds.json")?;
    sizes["gzip"] = bench.gzip(&sensor.files)?.into();
    (sizes["ours, lossless"], sizes["ours, bounded"]) = (bench.size("store")?.into(), bounded.into());
    Ok(STORES.map(|store| number(&sizes[store])))
}

/// What the paper's rule does to a set, at a multiple of our bounds.
struct Linked<'a> {
    scale: f64,
    rate: f64,
    /// The error that is the most times its column's bound, and that column.
    worst: (f64, &'a str),
    /// The share of the values that move by more than our bound.
    beyond: f64,
}

impl<'a> Linked<'a> {
    fn new(columns: &'a [Column], scale: f64) -> Result<Self> {
        let (mut links, mut streamlets, mut beyond, mut count, mut worst) = (0, 0, 0, 0, (0.0, ""));
        for Column { name, values } in columns {
            let bound = bound_of(name);
            let result = by_the_papers_rule(values, scale * bound)?;
            (links, streamlets) = (links + copies(&result.links), streamlets + result.links.len());
            beyond += values.iter().zip(&result.values).filter(|(a, b)| (*a - *b).abs() > bound).count();
            count += values.len();
            if result.worst_error / bound >= worst.0 / bound_of(worst.1) {
                worst = (result.worst_error, name);
            }
        }
        let (rate, beyond) = (percent(links as f64, streamlets as f64), percent(beyond as f64, count as f64));
        Ok(Self { scale, rate, worst, beyond })
    }

    /// Searches from a 64th to 64 times our bounds for this link rate.
    fn nearest(columns: &'a [Column], rate: f64) -> Result<Self> {
        let (mut tried, mut power) = (Vec::new(), 0.0);
        for round in 0..9 {
            let linked = Self::new(columns, f64::exp2(power))?;
            power += (3.0 / f64::exp2(round.into())).copysign(rate - linked.rate);
            tried.push(linked);
        }
        tried.sort_by(|a, b| (a.rate - rate).abs().total_cmp(&(b.rate - rate).abs()));
        Ok(tried.swap_remove(0))
    }

    fn worst(&self) -> String {
        format!("{} in {}", (self.worst.0 * 100.0).round() / 100.0, self.worst.1)
    }

    fn row(&self, set: Set, aim: &str) -> Value {
        json!({
            "set": set.to_string(), "threshold set by": aim, "times our bounds": self.scale, "linked %": self.rate,
            "values past our bounds %": self.beyond, "worst error": self.worst(),
        })
    }
}
