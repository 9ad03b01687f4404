//! A placement as a network of queues, with every copy of every task on its own device.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::model::{End, Limit, Source, Task};
use crate::problem::Spot;
use crate::{Error, Model, Result, TaskKind};

const MAX_STEPS: usize = 4_000_000;
const MAX_SERVERS: usize = 50_000_000;

/// A copy of a task, or one hop of a copy of a flow.
pub(super) struct Step {
    pub role: Role,
    /// The events a second that pass.
    pub rate: f64,
    /// How long a server works on one, if it has the mean size.
    pub seconds: f64,
    /// The cores, or the one transmitter, that take its events in turn.
    pub servers: Range<usize>,
    pub turn: usize,
    pub next: Vec<u32>,
    /// The seconds of work that were measured.
    pub busy: f64,
}

pub(super) enum Role {
    Source(Source),
    /// It sends an event whenever its credit reaches 1.
    Operator {
        selectivity: f64,
        credit: f64,
        fixes_size: bool,
        is_staggered: bool,
    },
    Hop {
        delay: f64,
    },
    Sink,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Processing,
    Network,
}

/// What a step takes of a device's limit while it works.
struct Draw {
    step: usize,
    limit: usize,
    device: usize,
    amount: f64,
}

#[derive(Default)]
pub(super) struct Network {
    pub steps: Vec<Step>,
    pub server_count: usize,
    /// The seconds from a source to a sink when nothing queues.
    pub longest_path: f64,
    /// By limit and device.
    servers: BTreeMap<(usize, usize), Range<usize>>,
    draws: Vec<Draw>,
    /// The watts that a step adds to a host.
    watts: Vec<(usize, usize, Purpose, f64)>,
    /// What the devices that run a task draw at rest, by host.
    resting: Vec<(usize, Purpose, f64)>,
}

impl Network {
    pub fn new(model: &Model, spots: &[Spot]) -> Result<Self> {
        let mut network = Self::default();
        let spot_of = |task: usize, copy: usize| {
            let Spot { host, device } = spots[task];
            Spot { host, device: device + copy % model.hosts[host].count }
        };
        let (mut firsts, mut in_use) = (Vec::new(), BTreeSet::new());
        for (index, task) in model.tasks.iter().enumerate() {
            firsts.push(network.steps.len());
            let has_one_input = model.flows.iter().filter(|flow| flow.to == index).count() == 1;
            for spot in (0..task.copies).map(|copy| spot_of(index, copy)) {
                network.add_task(model, task, spot, has_one_input && task.copies > 1);
                in_use.insert((spot.host, spot.device));
            }
        }
        for (host, _) in in_use {
            let power = &model.hosts[host].power;
            network.resting.extend([
                (host, Purpose::Processing, power.idle),
                (host, Purpose::Network, power.radio_idle),
            ]);
        }
        let mut ages: Vec<f64> = network.steps.iter().map(|step| step.seconds).collect();
        for flow in &model.flows {
            let (from, to) = (&model.tasks[flow.from], &model.tasks[flow.to]);
            for (copy, reader) in (0..from.copies).map(|copy| (copy, copy % to.copies)) {
                let (first, last) = (firsts[flow.from] + copy, firsts[flow.to] + reader);
                let seconds = network.join(
                    model,
                    from,
                    [first, last],
                    [spot_of(flow.from, copy), spot_of(flow.to, reader)],
                );
                ages[last] = ages[last].max(ages[first] + seconds + network.steps[last].seconds);
            }
            if network.steps.len() > MAX_STEPS || network.server_count > MAX_SERVERS {
                return Err(Error::Usage(
                    "there are too many cores, or copies of tasks and flows, to simulate".into(),
                ));
            }
        }
        network.longest_path = ages.into_iter().fold(0.0, f64::max);
        Ok(network)
    }

