//! Cutting series into partitions that different processes can read.
//!
//! A partition is a run of one writer's blocks. After a large ingest that is a time range of a stream, or a few
//! whole streams. Where commits are wide and shallow it is a time range of all the streams that share those
//! blocks, so that none is decoded once for each stream.

mod plan;
mod rows;

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use arrow_schema::SchemaRef;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Commit, Observer, RecordId, Stream, StreamId};
use ripplestream_streams::exact::{EXACT, Layered};
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::summary;
use ripplestream_timeseries::table::TimeRange;
use serde::{Deserialize, Serialize};

use super::periods::Summaries;
use super::{KIND, ROWS, SUMMARIES, blocks};

use self::plan::Planner;
pub use self::rows::PartitionRows;

/// What to read of several series, and in how large partitions.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Scan {
    /// As in a [`Selection`](super::Selection).
    pub from: Option<String>,
    /// As in a [`Selection`](super::Selection).
    pub to: Option<String>,
    /// Leaves out the blocks that have no time within these seconds since 1970. The rest are read whole.
    pub seconds: Option<RangeInclusive<i64>>,
    /// The values as they were written.
    pub exact: bool,
    /// The summaries, in place of the rows.
    pub summary: bool,
    /// A partition ends with the block that brings it to about this many rows.
    pub rows: u64,
}

impl Default for Scan {
    fn default() -> Self {
        Self { from: None, to: None, seconds: None, exact: false, summary: false, rows: 500_000 }
    }
}

/// Some rows of one writer's series. It can be sent to another process, and read there from any copy of the store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partition {
    scan: Scan,
    writer: String,
    identity: [u8; 16],
    commits: RangeInclusive<u64>,
    records: RangeInclusive<RecordId>,
    /// Each stream's name, and the offset of its first row in those commits and records.
    streams: BTreeMap<String, Option<u64>>,
    /// All the rows that those streams have there, by which a change to the store is found out. Compaction is none.
    rows: u64,
}

/// A stream that is being scanned.
struct Member {
    stream: Stream,
    /// As it is stored.
    schema: SchemaRef,
    range: Option<TimeRange>,
}

type Members = HashMap<StreamId, Member>;

impl Scan {
    /// The columns that the scan gives of a stream.
    pub fn schema(&self, stream: &Stream) -> Result<SchemaRef> {
        let Member { schema, .. } = self.member(stream, &mut Decoder::default())?;
        Ok(if self.summary { summary::merge(&schema, &[])?.schema() } else { schema })
    }

    /// Cuts what these commits hold of one writer's streams into partitions, oldest first. It decodes no rows.
    ///
    /// A stream's summaries are never divided, since a period may have a part in any commit.
    pub fn partitions(
        &self,
        streams: &[Stream],
        commits: RangeInclusive<u64>,
        observer: &dyn Observer,
    ) -> Result<Vec<Partition>> {
        let (members, Some(chain)) = (self.members(streams)?, streams.first().map(Stream::chain)) else {
            return Ok(Vec::new());
        };
        if streams.iter().any(|stream| stream.chain().writer() != chain.writer()) {
            return Err(Error::Usage("the streams of a partition must have one writer".into()));
        }
        let planner = Planner { scan: self, chain, members: &members, observer };
        if self.summary { planner.summaries(commits) } else { planner.rows(commits) }
    }

    fn track(&self) -> u8 {
        if self.summary { SUMMARIES } else { ROWS }
    }

    fn members<'a>(&self, streams: impl IntoIterator<Item = &'a Stream>) -> Result<Members> {
        let mut decoder = Decoder::default();
        streams.into_iter().map(|stream| Ok((stream.id(), self.member(stream, &mut decoder)?))).collect()
    }

    fn member(&self, stream: &Stream, decoder: &mut Decoder) -> Result<Member> {
        stream.require_kind(KIND)?;
        let name = stream.name();
        if self.summary {
            Summaries::of(stream, decoder)?.require(stream, ", so choose other streams")?;
        }
        let schema = blocks::last_schema(stream, self.track(), decoder)?;
        let range = self.range(&schema).map_err(|error| Error::Usage(format!("stream {name:?}: {error}")))?;
        Ok(Member { stream: stream.clone(), schema, range })
    }

    fn range(&self, schema: &SchemaRef) -> Result<Option<TimeRange>> {
        Ok(TimeRange::new(schema, self.from.as_deref(), self.to.as_deref())?)
    }

    /// What a commit has of the members, block by block, or in a fold stream by stream.
    fn segments<'a>(&self, commit: &Commit, members: &'a Members) -> Vec<(&'a Member, Layered)> {
        let (mut all, mut open) = (Vec::<(&Member, Layered)>::new(), None);
        for (id, segment) in commit.segments() {
            if segment.track == EXACT {
                all.last_mut()
                    .filter(|_| open == Some(id))
                    .into_iter()
                    .for_each(|last| last.1.exact.push(*segment));
            } else {
                let member = members.get(id).filter(|_| segment.track == self.track() && segment.items > 0);
                all.extend(member.map(|member| (member, Layered { view: *segment, exact: Vec::new() })));
                open = member.and(Some(id));
            }
        }
        if !commit.is_folded() {
            all.sort_by_key(|(_, layered)| layered.view.record);
        }
        all
    }

    fn wants(&self, member: &Member, seconds: Option<(i64, i64)>) -> bool {
        let reaches = |wanted: &RangeInclusive<i64>| {
            seconds.is_some_and(|(first, last)| first <= *wanted.end() && last >= *wanted.start())
        };
        member.range.as_ref().is_none_or(|range| range.overlaps(seconds))
            && self.seconds.as_ref().is_none_or(reaches)
    }
}
