//! Which of a column's valid links are worth their bits, and the runs that they come to.

use std::collections::BTreeMap;
use std::sync::Arc;

use similarity_core::Id;

use super::format::{Origin, Run};
use super::stored::Stored;

/// Roughly the bits to say where a run of links starts.
pub(super) const START_BITS: f32 = 24.0;
/// Roughly the bits to break off coding and take it up again.
const BREAK_BITS: f32 = 20.0;

/// An earlier block that links may point into.
pub(super) struct Source {
    pub record: u64,
    pub block: Arc<Stored>,
    /// For each column and each of its streamlets, where it is among the kept values.
    pub places: Vec<Vec<Option<u32>>>,
    /// The serial number of the last block that linked into it.
    pub last_used: u32,
    /// Whether it was stored before the encoder was made, and so is of an earlier commit.
    pub is_recalled: bool,
}

/// Sources by serial number. A streamlet's id is its block's serial number and its own index.
pub(super) type Sources = BTreeMap<u32, Source>;

pub(super) fn id(serial: u32, index: usize) -> Id {
    Id::from(serial) << 32 | index as Id
}

pub(super) fn locate(id: Id) -> (u32, usize) {
    ((id >> 32) as u32, id as u32 as usize)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Coarse,
    Fine,
    Link(Id),
}

pub(super) struct Streamlet {
    pub start: usize,
    /// About what coding it would cost.
    pub bits: f32,
    pub role: Role,
}

/// What is to become of each streamlet of one column of one block.
pub(super) struct Linkage {
    pub serial: u32,
    pub column: usize,
    pub window: usize,
    pub is_exact: bool,
    pub streamlets: Vec<Streamlet>,
}

impl Linkage {
    /// The serial number of the block that each link points into, with the bits that it saves.
    pub fn links(&self) -> impl Iterator<Item = (u32, f32)> {
        self.streamlets.iter().filter_map(|streamlet| match streamlet.role {
            Role::Link(target) => Some((locate(target).0, streamlet.bits)),
            _ => None,
        })
    }

    /// About what coding all of its streamlets would cost.
    pub fn bits(&self) -> f32 {
        self.streamlets.iter().map(|streamlet| streamlet.bits).sum()
    }

    /// The runs of a column of `length` values. Links into earlier blocks other than `chosen` are dropped.
    pub fn runs(&mut self, length: usize, chosen: &[u32], sources: &Sources) -> Vec<Run> {
        let serial = self.serial;
        self.unlink(|block, _| block != serial && !chosen.contains(&block));
        self.drop_short_stretches();
        for index in 0..self.streamlets.len() {
            if let Some(target) = self.own_target(index).filter(|_| !self.is_exact) {
                self.streamlets[target].role = Role::Fine;
            }
        }
        let mut next_fine = length
            - self.streamlets.iter().filter(|streamlet| streamlet.role != Role::Coarse).count() * self.window;
        let (mut runs, mut places, mut end, mut not_coarse) = (Vec::new(), Vec::new(), 0, 0);
        for streamlet in &self.streamlets {
            push(&mut runs, Origin::Coarse, streamlet.start - end);
            places.push(if streamlet.role == Role::Fine { next_fine } else { streamlet.start - not_coarse });
            let origin = match streamlet.role {
                Role::Coarse => Origin::Coarse,
                Role::Fine => {
                    next_fine += self.window;
                    Origin::Fine
                }
                Role::Link(target) => {
                    let (block, index) = locate(target);
                    match chosen.iter().position(|&other| other == block) {
                        Some(source) => Origin::Link {
                            block: source + 1,
                            offset: sources[&block].places[self.column][index].unwrap_or(0) as usize,
                        },
                        None => Origin::Link { block: 0, offset: places[index] },
                    }
                }
            };
            push(&mut runs, origin, self.window);
            not_coarse += if origin == Origin::Coarse { 0 } else { self.window };
            end = streamlet.start + self.window;
        }
        push(&mut runs, Origin::Coarse, length - end);
        runs
    }

    pub fn drop_costly_links(&mut self) {
        self.drop_short_stretches();
        if self.is_exact {
            return;
        }
        // Keeping a streamlet finely costs about two more bits a value, or less if it is plain.
        let surcharge = |streamlet: &Streamlet| (2.0 * self.window as f32).min(2.0 * streamlet.bits + 4.0);
        let mut gains: Vec<f32> = self.streamlets.iter().map(|streamlet| -surcharge(streamlet)).collect();
        let mut last = None;
        for (index, streamlet) in self.streamlets.iter().enumerate() {
            let target = self.own_target(index);
            if let Some(target) = target {
                // A link inside a run also spares the run a break.
                gains[target] +=
                    streamlet.bits + if last == target.checked_sub(1) { 4.0 } else { -START_BITS / 2.0 };
            }
            last = target;
        }
        let serial = self.serial;
        self.unlink(|block, index| block == serial && gains[index] < 0.0);
        self.drop_short_stretches();
    }

    /// Drops each stretch of consecutive links that saves less than it costs.
    fn drop_short_stretches(&mut self) {
        let is_link = |streamlet: &Streamlet| matches!(streamlet.role, Role::Link(_));
        for stretch in self.streamlets.chunk_by_mut(|a, b| is_link(a) && is_link(b)) {
            let (mut gain, mut next, mut run_start) = (-BREAK_BITS, None, None);
            for streamlet in &*stretch {
                let Role::Link(target) = streamlet.role else { break };
                // Going on, or going round the same run again, costs next to nothing.
                if next != Some(target) && run_start.replace(target) != Some(target) {
                    gain -= START_BITS;
                }
                gain += streamlet.bits;
                next = Some(target + 1);
            }
            if next.is_some() && gain < 0.0 {
                stretch.iter_mut().for_each(|streamlet| streamlet.role = Role::Coarse);
            }
        }
    }

    /// The streamlet of this block that another links to.
    fn own_target(&self, index: usize) -> Option<usize> {
        let Role::Link(target) = self.streamlets[index].role else { return None };
        Some(locate(target)).filter(|(block, _)| *block == self.serial).map(|(_, index)| index)
    }

    fn unlink(&mut self, is_unwanted: impl Fn(u32, usize) -> bool) {
        for streamlet in &mut self.streamlets {
            if let Role::Link(target) = streamlet.role
                && is_unwanted(locate(target).0, locate(target).1)
            {
                streamlet.role = Role::Coarse;
            }
        }
    }
}

/// Adds values to the last run if they carry it on, and otherwise starts a run.
pub(super) fn push(runs: &mut Vec<Run>, origin: Origin, length: usize) {
    let continuation = |run: &Run| match run.origin {
        Origin::Link { block, offset } => Origin::Link { block, offset: offset + run.length },
        kept => kept,
    };
    match runs.last_mut() {
        _ if length == 0 => {}
        Some(last) if continuation(last) == origin => last.length += length,
        _ => runs.push(Run { origin, length }),
    }
}
