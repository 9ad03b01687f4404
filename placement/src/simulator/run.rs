//! The event loop.
//!
//! Every queue is first in, first out, and an event's work is known when it arrives. So a server needs only the
//! time at which it falls free, and an event takes one turn in the heap for each step.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::f64::consts::PI;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, Gamma};

use super::Simulator;
use super::histogram::Histogram;
use super::network::{Network, Role};
use crate::model::Arrivals;
use crate::{Error, Result};

const MAX_IN_FLIGHT: usize = 20_000_000;

/// An event that is due at a step.
#[derive(Clone, Copy)]
struct Due {
    time: f64,
    /// When a source made the event that it stems from.
    born: f64,
    /// Its size over the mean of its flow.
    scale: f32,
    step: u32,
}

/// Returns the latencies of the events that reach a sink from `start` until `end`, and the tasks' executions.
pub(super) fn run(
    simulator: &Simulator,
    network: &mut Network,
    start: f64,
    end: f64,
) -> Result<(Histogram, u64)> {
    // Only the sources draw from it once the run is on, so that every placement meets the same events.
    let mut random = ChaCha8Rng::seed_from_u64(simulator.seed);
    let mut heap = BinaryHeap::new();
    for (index, step) in (0..).zip(&mut network.steps) {
        match &mut step.role {
            Role::Source(source) => {
                let time = match source.arrivals {
                    Arrivals::Uniform => random.random::<f64>() / step.rate,
                    arrivals => next_arrival(arrivals, step.rate, 0.0, &mut random),
                };
                heap.push(Due { time, born: time, scale: 1.0, step: index });
            }
            Role::Operator { credit, is_staggered: true, .. } => *credit = random.random(),
            _ => {}
        }
    }

    let (mut free_at, mut latencies) = (vec![0.0; network.server_count], Histogram::new());
    let (mut turns, mut executions) = (0_u64, 0);
    while let Some(mut due) = heap.pop().filter(|due| due.time < end) {
        let step = &mut network.steps[due.step as usize];
        let work = match step.role {
            Role::Hop { .. } => step.seconds * f64::from(due.scale),
            _ => step.seconds,
        };
        let mut done = due.time;
        if work > 0.0 {
            done = done.max(free_at[step.turn]) + work;
            free_at[step.turn] = done;
            step.turn = if step.turn + 1 == step.servers.end { step.servers.start } else { step.turn + 1 };
            step.busy += if due.time >= start { work } else { 0.0 };
        }
        executions += u64::from(!matches!(step.role, Role::Hop { .. }));

        let mut outputs = 1;
        match &mut step.role {
            Role::Hop { delay } => done += *delay,
            Role::Sink if due.time >= start => latencies.add(done - due.born),
            Role::Sink => {}
            Role::Operator { selectivity, credit, fixes_size, .. } => {
                // Ten tenths fall just short of 1.
                outputs = (*credit + *selectivity * (1.0 + 1e-9)) as usize;
                *credit += *selectivity - outputs as f64;
                due.scale = if *fixes_size { 1.0 } else { due.scale };
            }
            Role::Source(source) => {
                let time = next_arrival(source.arrivals, step.rate, due.time, &mut random);
                heap.push(Due { time, born: time, ..due });
                let variance = source.spread.powi(2);
                if let Some(sizes) =
                    (variance > 0.0).then(|| Gamma::new(1.0 / variance, variance).ok()).flatten()
                {
                    due.scale = random.sample::<f64, _>(sizes) as f32;
                }
            }
        }
        if heap.len() + outputs * step.next.len() > MAX_IN_FLIGHT {
            return Err(Error::Usage(format!("more than {MAX_IN_FLIGHT} events would be under way at once")));
        }
        for _ in 0..outputs {
            step.next.iter().for_each(|&step| heap.push(Due { time: done, step, ..due }));
        }
        turns += 1;
        if turns % (1 << 16) == 0 && (simulator.is_cancelled)() {
            return Err(Error::Cancelled);
        }
    }
    match latencies.count() {
        0 => Err(Error::Usage("no event reached a sink in the simulation; give more --events".into())),
        _ => Ok((latencies, executions)),
    }
}

fn next_arrival(arrivals: Arrivals, rate: f64, mut time: f64, random: &mut ChaCha8Rng) -> f64 {
    match arrivals {
        Arrivals::Uniform => time + 1.0 / rate,
        Arrivals::Poisson => time + random.sample::<f64, _>(Exp1) / rate,
        // Events come at the peak rate, and are thinned to the rate of the moment.
        Arrivals::Bimodal { period, swing } => loop {
            time += random.sample::<f64, _>(Exp1) / (rate * (1.0 + swing));
            if random.random::<f64>() * (1.0 + swing) < 1.0 - swing * (4.0 * PI * time / period).cos() {
                break time;
            }
        },
    }
}

/// The earliest is the greatest. Times are not negative, so their bits are in their order.
impl Ord for Due {
    fn cmp(&self, other: &Self) -> Ordering {
        other.time.to_bits().cmp(&self.time.to_bits())
    }
}

impl PartialOrd for Due {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Due {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Due {}
