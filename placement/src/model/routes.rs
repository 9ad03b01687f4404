//! The quickest way between each two hosts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashSet};

use super::{Host, NetworkLink, Node};

/// Routes are chosen for an event of this many bytes.
const PACKET: f64 = 1500.0;

/// Which device of a host takes part in a hop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Sender,
    Receiver,
    /// The only one, of a host that passes events on.
    Relay,
}

/// The crossing of one link.
#[derive(Debug)]
pub(crate) struct Hop {
    pub link: usize,
    /// The limit on the bandwidth that it shares.
    pub limit: usize,
    /// Whose link it is, if each device has its own.
    pub owner: Option<End>,
    /// Whether it ends at a host of another tier than the last host on the route.
    pub changes_tier: bool,
    /// The hosts whose radios work, with the watts that this adds.
    pub radios: Vec<(usize, End, f64)>,
}

/// A queue that flows share: a link, and if that is full duplex, the side that they enter by.
pub(super) type Channel = (usize, Option<Node>);

type Neighbours = BTreeMap<Node, BTreeSet<Node>>;
type Routes = Vec<Vec<Option<Vec<Hop>>>>;

pub(super) fn find(hosts: &[Host], links: &[NetworkLink]) -> (Routes, Vec<Channel>) {
    let mut neighbours = Neighbours::new();
    for (index, link) in links.iter().enumerate() {
        for &node in &link.joins {
            neighbours.entry(Node::Link(index)).or_default().insert(node);
            neighbours.entry(node).or_default().insert(Node::Link(index));
        }
    }
    let mut channels = Vec::new();
    let mut hop = |path: &[Node], at: usize| {
        let Node::Link(index) = path[at] else { return None };
        let link = &links[index];
        let is_duplex = !link.is_wireless && neighbours[&path[at]].len() == 2;
        let channel = (index, is_duplex.then_some(path[at - 1]));
        let number = channels.iter().position(|known| *known == channel).unwrap_or_else(|| {
            channels.push(channel);
            channels.len() - 1
        });
        let end = |at: usize| match at {
            0 => End::Sender,
            _ if at == path.len() - 1 => End::Receiver,
            _ => End::Relay,
        };
        let mut radios = Vec::new();
        if let (true, Node::Host(host)) = (link.is_wireless, path[at - 1]) {
            radios.push((host, end(at - 1), hosts[host].power.transmitting));
        }
        if let (true, Node::Host(host)) = (link.is_wireless, path[at + 1]) {
            radios.push((host, end(at + 1), hosts[host].power.receiving));
        }
        let owner =
            link.owner.map(|owner| end(if path[at - 1] == Node::Host(owner) { at - 1 } else { at + 1 }));
        let tier = |node: &Node| if let Node::Host(host) = *node { Some(hosts[host].tier) } else { None };
        let changes_tier =
            tier(&path[at + 1]).is_some_and(|it| Some(it) != path[..at].iter().rev().find_map(tier));
        Some(Hop { link: index, limit: 2 * hosts.len() + number, owner, changes_tier, radios })
    };
    let mut hops = |path: Vec<Node>| (0..path.len()).filter_map(|at| hop(&path, at)).collect();
    let routes = (0..hosts.len()).map(|start| {
        paths(start, hosts, links, &neighbours).into_iter().map(|path| path.map(&mut hops)).collect()
    });
    (routes.collect(), channels)
}

/// Dijkstra's search from one host. The path back to it leads to another of its devices.
fn paths(
    start: usize,
    hosts: &[Host],
    links: &[NetworkLink],
    neighbours: &Neighbours,
) -> Vec<Option<Vec<Node>>> {
    let (mut found, mut seen) = (vec![None; hosts.len()], HashSet::new());
    let mut open = BinaryHeap::from([Reverse((0, vec![Node::Host(start)]))]);
    while let Some(Reverse((picoseconds, path))) = open.pop() {
        let here = path[path.len() - 1];
        let owner = if let Node::Link(link) = here { links[link].owner.map(Node::Host) } else { None };
        let is_leaving = path.len() == 1 || (path.len() == 2 && owner == Some(path[0]));
        if !seen.insert((here, is_leaving)) {
            continue;
        }
        if let (Node::Host(host), false) = (here, is_leaving) {
            let is_single = hosts[host].count == 1;
            found[host] = (host != start || !is_single).then(|| path.clone());
            if host == start || !is_single {
                continue;
            }
        }
        // A device's own link leads from it or to it, and never past it.
        let is_onward = |next: &&Node| owner.is_none_or(|owner| (**next == owner) != is_leaving);
        for &next in neighbours.get(&here).into_iter().flatten().filter(is_onward) {
            let seconds =
                if let Node::Link(it) = next { links[it].delay + PACKET / links[it].bandwidth } else { 0.0 };
            open.push(Reverse((picoseconds + 1 + (seconds * 1e12) as u128, [&path[..], &[next]].concat())));
        }
    }
    found
}
