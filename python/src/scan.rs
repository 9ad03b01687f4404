//! Partitions of a store or a replica, for Spark and Dask. A scan and a partition cross as JSON.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use ripplestream::series::{Partition, PartitionRows, Scan, Series};
use ripplestream::streams::Kind;
use ripplestream::{Chain, Replica, Stream};

use crate::arrow::Batches;
use crate::error::{UsageError, raise};
use crate::work;

pub fn unreadable(error: serde_json::Error) -> PyErr {
    UsageError::new_err(error.to_string())
}

/// A replica, and its streams by their full names as they were last seen.
#[pyclass]
pub struct Source {
    replica: Mutex<Replica>,
    streams: BTreeMap<String, Stream>,
}

impl Source {
    fn chains(&self) -> impl Iterator<Item = &Chain> {
        self.streams.values().map(Stream::chain)
    }

    fn find(&self, names: &[String]) -> Vec<Stream> {
        names.iter().filter_map(|name| self.streams.get(name).cloned()).collect()
    }
}

#[pymethods]
impl Source {
    #[new]
    fn new(location: PathBuf) -> PyResult<Self> {
        Ok(Self { replica: Replica::open(location).map_err(raise)?.into(), streams: BTreeMap::new() })
    }

    /// Catches up, and returns each stream's writer and name, and whether it can be scanned.
    fn refresh(&mut self, py: Python) -> PyResult<Vec<(String, String, bool)>> {
        let replica = self.replica.get_mut().unwrap_or_else(PoisonError::into_inner);
        let (streams, _) = work::run(py, |observer| Ok(replica.streams(None, observer)?))?;
        self.streams = streams.into_iter().map(|stream| (stream.full_name(), stream)).collect();
        let describe = |it: &Stream| (it.chain().writer().into(), it.name().into(), Series.holds(it));
        Ok(self.streams.values().map(describe).collect())
    }

    /// What readers do not get of a writer's chain.
    fn shortfall(&self, writer: &str) -> Option<String> {
        self.chains().find(|chain| chain.writer() == writer).and_then(ripplestream::shortfall)
    }

    /// Each writer's identity and last commit.
    fn heads(&self) -> BTreeMap<&str, (String, u64)> {
        let head =
            |chain: &Chain| (format!("{:032x}", u128::from_be_bytes(chain.identity())), chain.commits());
        self.chains().map(|chain| (chain.writer(), head(chain))).collect()
    }

    /// The first commit that is not here, of those after one, or else after the first that is here.
    fn missing_commit(&self, writer: &str, after: Option<u64>, through: u64) -> Option<u64> {
        let chain = self.chains().find(|chain| chain.writer() == writer)?;
        let mut gaps: Vec<_> = chain.gaps().collect();
        if let Some(after) = after {
            gaps.extend(chain.losses().into_iter().map(|lost| *lost.start()..lost.end() + 1));
            gaps.push(chain.commits() + 1..u64::MAX);
            let first = chain
                .commits_after(after)
                .next()
                .and_then(Result::ok)
                .map(|commit| *commit.numbers().start());
            gaps.push(after + 1..first.unwrap_or(chain.first_commit()));
        }
        let firsts = gaps.iter().map(|gap| (gap.start.max(after.unwrap_or(0) + 1), gap));
        firsts.filter(|(first, gap)| gap.contains(first) && *first <= through).map(|(first, _)| first).min()
    }

    /// The different schemas of these streams, each with the first stream that has it.
    fn schemas(&self, py: Python, streams: Vec<String>, scan: &str) -> PyResult<Vec<(String, Batches)>> {
        let scan: Scan = serde_json::from_str(scan).map_err(unreadable)?;
        let (mut streams, mut seen) = (self.find(&streams), HashSet::new());
        streams.retain(|it| {
            seen.insert((it.chain().identity(), it.kind().to_owned(), it.pinned(0), it.pinned(1)))
        });
        let schema = |stream: &Stream| {
            Ok((stream.full_name(), Batches { schema: scan.schema(stream)?, batches: Vec::new() }))
        };
        Ok(work::run(py, |_| streams.iter().map(schema).collect())?.0)
    }

    /// Of one writer's streams.
    fn partitions(
        &self,
        py: Python,
        streams: Vec<String>,
        scan: &str,
        after: u64,
        through: u64,
    ) -> PyResult<Vec<String>> {
        let (scan, streams) = (serde_json::from_str::<Scan>(scan).map_err(unreadable)?, self.find(&streams));
        let (partitions, _) =
            work::run(py, |observer| scan.partitions(&streams, after + 1..=through, observer))?;
        partitions.iter().map(|partition| serde_json::to_string(partition).map_err(unreadable)).collect()
    }
}

/// Yields a partition's batches.
#[pyclass(frozen)]
pub struct PartitionReader(Mutex<PartitionRows>);

#[pymethods]
impl PartitionReader {
    #[new]
    fn new(py: Python, location: PathBuf, partition: &str) -> PyResult<Self> {
        let partition: Partition = serde_json::from_str(partition).map_err(unreadable)?;
        let (rows, _) = work::run(py, |observer| {
            let streams = Replica::open(location)?.streams(Some(partition.writer()), observer)?;
            partition.read(&streams)
        })?;
        Ok(Self(rows.into()))
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Batches>> {
        let next = py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).next().transpose());
        Ok(next.map_err(raise)?.map(|rows| Batches { schema: rows.schema(), batches: vec![rows] }))
    }
}
