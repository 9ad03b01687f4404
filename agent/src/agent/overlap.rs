//! Subscriptions to one broker whose topics overlap.
//!
//! The broker sends such a message on each of them. The oldest keeps it, since only that is sure to have been there
//! when the message was published. It is stored with the settings of the one that spells out most of its topic.

use std::path::Path;

use ripplestream_brokers::{Gap, Protocol};
use ripplestream_errors::Result;

use super::config::{Inlet, Origin};
use super::frames;

/// The sources' names, those that were configured first coming first. It logs a gap for each session that is left.
pub(super) fn seniority(
    folder: &Path,
    sources: &[Inlet],
    note_gap: impl Fn(&str, Gap) -> Result<()>,
) -> Result<Vec<String>> {
    let path = folder.join("sources");
    let before: Vec<String> = frames::load(&path)?.pop().unwrap_or_default();
    let mut ranked: Vec<&Inlet> = sources.iter().collect();
    ranked.sort_by_key(|source| {
        (
            before.iter().position(|name| *name == source.name).unwrap_or(usize::MAX),
            std::cmp::Reverse(source.narrowness()),
        )
    });
    let names: Vec<String> = ranked.into_iter().map(|source| source.name.clone()).collect();
    if names != before {
        for former in before.iter().filter(|former| !names.contains(former)) {
            let is_new = |source: &&Inlet| !before.contains(&source.name);
            if sources.iter().filter(is_new).any(|source| source.leaves_session_of(former)) {
                let reason =
                    "the topic has changed, so what the broker held for the former one is not read".into();
                note_gap(former, Gap { place: former.clone(), reason, messages: None })?;
            }
        }
        frames::replace(&path, &names)?;
    }
    Ok(names)
}

/// The source whose settings apply to a message that came through the one of this name. If that has left the
/// configuration since, any other that reads the topic stands in.
pub(super) fn settings_for<'a>(sources: &'a [Inlet], name: &str, topic: &str) -> Option<&'a Inlet> {
    let own = sources.iter().find(|source| source.name == name);
    let rivals =
        sources.iter().filter(|other| other.reads(topic) && own.is_none_or(|own| own.shares_broker(other)));
    rivals.rev().max_by_key(|source| source.narrowness()).or(own)
}

impl Inlet {
    pub(super) fn reads(&self, topic: &str) -> bool {
        matches!(&self.origin, Origin::Broker { broker, filter, .. } if broker.protocol().matches(filter, topic))
    }

    pub(super) fn shares_broker(&self, other: &Self) -> bool {
        match (&self.origin, &other.origin) {
            (Origin::Broker { broker, .. }, Origin::Broker { broker: theirs, .. }) => {
                std::ptr::eq(self, other) || broker.to_string() == theirs.to_string()
            }
            _ => false,
        }
    }

    /// Whether it reads an MQTT broker in another session than the source of this name did.
    fn leaves_session_of(&self, former: &str) -> bool {
        let Origin::Broker { broker, client: None, .. } = &self.origin else { return false };
        broker.protocol() == Protocol::Mqtt && former.starts_with(&format!("{broker} "))
    }

    fn narrowness(&self) -> (usize, bool) {
        let filter = if let Origin::Broker { filter, .. } = &self.origin { filter.as_str() } else { "" };
        (filter.matches(|c| !"+#*>".contains(c)).count(), !filter.ends_with(['#', '>']))
    }
}
