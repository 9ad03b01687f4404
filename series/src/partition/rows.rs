//! Reading a partition.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use arrow_select::concat::concat_batches;
use ripplestream_errors::{Error, Result, unless_folded_again};
use ripplestream_store::{Segment, Stream, StreamId};
use ripplestream_streams::exact::Layered;
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::schema::{conform, time_column};
use ripplestream_timeseries::summary;

use super::{Member, Members, Partition};
use crate::blocks::Segments;
use crate::correction::Corrections;
use crate::exact;

const BATCH_ROWS: usize = 1 << 16;

/// A partition's rows. Each batch has the columns that its rows were stored with, and then two more: the stream's
/// name, and the row's offset. A summary has no offset.
pub struct PartitionRows {
    partition: Partition,
    members: Members,
    /// The next row's offset, of each stream that has one.
    offsets: HashMap<StreamId, u64>,
    next_commit: u64,
    segments: VecDeque<(StreamId, Layered)>,
    /// The first commit of those segments, and each stream's rows that have been passed since. Compaction may
    /// move the rest.
    listed_from: u64,
    passed: HashMap<StreamId, u64>,
    /// Those of them that have yet to be passed again.
    repeated: HashMap<StreamId, u64>,
    /// The number of rows that have been passed in all.
    rows: u64,
    pieces: VecDeque<Piece>,
    blocks: Segments,
    corrections: HashMap<StreamId, Corrections>,
    exact_decoder: Decoder,
}

/// Some rows of a stream, and the runs of their offsets.
struct Piece {
    stream: StreamId,
    offsets: Option<Vec<Range<u64>>>,
    rows: RecordBatch,
}

impl Partition {
    /// The writer whose streams it is part of.
    pub fn writer(&self) -> &str {
        &self.writer
    }

    /// Reads it from streams among which its own are. That fails if any of its rows have gone since it was made.
    pub fn read(self, streams: &[Stream]) -> Result<PartitionRows> {
        let is_own = |stream: &&Stream| {
            let chain = stream.chain();
            (chain.writer(), chain.identity()) == (&self.writer, self.identity)
                && self.streams.contains_key(stream.name())
        };
        let members = self.scan.members(streams.iter().filter(is_own))?;
        let offsets =
            members.iter().filter_map(|(id, member)| Some((*id, self.streams[member.stream.name()]?)));
        let corrections = members.iter().map(|(id, member)| Ok((*id, Corrections::of(&member.stream)?)));
        Ok(PartitionRows {
            corrections: corrections.collect::<Result<_>>()?,
            offsets: offsets.collect(),
            next_commit: (*self.commits.start()).max(1),
            partition: self,
            members,
            segments: VecDeque::new(),
            listed_from: 0,
            passed: HashMap::new(),
            repeated: HashMap::new(),
            rows: 0,
            pieces: VecDeque::new(),
            blocks: Segments::default(),
            exact_decoder: Decoder::default(),
        })
    }
}

impl PartitionRows {
    fn next_segment(&mut self) -> Result<Option<(StreamId, Layered)>> {
        let Partition { scan, commits, records, writer, rows, .. } = &self.partition;
        while self.segments.is_empty()
            && let Some(any) = self.members.values().next()
            && let Some(commit) =
                any.stream.chain().commits_in(self.next_commit..=*commits.end()).next().transpose()?
        {
            let own = scan
                .segments(&commit, &self.members)
                .into_iter()
                .filter(|(_, it)| commit.is_folded() || records.contains(&it.view.record));
            self.segments.extend(own.map(|(member, layered)| (member.stream.id(), layered)));
            if self.repeated.values().all(|rows| *rows == 0) {
                self.listed_from = self.next_commit;
                self.passed.clear();
            }
            self.next_commit = commit.number() + 1;
        }
        if self.segments.is_empty() && self.rows != *rows {
            return Err(Error::Data(format!(
                "streams of {writer:?} were pruned, removed or replaced after the read was planned; start it again"
            )));
        }
        Ok(self.segments.pop_front())
    }

