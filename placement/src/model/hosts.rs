//! Reading hosts and links.

use ripplestream_settings::{Result, Section};

use super::values::{self, required, unknown, whole, word};
use super::{Host, NetworkLink, Node, Power, Tier};

const MAX_DEVICES: usize = 100_000;
const TIERS: [(&str, Tier); 2] = [("edge", Tier::Edge), ("cloud", Tier::Cloud)];
const POWER_KEYS: [&str; 5] =
    ["idle_power", "busy_power", "radio_idle_power", "receive_power", "transmit_power"];

pub(super) struct Preset {
    pub name: &'static str,
    tier: Tier,
    clock: f64,
    cores: usize,
    /// In the order of `POWER_KEYS`.
    watts: [f64; 5],
}

/// From tables I and III of Amarasinghe et al. A busy processor's draw is theirs at 95%, scaled to 100%. Their
/// Pi 3B transmits on 704 mW, less than its idle radio takes; here sending costs it nothing, and saves nothing.
pub(super) const PRESETS: [Preset; 3] = [
    Preset {
        name: "pi-b",
        tier: Tier::Edge,
        clock: 0.7e9,
        cores: 1,
        watts: [1.577, 1.758, 0.942, 1.02061, 1.11238],
    },
    Preset {
        name: "pi-3b",
        tier: Tier::Edge,
        clock: 1.2e9,
        cores: 4,
        watts: [1.488, 2.1071, 0.7645, 0.8221, 0.7645],
    },
    Preset { name: "xeon", tier: Tier::Cloud, clock: 2.3e9, cores: 18, watts: [0.0; 5] },
];

pub(super) fn read(
    mut host_tables: Vec<Section>,
    mut link_tables: Vec<Section>,
) -> Result<(Vec<Host>, Vec<NetworkLink>)> {
    let mut hosts: Vec<Host> = host_tables.iter_mut().map(host).collect::<Result<_>>()?;
    let (mut links, joined): (Vec<NetworkLink>, Vec<_>) =
        link_tables.iter_mut().map(link).collect::<Result<_>>()?;
    let names: Vec<String> = hosts
        .iter()
        .map(|host| host.name.clone())
        .chain(links.iter().map(|link| link.name.clone()))
        .collect();
    for (index, section) in host_tables.iter().chain(&link_tables).enumerate() {
        if names[..index].contains(&names[index]) {
            return Err(section.fault("name", format!("another host or link is called {:?}", names[index])));
        }
    }
    for (index, (section, (joins, is_per_host))) in link_tables.iter().zip(joined).enumerate() {
        for name in &joins {
            let known = names.iter().map(String::as_str);
            let node = match names.iter().position(|known| known == name) {
                None => return Err(section.fault("joins", unknown("host or link", name, known))),
                Some(at) if at < hosts.len() => Node::Host(at),
                Some(at) => Node::Link(at - hosts.len()),
            };
            if node == Node::Link(index) {
                return Err(section.fault("joins", "a link cannot join itself"));
            }
            links[index].joins.push(node);
        }
        if is_per_host {
            links[index].owner =
                owner(&links[index].joins, &hosts).map_err(|it| section.fault("joins", it))?;
        }
    }
    let is_alone = hosts.len() == 1;
    for (index, (host, section)) in hosts.iter_mut().zip(&host_tables).enumerate() {
        let mut own = links.iter().filter(|link| link.joins.contains(&Node::Host(index))).peekable();
        if own.peek().is_none() && !is_alone {
            return Err(
                section.fault("name", format!("no link joins {:?}; add it to one's `joins`", host.name))
            );
        }
        if !own.any(|link| link.is_wireless) {
            if let Some(key) = POWER_KEYS[2..].iter().find(|key| section.has(key)) {
                let advice = "give one `wireless = true`, or leave out the radio";
                return Err(section.fault(key, format!("no wireless link joins {:?}; {advice}", host.name)));
            }
            host.power.radio_idle = 0.0;
        }
    }
    Ok((hosts, links))
}

/// The host whose several devices have a link each, if it joins these and is `per_host`.
fn owner(joins: &[Node], hosts: &[Host]) -> std::result::Result<Option<usize>, &'static str> {
    let is_fleet =
        |node: &Node| matches!(*node, Node::Host(it) if hosts[it].count > 1 && hosts[it].tier == Tier::Edge);
    match joins[0] {
        Node::Host(host) if hosts[host].count > 1 => Ok(Some(host)),
        Node::Host(_) if !joins.iter().any(is_fleet) => Ok(None),
        _ => Err("name first the host whose devices have this link each"),
    }
}

