//! Small random models, and the paper's equations for them, written without the planner's help.
//!
//! Two edge hosts share a wireless medium, from which a full-duplex WAN leads to a cloud host.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream_placement::Objective;

const CLOUD: usize = 2;
const RATE: f64 = 100.0;
const SIZE: f64 = 1000.0;
const DELAYS: [f64; 2] = [0.0002, 0.005];
/// A device draws 1 W and its radio 0.5 W at rest. These are what full use of the rest adds.
const RESTING: f64 = 1.5;
const BUSY: f64 = 2.0;
const RECEIVING: f64 = 0.25;
const TRANSMITTING: f64 = 1.0;

struct Host {
    count: usize,
    clock: f64,
    power_limit: f64,
}

struct Task {
    inputs: Vec<usize>,
    /// At the edge, and in the cloud.
    cycles: [f64; 2],
    selectivity: f64,
    productivity: f64,
    not_on: Option<usize>,
}

/// The first task is the source, and the last the sink.
pub struct Case {
    hosts: [Host; 3],
    tasks: Vec<Task>,
    /// Of the medium and the WAN, in bytes a second.
    bandwidths: [f64; 2],
    hardness: f64,
    has_neighbourhood: bool,
}

impl Case {
    pub fn new(seed: u64, tasks: usize) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let hosts = [3, 1, 2].map(|most| Host {
            count: random.random_range(1..=most).max(most - 1),
            clock: random.random_range(4e8..1e9),
            power_limit: random.random_range(3.0..4.5),
        });
        let mut all: Vec<Task> = Vec::new();
        for index in 0..tasks {
            let is_unread = |task: usize| !all.iter().any(|other| other.inputs.contains(&task));
            let mut inputs: Vec<usize> =
                (0..index).filter(|&it| index == tasks - 1 && is_unread(it)).collect();
            if inputs.is_empty() && index > 0 {
                inputs.push(random.random_range(index.saturating_sub(2)..index));
                inputs.extend((inputs[0] > 0 && random.random_bool(0.2)).then_some(0));
            }
            let is_operator = index > 0 && index < tasks - 1;
            let mut ratio = || if is_operator { random.random_range(0.4..1.4) } else { 1.0 };
            let (selectivity, productivity) = (ratio(), ratio());
            let cycles = [random.random_range(1e5..5e6), random.random_range(1e5..4e6)];
            let not_on = (is_operator && random.random_bool(0.3)).then(|| random.random_range(1..3));
            all.push(Task { inputs, cycles, selectivity, productivity, not_on });
        }
        let bandwidths =
            [random.random_range(200_000..900_000), random.random_range(50_000..300_000)].map(f64::from);
        let hardness = random.random_range(0.8..1.0);
        Self { hosts, tasks: all, bandwidths, hardness, has_neighbourhood: random.random_bool(0.2) }
    }

    /// `source` has further keys for the source.
    pub fn text(&self, source: &str) -> String {
        let Self { bandwidths: [air, wan], hardness, .. } = self;
        let mut text =
            format!("hardness = {{ cpu = {hardness}, bandwidth = {hardness}, power = {hardness} }}\n");
        for (index, Host { count, clock, power_limit }) in self.hosts.iter().enumerate() {
            text += &format!("[[host]]\nname = 'h{index}'\ncount = {count}\nclock = '{clock} Hz'\n");
            text += &match index {
                CLOUD => "tier = 'cloud'\n".into(),
                _ => format!(
                    "tier = 'edge'\nidle_power = '1 W'\nbusy_power = '3 W'\nradio_idle_power = '0.5 W'\n\
                     receive_power = '0.75 W'\ntransmit_power = '1.5 W'\npower_limit = '{power_limit} W'\n"
                ),
            };
        }
        text += &format!(
            "[[link]]\nname = 'air'\njoins = ['h0', 'h1']\nwireless = true\nbandwidth = '{air} B/s'\ndelay = '0.2 ms'\n\
             [[link]]\nname = 'wan'\njoins = ['air', 'lan']\nbandwidth = '{wan} B/s'\ndelay = '5 ms'\n\
             [[link]]\nname = 'lan'\njoins = 'h2'\nbandwidth = '1 GB/s'\n"
        );
        for (index, Task { inputs, cycles: [edge, cloud], selectivity, productivity, not_on }) in
            self.tasks.iter().enumerate()
        {
            let inputs: Vec<_> = inputs.iter().map(|input| format!("t{input}")).collect();
            let reach = u8::from(self.has_neighbourhood);
            text += &match index {
                0 => format!(
                    "[[source]]\nrate = '{RATE}/s'\nsize = {SIZE}\nneighbourhood = {reach}\n{source}\n"
                ),
                _ if index == self.tasks.len() - 1 => format!("[[sink]]\ninput = {inputs:?}\n"),
                _ => format!(
                    "[[operator]]\ninput = {inputs:?}\nselectivity = {selectivity}\nproductivity = {productivity}\n"
                ),
            };
            text += &format!("name = 't{index}'\ncycles = {{ edge = {edge}, cloud = {cloud} }}\n");
            text += &not_on.map_or(String::new(), |host| format!("not_on = 'h{host}'\n"));
        }
        text
    }

    /// The least value of each objective over every placement, if any is feasible.
    pub fn optima(&self) -> Option<[f64; 3]> {
        let devices: Vec<_> =
            (0..3).flat_map(|host| (0..self.hosts[host].count).map(move |it| (host, it))).collect();
        let placement = |number: usize| -> Vec<_> {
            (0..self.tasks.len() as u32)
                .map(|task| devices[number / devices.len().pow(task) % devices.len()])
                .collect()
        };
        let feasible =
            (0..devices.len().pow(self.tasks.len() as u32)).filter_map(|it| self.values(&placement(it)));
        feasible.reduce(|a, b| [0, 1, 2].map(|objective| a[objective].min(b[objective])))
    }

    /// Each objective's value, indexed by [`Objective`], if the tasks may run on these hosts and devices.
    pub fn values(&self, places: &[(usize, usize)]) -> Option<[f64; 3]> {
        if places[0].0 == CLOUD || places[places.len() - 1].0 != CLOUD {
            return None;
        }
        let (mut cycles, mut watts) = ([[0.0; 3]; 3], [[0.0; 3]; 3]);
        let (mut air, mut wan, mut seconds) = (0.0, [0.0; 2], 0.0);
        let mut outputs: Vec<(f64, f64)> = Vec::new();
        for (index, (task, &(host, device))) in self.tasks.iter().zip(places).enumerate() {
            let is_near = self.has_neighbourhood && task.inputs.contains(&0) && index < places.len() - 1;
            if task.not_on == Some(host) || (is_near && places[index] != places[0]) {
                return None;
            }
            let (mut rate, mut bytes) = if index == 0 { (RATE, RATE * SIZE) } else { (0.0, 0.0) };
            for &input in &task.inputs {
                let ((events, size), (from, sender)) = (outputs[input], places[input]);
                (rate, bytes) = (rate + events, bytes + events * size);
                if places[input] == places[index] {
                    continue;
                }
                if from == CLOUD || host == CLOUD {
                    seconds += size / 1e9;
                }
                if from != CLOUD || host != CLOUD {
                    (air, seconds) = (air + events * size, seconds + DELAYS[0] + size / self.bandwidths[0]);
                    watts[from][sender] += TRANSMITTING * events * size / self.bandwidths[0];
                    watts[host][device] += RECEIVING * events * size / self.bandwidths[0];
                }
                if (from == CLOUD) != (host == CLOUD) {
                    wan[usize::from(from == CLOUD)] += events * size;
                    seconds += DELAYS[1] + size / self.bandwidths[1];
                }
            }
            let work = task.cycles[usize::from(host == CLOUD)] / self.hosts[host].clock;
            seconds += work;
            cycles[host][device] += rate * work;
            watts[host][device] += BUSY * rate * work;
            outputs.push((rate * task.selectivity, bytes / rate * task.productivity));
        }
        let mut energy = 0.0;
        let mut shares =
            vec![air / self.bandwidths[0], wan[0] / self.bandwidths[1], wan[1] / self.bandwidths[1]];
        for (host, device) in places.iter().copied().collect::<std::collections::BTreeSet<_>>() {
            shares.push(cycles[host][device]);
            if host != CLOUD {
                shares.push((RESTING + watts[host][device]) / self.hosts[host].power_limit);
                energy += (RESTING + watts[host][device]) / RATE;
            }
        }
        let mut values = [0.0; 3];
        values[Objective::Latency as usize] = 1e3 * seconds;
        values[Objective::Wan as usize] = wan[0] + wan[1];
        values[Objective::Energy as usize] = 1e3 * energy;
        shares.iter().all(|&share| share <= self.hardness).then_some(values)
    }
}