    fn decode(&mut self) -> Result<Option<Piece>> {
        let mut looks = 0;
        while let Some((id, mut layered)) = self.next_segment()? {
            let view = &mut layered.view;
            if let Some(repeated) = self.repeated.get_mut(&id) {
                let cut = view.items.min(*repeated);
                (*repeated, view.offset, view.items) = (*repeated - cut, view.offset + cut, view.items - cut);
            }
            let rows = view.items;
            let is_wanted = rows > 0 && self.partition.scan.wants(&self.members[&id], view.seconds);
            let piece = is_wanted.then(|| self.read(id, &layered)).transpose();
            let Some(piece) = unless_folded_again(piece, looks)? else {
                looks += 1;
                (self.next_commit, self.repeated) = (self.listed_from, self.passed.clone());
                self.segments.clear();
                continue;
            };
            self.offsets.entry(id).and_modify(|offset| *offset += rows);
            *self.passed.entry(id).or_default() += rows;
            self.rows += rows;
            if piece.is_some() {
                return Ok(piece);
            }
        }
        Ok(None)
    }

    fn read(&mut self, id: StreamId, layered: &Layered) -> Result<Piece> {
        let (scan, member) = (&self.partition.scan, &self.members[&id]);
        let chain = member.stream.chain();
        let mut part = self.blocks.part(chain, &layered.view)?;
        if scan.exact && layered.needs_exact(&member.stream)? {
            let is_wanted = |segment: &Segment| scan.wants(member, segment.seconds);
            part.rows = exact::restore(chain, &part.rows, layered, is_wanted, &mut self.exact_decoder)?;
        }
        let corrected = self.corrections[&id].apply(chain, &layered.view, part)?;
        if scan.exact {
            exact::require_exact(&corrected, &member.stream)?;
        }
        let runs = |first: &u64| {
            corrected.runs().into_iter().map(|run| first + run.start..first + run.end).collect()
        };
        Ok(Piece { stream: id, offsets: self.offsets.get(&id).map(runs), rows: corrected.remaining()? })
    }

    /// Reads all partial summaries, and merges those of each stream.
    fn merge_summaries(&mut self) -> Result<()> {
        let mut partials = BTreeMap::<StreamId, Vec<RecordBatch>>::new();
        while let Some(Piece { stream, rows, .. }) = self.decode()? {
            let (own, schema) = (partials.entry(stream).or_default(), &self.members[&stream].schema);
            own.push(conform(&rows, schema)?);
            // A slice holds on to its whole block.
            if own.len() >= 256 {
                *own = vec![concat_batches(schema, &*own)?];
            }
        }
        for (stream, partials) in partials {
            let rows = summary::merge(&self.members[&stream].schema, &partials)?;
            self.pieces.push_back(Piece { stream, offsets: None, rows });
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.partition.scan.summary {
            self.merge_summaries()?;
        }
        let (mut batch, mut rows) = (Vec::<Piece>::new(), 0);
        while rows < BATCH_ROWS
            && let Some(piece) =
                self.pieces.pop_front().map_or_else(|| self.decode(), |piece| Ok(Some(piece)))?
        {
            if batch.first().is_some_and(|first| first.rows.schema_ref() != piece.rows.schema_ref()) {
                self.pieces.push_front(piece);
                break;
            }
            rows += piece.rows.num_rows();
            batch.push(piece);
        }
        (!batch.is_empty()).then(|| self.labelled(&batch)).transpose()
    }

    fn labelled(&self, pieces: &[Piece]) -> Result<RecordBatch> {
        let (mut names, mut offsets) = (StringBuilder::new(), Int64Builder::new());
        for Piece { stream, offsets: runs, rows } in pieces {
            let Member { stream, .. } = &self.members[stream];
            let mut own = runs.iter().flatten().cloned().flatten();
            for _ in 0..rows.num_rows() {
                names.append_value(stream.name());
                offsets.append_option(own.next().map(|offset| offset as i64));
            }
        }
        let own = concat_batches(pieces[0].rows.schema_ref(), pieces.iter().map(|piece| &piece.rows))?;
        let labels: [ArrayRef; 2] = [Arc::new(names.finish()), Arc::new(offsets.finish())];
        let added = ["stream", "offset"].into_iter().zip(&labels);
        let added = added.map(|(name, label)| Arc::new(Field::new(name, label.data_type().clone(), true)));
        let fields: Vec<_> = own.schema_ref().fields().iter().cloned().chain(added).collect();
        let schema = Schema::new_with_metadata(fields, own.schema_ref().metadata().clone());
        let rows = RecordBatch::try_new(Arc::new(schema), [own.columns(), &labels].concat())?;
        // Rows without a time column are in no range, and so were not wanted.
        let range = time_column(own.schema_ref()).map(|_| self.partition.scan.range(own.schema_ref()));
        Ok(match range.transpose()?.flatten() {
            Some(range) => range.filter(&rows)?,
            None => rows,
        })
    }
}

impl Iterator for PartitionRows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
