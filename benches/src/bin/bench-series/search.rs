//! Searching series from Python, beside STUMPY in the same process.
//!
//! The pattern is a stretch of one sensor with noise added. `unusual` gets as many guesses of 64 rows in each of
//! NAB's series as Numenta labelled windows there, and a guess finds those that it overlaps. STUMPY's guesses are the
//! discords of its matrix profile.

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