fn host(section: &mut Section) -> Result<Host> {
    let name = section.parsed("name", values::name)?;
    let presets: Vec<_> = PRESETS.iter().map(|preset| (preset.name, preset)).collect();
    let preset = section.parsed("preset", |text| word(text, "preset", &presets))?;
    let tier = section.parsed("tier", |text| word(text, "tier", &TIERS))?.or(preset.map(|it| it.tier));
    let count = section.get("count", whole(1..=MAX_DEVICES))?.unwrap_or(1);
    let clock = section.get("clock", values::clock)?.or(preset.map(|it| it.clock));
    let cores = section.get("cores", whole(1..=1024))?.or(preset.map(|it| it.cores)).unwrap_or(1);
    let threads = cores * section.get("threads", whole(1..=8))?.unwrap_or(1);
    let power = power(section, preset, threads)?;
    let power_limit = section.get("power_limit", values::power)?;
    section.finish("in a host")?;

    let name = required(section, "name", name, r#""gateway""#)?;
    let (tier, clock) =
        (required(section, "tier", tier, r#""edge""#)?, required(section, "clock", clock, r#""1.2 GHz""#)?);
    if TIERS.iter().any(|(word, other)| *word == name && *other != tier) {
        return Err(section.fault("name", format!("a host of the {} cannot be called {name:?}", tier.name())));
    }
    if power_limit == Some(0.0) {
        return Err(section.fault("power_limit", "give more than 0 W, or leave it out"));
    }
    if power_limit.is_some() && power.idle + power.per_thread == 0.0 {
        return Err(section.fault("power_limit", "it needs `idle_power` and `busy_power`"));
    }
    Ok(Host { name, preset: preset.map(|it| it.name), tier, count, clock, threads, power, power_limit })
}

fn power(section: &mut Section, preset: Option<&Preset>, threads: usize) -> Result<Power> {
    let mut given = [None; 5];
    for (index, key) in POWER_KEYS.iter().enumerate() {
        let usual = preset.map(|preset| preset.watts[index]).filter(|&watts| watts > 0.0);
        given[index] = section.get(key, values::power)?.or(usual);
    }
    // With half of the figures, work would seem to be free.
    for (key, partner) in [(0, 1), (1, 0), (2, 4), (3, 4)] {
        if given[key].is_some() && given[partner].is_none() {
            return Err(section.fault(POWER_KEYS[key], format!("give `{}` too", POWER_KEYS[partner])));
        }
    }
    let watts = |index: usize| given[index].unwrap_or(0.0);
    let added = |state: usize, rest: usize| match given[state].map_or(0.0, |whole| whole - watts(rest)) {
        extra if extra >= 0.0 => Ok(extra),
        _ => {
            let [state, rest] = [state, rest].map(|index| POWER_KEYS[index]);
            let message = format!("`{state}` includes `{rest}`, so it cannot be the smaller");
            Err(section.fault(if section.has(state) { state } else { rest }, message))
        }
    };
    Ok(Power {
        idle: watts(0),
        radio_idle: watts(2),
        per_thread: added(1, 0)? / threads as f64,
        receiving: added(3, 2)?,
        transmitting: added(4, 2)?,
    })
}

/// A link, with the names that it joins and whether each device has its own.
fn link(section: &mut Section) -> Result<(NetworkLink, (Vec<String>, bool))> {
    let name = section.parsed("name", values::name)?;
    let joins = Some(section.texts("joins")?).filter(|joins| !joins.is_empty());
    let bandwidth = section.get("bandwidth", values::bandwidth)?;
    let delay = section.get("delay", values::seconds)?.unwrap_or(0.0);
    let is_wireless = section.flag("wireless")?.unwrap_or(false);
    let is_per_host = section.flag("per_host")?.unwrap_or(false);
    section.finish("in a link")?;
    let name = required(section, "name", name, r#""uplink""#)?;
    let joins = required(section, "joins", joins, r#"["gateway", "server"]"#)?;
    let bandwidth = required(section, "bandwidth", bandwidth, r#""6 Mbit/s""#)?;
    Ok((
        NetworkLink { name, joins: Vec::new(), bandwidth, delay, is_wireless, owner: None },
        (joins, is_per_host),
    ))
}
