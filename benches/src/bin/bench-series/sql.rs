//! SQL from Python, beside DuckDB in the same process, and at ten times the data.

use anyhow::Result;
use ripplestream_benches::Bench;
use serde_json::{Value, json};

pub fn measure(bench: &mut Bench) -> Result<()> {
    bench.clear()?;
    bench.ours("ingest store data/citypulse-traffic --include *.stream")?;
    let rows = bench.python("sql.py", "compare store data/citypulse-traffic")?;
    bench.report("SQL over the traffic table", serde_json::from_value(rows)?);

    bench.python("sql.py", "lengthen store appended 10")?;
    bench.python("sql.py", "lengthen store whole 1")?;
    let scale = |store: &str| Ok(bench.python("sql.py", &format!("scale {store}"))?[0].take());
    let [once, appended, whole]: [Result<Value>; 3] = ["store", "appended", "whole"].map(scale);
    let (once, appended, whole) = (once?, appended?, whole?);
    let row = |name: &String| json!({ "ms": name, "the table": once[name], "ten appends": appended[name], "one write": whole[name] });
    let rows = Value::from_iter(once.as_object().into_iter().flat_map(|it| it.keys()).map(row));
    bench.report("SQL at ten times the length", serde_json::from_value(rows)?);
    Ok(())
}
