//! Packing the program's answer onto real devices, and cutting it off if it does not fit.
//!
//! A *piece* is a set of tasks that the answer keeps on one device, through flows that do not leave it.

use std::collections::{BTreeMap, BTreeSet};

use super::program::{Cut, Layout, Program, Sum, Way};
use crate::problem::{Spot, Use};

/// How many steps one attempt to pack may take before it is left undecided.
const PACKING_STEPS: usize = 200_000;

pub(super) struct Packed {
    /// They break a limit if the answer does not fit.
    pub spots: Vec<Spot>,
    /// True of every feasible placement, and false of this answer.
    pub cuts: Vec<Cut>,
}

struct Packer<'a> {
    program: &'a Program<'a>,
    layout: &'a Layout<'a>,
    /// The flows that stay within a device: their tasks, and their way.
    joints: Vec<([usize; 2], Way<'a>)>,
    /// What the answer uses, by limit and bearer.
    uses: BTreeMap<(usize, Option<usize>), Vec<Used<'a>>>,
}

/// A use, with the number of the task or flow that makes it.
type Used<'a> = (usize, &'a Use);

pub(super) fn pack<'a>(program: &'a Program<'a>, layout: &'a Layout<'a>) -> Packed {
    let model = program.problem.model;
    let (tasks, flows) = layout.ways.split_at(model.tasks.len());
    let joints = model.flows.iter().zip(flows).filter(|(_, way)| way.choice.is_none());
    let mut uses = BTreeMap::<_, Vec<_>>::new();
    for (item, way) in layout.ways.iter().enumerate() {
        for used in way.choice.iter().flat_map(|choice| &choice.uses) {
            uses.entry((used.limit, used.bearer)).or_default().push((item, used));
        }
    }
    let packer = Packer {
        program,
        layout,
        joints: joints.map(|(flow, way)| ([flow.from, flow.to], *way)).collect(),
        uses,
    };
    let spots = tasks.iter().map(|way| Spot { host: way.hosts[0], device: 0 }).collect();
    let mut packed = Packed { spots, cuts: Vec::new() };
    for (index, limit) in model.limits.iter().enumerate() {
        // Shares too small for the solver may add up to break even a limit that it knows in full.
        let is_there = |&task: &usize| limit.owner == Some(tasks[task].hosts[0]);
        let starts = (0..tasks.len()).filter(is_there).map(Some).chain([None]);
        for cut in starts.filter_map(|start| packer.cover(index, start)) {
            if !packed.cuts.contains(&cut) {
                packed.cuts.push(cut);
            }
        }
    }
    (0..model.hosts.len())
        .filter(|&host| model.hosts[host].count > 1)
        .for_each(|it| packer.fill(it, &mut packed));
    packed
}

