//! Searching series from Python, beside STUMPY in the same process.

use anyhow::Result;
use ripplestream_benches::Bench;

pub fn measure(bench: &mut Bench) -> Result<()> {
    bench.clear()?;
    bench.ours("ingest store data/citypulse-traffic --include *.stream")?;
    let rows = bench.python("search.py", "similar store")?;
    bench.report("The 5 nearest stretches of the traffic table", serde_json::from_value(rows)?);
    bench.clear()?;
    let rows = bench.python("search.py", "unusual store data/nab")?;
    bench.report("NAB's labelled windows among the most unusual stretches", serde_json::from_value(rows)?);
    Ok(())
}
