//! What hosts and links can bear: the paper's resource constraints.

use ripplestream_settings::{Result, Section};
use serde::Serialize;

use super::routes::Channel;
use super::{Host, NetworkLink, Node, values};

/// What a limit is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    /// A device's cycles a second.
    Cpu,
    /// A link's bytes a second.
    Bandwidth,
    /// A device's watts.
    Power,
}

/// A model lists each host's CPU and power, and then the channels.
#[derive(Debug)]
pub(crate) struct Limit {
    pub resource: Resource,
    /// Of the host or the link.
    pub name: String,
    /// Of a link that is full duplex, the name of the side that sends.
    pub side: Option<String>,
    /// The host whose several devices have this limit each.
    pub owner: Option<usize>,
    /// What a device that is in use takes at rest.
    pub floor: f64,
    /// Infinite for a host with no power limit.
    pub capacity: f64,
    pub hardness: f64,
}

impl Limit {
    pub fn cpu(host: usize) -> usize {
        2 * host
    }

    pub fn power(host: usize) -> usize {
        2 * host + 1
    }

    /// What tasks may add to the floor, with a margin for rounding.
    pub fn room(&self) -> f64 {
        self.hardness * self.capacity * (1.0 + 1e-9) - self.floor
    }
}

pub(super) fn gather(
    hardness: Option<Section>,
    hosts: &[Host],
    links: &[NetworkLink],
    channels: &[Channel],
) -> Result<Vec<Limit>> {
    let mut shares = [1.0; 3];
    if let Some(mut section) = hardness {
        for (share, key) in shares.iter_mut().zip(["cpu", "bandwidth", "power"]) {
            *share = section.get(key, values::ratio)?.unwrap_or(1.0);
            if *share > 10.0 {
                return Err(section.fault(key, r#"give a share of at most 10, such as 0.8 or "80%""#));
            }
        }
        section.finish("under [hardness]")?;
    }
    let limit = |resource: Resource, name: &str, owner, capacity| {
        let hardness = shares[resource as usize];
        Limit { resource, name: name.into(), side: None, owner, floor: 0.0, capacity, hardness }
    };
    let mut limits = Vec::new();
    for (index, host) in hosts.iter().enumerate() {
        let owner = (host.count > 1).then_some(index);
        limits.push(limit(Resource::Cpu, &host.name, owner, host.clock * host.threads as f64));
        let power = limit(Resource::Power, &host.name, owner, host.power_limit.unwrap_or(f64::INFINITY));
        limits.push(Limit { floor: host.power.idle + host.power.radio_idle, ..power });
    }
    for &(link, side) in channels {
        let side = side.map(|side| match side {
            Node::Host(host) => hosts[host].name.clone(),
            Node::Link(link) => links[link].name.clone(),
        });
        let NetworkLink { name, owner, bandwidth, .. } = &links[link];
        limits.push(Limit { side, ..limit(Resource::Bandwidth, name, *owner, *bandwidth) });
    }
    Ok(limits)
}