impl Packer<'_> {
    fn borne(&self, limit: usize, bearer: Option<usize>) -> impl Iterator<Item = Used<'_>> {
        self.uses.get(&(limit, bearer)).into_iter().flatten().copied()
    }

    fn load(&self, limit: usize, bearer: Option<usize>) -> f64 {
        self.borne(limit, bearer).map(|(_, used)| used.amount).sum()
    }

    /// Grows a tree of tasks from `start` until it is too much for one device, and forbids that.
    fn cover(&self, limit: usize, start: Option<usize>) -> Option<Cut> {
        let (mut tree, mut joints) = (Vec::from_iter(start), Vec::new());
        let mut spare = self.program.terms.room[limit] - self.load(limit, None);
        spare -= start.map_or(0.0, |start| self.load(limit, Some(start)));
        let mut is_in: Vec<bool> = (0..self.program.problem.runs.len()).map(|it| Some(it) == start).collect();
        while spare >= 0.0 {
            let onward = self.joints.iter().filter_map(|joint @ ([from, to], _)| {
                let next = if is_in[*from] { *to } else { *from };
                (is_in[*from] != is_in[*to]).then(|| (self.load(limit, Some(next)), next, joint))
            });
            let (load, next, joint) = onward.max_by(|a, b| a.0.total_cmp(&b.0))?;
            spare -= load;
            is_in[next] = true;
            tree.push(next);
            joints.push(joint);
        }
        // This sum is 1 if the whole tree is on one device of its host, and otherwise at most 0.
        let mut sum: Sum = joints.iter().map(|(_, way)| (way.variable, 1.0)).collect();
        for &task in &tree {
            let degree = joints.iter().filter(|(ends, _)| ends.contains(&task)).count();
            sum.push((self.layout.ways[task].variable, 1.0 - degree as f64));
        }
        let bearers = tree.iter().copied().map(Some).chain([None]);
        let mut others: Vec<_> = bearers.flat_map(|bearer| self.borne(limit, bearer)).collect();
        others.retain(|(item, _)| !tree.contains(item));
        others.sort_by(|a, b| a.1.amount.total_cmp(&b.1.amount));
        let mut most = if tree.is_empty() { -1.0 } else { 0.0 };
        for (item, used) in others {
            if spare + used.amount < 0.0 {
                spare += used.amount;
                continue;
            }
            let is_as_heavy =
                |it: &Use| (it.limit, it.bearer) == (limit, used.bearer) && it.amount >= used.amount;
            let heavy = self.program.ways[item]
                .iter()
                .filter(|way| way.choice.is_some_and(|it| it.uses.iter().any(is_as_heavy)));
            sum.extend(heavy.map(|way| (way.variable, 1.0)));
            most += 1.0;
        }
        sum.sort_by_key(|(variable, _)| *variable);
        // A limit that nothing uses is not broken, even if the device would pass it at rest.
        (!sum.is_empty()).then_some((sum, most))
    }

    /// Puts a host's pieces on as few devices as it can.
    fn fill(&self, host: usize, packed: &mut Packed) {
        let model = self.program.problem.model;
        let is_piece = |&task: &usize| packed.spots[task].host == host && model.tasks[task].copies == 1;
        let mut pieces: Vec<BTreeSet<usize>> =
            (0..model.tasks.len()).filter(is_piece).map(|it| [it].into()).collect();
        for (ends, _) in &self.joints {
            let joined = pieces.extract_if(.., |piece| ends.iter().any(|end| piece.contains(end)));
            let joined: BTreeSet<usize> = joined.flatten().collect();
            pieces.extend((!joined.is_empty()).then_some(joined));
        }
        let limits: Vec<usize> =
            (0..model.limits.len()).filter(|&it| model.limits[it].owner == Some(host)).collect();
        let share = |piece: &BTreeSet<usize>, limit: usize| {
            let load: f64 = piece.iter().map(|&task| self.load(limit, Some(task))).sum();
            load / (self.program.terms.room[limit] - self.load(limit, None)).max(f64::MIN_POSITIVE)
        };
        let mut pieces: Vec<_> = pieces
            .into_iter()
            .map(|it| (limits.iter().map(|&limit| share(&it, limit)).collect::<Vec<_>>(), it))
            .collect();
        pieces.sort_by(|a, b| b.0.iter().sum::<f64>().total_cmp(&a.0.iter().sum()));
        let (shares, pieces): (Vec<Vec<f64>>, Vec<_>) = pieces.into_iter().unzip();

        let count = model.hosts[host].count;
        let mut devices: Vec<usize> = (0..pieces.len()).map(|piece| piece % count).collect();
        let (mut needed, fits_alone) = (1, shares.iter().flatten().all(|&share| share <= 1.0));
        for tried in (1..=count.min(pieces.len())).filter(|_| fits_alone) {
            let (mut taken, mut steps) = (Vec::new(), PACKING_STEPS);
            if fit(&shares, &mut vec![vec![0.0; limits.len()]; tried], &mut taken, &mut steps) {
                devices = taken;
                break;
            } else if steps > 0 {
                needed = tried + 1;
            }
        }
        for (piece, device) in pieces.iter().zip(devices) {
            piece.iter().for_each(|&task| packed.spots[task].device = device);
        }
        if needed > self.layout.devices[host] && !pieces.is_empty() {
            // While all the ways that touch the host are taken, it needs this many devices.
            let touching = self.layout.ways.iter().filter(|way| way.hosts.contains(&host));
            let mut sum: Sum = touching.map(|way| (way.variable, needed as f64)).collect();
            let most = (needed * (sum.len() - 1)) as f64;
            sum.push((self.program.devices[host], -1.0));
            packed.cuts.push((sum, most));
        }
    }
}

/// Bin packing by backtracking. It adds each piece's device to `taken`.
fn fit(pieces: &[Vec<f64>], devices: &mut [Vec<f64>], taken: &mut Vec<usize>, steps: &mut usize) -> bool {
    let Some((piece, rest)) = pieces.split_first() else { return true };
    let first_empty = taken.iter().max().map_or(0, |last| last + 1);
    for device in 0..devices.len().min(first_empty + 1) {
        *steps = steps.saturating_sub(1);
        let fuller: Vec<f64> = devices[device].iter().zip(piece).map(|(held, more)| held + more).collect();
        if *steps > 0 && fuller.iter().all(|&share| share <= 1.0) {
            let before = std::mem::replace(&mut devices[device], fuller);
            taken.push(device);
            if fit(rest, devices, taken, steps) {
                return true;
            }
            taken.pop();
            devices[device] = before;
        }
    }
    false
}