    /// For each limit that is used, what its busiest device takes, given the share of the time that steps work.
    ///
    /// Devices that are asked for the same are averaged: among thousands, one is far busier by chance alone.
    pub fn peaks(&self, model: &Model, duty: impl Fn(&Step) -> f64) -> Vec<Option<f64>> {
        let mut devices = vec![BTreeMap::new(); model.limits.len()];
        for &Draw { step, limit, device, amount } in &self.draws {
            let (step, (asked, taken)) =
                (&self.steps[step], devices[limit].entry(device).or_insert((0.0, 0.0)));
            *asked += amount * step.rate * step.seconds;
            *taken += amount * duty(step);
        }
        let peak = |(devices, limit): (&BTreeMap<usize, (f64, f64)>, &Limit)| {
            let most = devices.values().map(|(asked, _)| *asked).reduce(f64::max)?;
            let busiest = || devices.values().filter(|(asked, _)| *asked >= most * (1.0 - 1e-12));
            Some(limit.floor + busiest().map(|(_, taken)| taken).sum::<f64>() / busiest().count() as f64)
        };
        devices.iter().zip(&model.limits).map(peak).collect()
    }

    /// What all devices of some hosts draw for one purpose.
    pub fn watts(
        &self,
        purpose: Purpose,
        is_counted: impl Fn(usize) -> bool,
        duty: impl Fn(&Step) -> f64,
    ) -> f64 {
        let working =
            self.watts.iter().map(|&(step, host, why, watts)| (host, why, watts * duty(&self.steps[step])));
        let all = working.chain(self.resting.iter().copied());
        all.filter(|&(host, why, _)| why == purpose && is_counted(host))
            .fold(0.0, |sum, (.., watts)| sum + watts)
    }

    fn add_task(&mut self, model: &Model, task: &Task, spot: Spot, is_staggered: bool) {
        let (host, &Task { selectivity, fixes_size, .. }) = (&model.hosts[spot.host], task);
        let role = match (task.source, task.kind) {
            (Some(source), _) => Role::Source(source),
            (_, TaskKind::Sink) => Role::Sink,
            _ => Role::Operator { selectivity, credit: 0.0, fixes_size, is_staggered },
        };
        let queue = (Limit::cpu(spot.host), spot.device);
        let step = self.add_step(
            role,
            task.rate,
            task.cycles[spot.host] / host.clock,
            queue,
            host.threads,
            host.clock,
        );
        self.add_watts(step, spot, Purpose::Processing, host.power.per_thread);
    }

    /// Leads a task's events from one step to another, and returns the seconds that this takes.
    fn join(
        &mut self,
        model: &Model,
        task: &Task,
        [mut step, last]: [usize; 2],
        [from, to]: [Spot; 2],
    ) -> f64 {
        let device = |end| match end {
            End::Sender => from.device,
            End::Receiver => to.device,
            End::Relay => 0,
        };
        let mut total = 0.0;
        for hop in model.route(from.host, to.host).filter(|_| from != to).unwrap_or_default() {
            let link = &model.links[hop.link];
            let (seconds, queue) = (task.size / link.bandwidth, (hop.limit, hop.owner.map_or(0, device)));
            let next = self.add_step(
                Role::Hop { delay: link.delay },
                task.rate_out(),
                seconds,
                queue,
                1,
                link.bandwidth,
            );
            for &(host, end, watts) in &hop.radios {
                self.add_watts(next, Spot { host, device: device(end) }, Purpose::Network, watts);
            }
            self.steps[step].next.push(next as u32);
            (step, total) = (next, total + seconds + link.delay);
        }
        self.steps[step].next.push(last as u32);
        total
    }

    /// `queue` is a limit and a device, which has `count` servers of this `speed`.
    fn add_step(
        &mut self,
        role: Role,
        rate: f64,
        seconds: f64,
        queue: (usize, usize),
        count: usize,
        speed: f64,
    ) -> usize {
        let step = self.steps.len();
        let servers = self.servers.entry(queue).or_insert_with(|| {
            self.server_count += count;
            self.server_count - count..self.server_count
        });
        let (turn, servers) = (servers.start + step % count, servers.clone());
        self.steps.push(Step { role, rate, seconds, servers, turn, next: Vec::new(), busy: 0.0 });
        self.draws.push(Draw { step, limit: queue.0, device: queue.1, amount: speed });
        step
    }

    fn add_watts(&mut self, step: usize, Spot { host, device }: Spot, purpose: Purpose, watts: f64) {
        self.draws.push(Draw { step, limit: Limit::power(host), device, amount: watts });
        self.watts.push((step, host, purpose, watts));
    }
}
