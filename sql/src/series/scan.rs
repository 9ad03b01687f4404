//! Reading a fleet: its pieces are dealt out in jobs to all cores, and their rows come in the order of the blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use futures_util::{StreamExt, TryStreamExt, stream};
use ripplestream_errors::Result;
use ripplestream_series::Bound;
use ripplestream_series::pieces::{Piece, Pieces, Reader};
use ripplestream_streams::text::count;

use super::job::Job;
use super::latest::Floors;
use super::outlines::Pruner;
use super::{Content, Filter, Fleet, Latest};
use crate::error::to_engine;
use crate::leaf::Batches;
use crate::session::threads;

/// A job ends with the block that brings it to this many rows. A piece costs as much as `PIECE_COST` rows more.
const JOB_ROWS: u64 = 1 << 17;
const PIECE_COST: u64 = 100;

/// What is read of a fleet.
#[derive(Debug)]
pub(super) struct Scan {
    pub fleet: Arc<Fleet>,
    pub filter: Filter,
    pub pruner: Option<Pruner>,
    pub contents: Vec<Content>,
    pub schema: SchemaRef,
    pub may_outline: bool,
    pub latest: Option<Latest>,
    pub is_exact: bool,
    pub limit: Option<usize>,
}

impl Scan {
    pub fn open(self: Arc<Self>) -> Result<Batches> {
        let floors = self
            .latest
            .clone()
            .filter(|it| it.is_all)
            .map(|latest| Arc::new(Mutex::new(Floors::new(latest))));
        // Jobs start small and grow, since a query that wants a few rows may be done after the first.
        let rows = if self.limit.is_some() || floors.is_some() { 1 } else { JOB_ROWS / 8 };
        let mut dealer = Dealer { pieces: self.pieces(floors.is_some())?, scan: self, floors, rows };
        let jobs = stream::iter(std::iter::from_fn(move || dealer.next_job().transpose()));
        let done = jobs.map(|job| async move {
            let task = SpawnedTask::spawn_blocking(move || job?.run());
            task.join()
                .await
                .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
                .map_err(to_engine)
        });
        let batches = |batches: Vec<RecordBatch>| stream::iter(batches.into_iter().map(Ok));
        Ok(done.buffered(threads() + 1).map_ok(batches).try_flatten().boxed())
    }

    fn pieces(&self, is_backward: bool) -> Result<Pieces> {
        let stream = |&member: &usize| {
            let seconds = self.filter.window(&self.fleet, member).map(|window| window.seconds());
            (member, &self.fleet.members[member].stream, seconds)
        };
        Pieces::new(self.filter.members.iter().map(stream), is_backward)
    }

    /// The places of the fleet's columns that it reads.
    pub fn columns(&self) -> BTreeSet<usize> {
        let column =
            |content: &Content| if let Content::Of(column, _) = content { Some(*column) } else { None };
        self.contents.iter().filter_map(column).collect()
    }

    /// The query's wish for the latest rows, if some of a member's pieces may be left out for it.
    pub fn latest_of(&self, member: usize) -> Option<&Latest> {
        let is_its_time = |latest: &&Latest| self.fleet.shape(member).time == Some(latest.time);
        self.latest.as_ref().filter(is_its_time).filter(|_| self.filter.is_only_time(&self.fleet, member))
    }

    pub fn likely_rows(&self) -> u64 {
        let rows = |&member: &usize| {
            let stream = &self.fleet.members[member].stream;
            let share = stream.seconds(0).zip(self.filter.window(&self.fleet, member)).map(
                |((first, last), window)| {
                    let (from, to) = window.seconds().into_inner();
                    (last.min(to) as f64 - first.max(from) as f64 + 1.0) / (last as f64 - first as f64 + 1.0)
                },
            );
            (stream.items() as f64 * share.unwrap_or(1.0)) as u64
        };
        self.filter.members.iter().map(rows).sum()
    }

    /// Adds the different bounds that each of its columns has.
    pub fn add_bounds(&self, all: &mut BTreeMap<usize, Vec<Bound>>) -> Result<()> {
        let columns = self.columns();
        if self.is_exact || !columns.iter().any(|&column| self.fleet.columns[column].kind.is_numeric()) {
            return Ok(());
        }
        for (member, name, bound) in
            bounds_in(self.pieces(false)?, |member| self.fleet.members[member].shape)?
        {
            let shape = self.fleet.shape(member);
            if let Some(&column) = columns.iter().find(|&&column| shape.name_of(column) == Some(&name)) {
                let known = all.entry(column).or_default();
                known.extend((!known.contains(&bound)).then_some(bound));
            }
        }
        Ok(())
    }
}

/// Each different bound of a column in a `group` of streams, after one stream that has it.
pub(crate) fn bounds_in(
    pieces: Pieces,
    group: impl Fn(usize) -> usize,
) -> Result<Vec<(usize, String, Bound)>> {
    let (mut reader, mut all) = (Reader::new(Vec::new(), false), Vec::new());
    let mut known = BTreeMap::<usize, Vec<(String, Bound)>>::new();
    let mut last = None::<(Piece, Vec<(String, Bound)>)>;
    for piece in pieces {
        let piece = piece?;
        let bounds = match last.take().filter(|(last, _)| last.joins(&piece)) {
            Some((_, same)) => same,
            None => reader.bounds(&piece)?,
        };
        let known = known.entry(group(piece.stream())).or_default();
        for bound in &bounds {
            if !known.contains(bound) {
                known.push(bound.clone());
                all.push((piece.stream(), bound.0.clone(), bound.1));
            }
        }
        last = Some((piece, bounds));
    }
    Ok(all)
}

struct Dealer {
    scan: Arc<Scan>,
    pieces: Pieces,
    floors: Option<Arc<Mutex<Floors>>>,
    /// The size of the next job.
    rows: u64,
}

impl Dealer {
    fn next_job(&mut self) -> Result<Option<Job>> {
        let (mut pieces, mut cost) = (Vec::<Piece>::new(), 0);
        while (cost < self.rows || pieces.last().is_some_and(|last| self.pieces.continues(last)))
            && let Some(piece) = self.pieces.next().transpose()?
        {
            match self.floor_of(piece.stream()) {
                Some(floor) if piece.seconds().is_none_or(|(_, last)| last < floor) => {
                    self.pieces.raise(piece.stream(), floor);
                }
                _ => {
                    cost += piece.rows() + PIECE_COST;
                    pieces.push(piece);
                }
            }
        }
        self.rows = (2 * self.rows).min(JOB_ROWS);
        Ok((!pieces.is_empty()).then(|| Job { scan: self.scan.clone(), pieces, floors: self.floors.clone() }))
    }

    fn floor_of(&self, member: usize) -> Option<i64> {
        let floors = self.scan.latest_of(member).and(self.floors.as_ref())?;
        floors.lock().unwrap_or_else(PoisonError::into_inner).of(member)
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns =
            Vec::from_iter(self.columns().into_iter().map(|column| self.fleet.columns[column].name.as_str()));
        write!(f, "{}, columns [{}]", count(self.filter.members.len() as u64, "stream"), columns.join(", "))?;
        let savings = [
            (!self.filter.windows.is_empty(), "a time range"),
            (self.pruner.is_some(), "skipping blocks by their extremes"),
            (self.may_outline, "answered from outlines where it can be"),
            (self.latest.as_ref().is_some_and(|it| it.is_all), "the latest rows only"),
            (self.limit.is_some(), "up to a limit"),
        ];
        savings.iter().filter(|(applies, _)| *applies).try_for_each(|(_, saving)| write!(f, ", {saving}"))
    }
}
