//! What each protocol allows in a topic, and what its wildcards mean.

use crate::{Error, Protocol, Result};

const MAX_KAFKA_TOPIC_BYTES: usize = 249;

impl Protocol {
    /// Fails, saying why, unless this is a topic or a pattern of topics.
    pub fn check_filter(self, filter: &str) -> Result<()> {
        let (separator, one, rest) = self.wildcards();
        let levels: Vec<&str> = filter.split(separator).collect();
        let has_good_wildcards = levels.iter().enumerate().all(|(place, &level)| {
            level == one
                || (level == rest && place + 1 == levels.len())
                || !(level.contains(one) || level.contains(rest))
        });
        let has_level = |foreign: &[&str]| filter.split(['/', '.']).any(|level| foreign.contains(&level));
        let (is_valid, rule) = match self {
            Self::Mqtt => (
                has_good_wildcards && !has_level(&["*", "**", ">"]),
                "in MQTT, + stands for one whole level and a last # for the rest, as in sensors/+/temperature \
                 or sensors/#",
            ),
            Self::Nats => (
                has_good_wildcards
                    && !has_level(&["#", "+"])
                    && !levels.contains(&"")
                    && !filter.contains(char::is_whitespace),
                "a NATS subject has words between dots, where * stands for one and a last > for the rest, as \
                 in sensors.>",
            ),
            Self::Kafka => (
                filter.chars().all(|c| c == '*' || suits_kafka(c)),
                "a Kafka topic has letters, digits, '.', '_' and '-', and * stands for any of them, as in \
                 sensors.*",
            ),
        };
        let is_plain = (1..=1024).contains(&filter.len())
            && !filter.contains(char::is_control)
            && filter.trim() == filter;
        match (is_plain, is_valid) {
            (true, true) => Ok(()),
            (true, false) => Err(Error::of(format!("{filter:?} is not a topic; {rule}"))),
            (false, _) => Err(Error::of(format!(
                "{filter:?} is not a topic; one has 1 to 1024 bytes, no control characters and no space at \
                 either end"
            ))),
        }
    }

    /// Whether a subscription to `filter` covers a topic.
    pub fn matches(self, filter: &str, topic: &str) -> bool {
        let filter = match self {
            Self::Kafka => return matches_stars(filter, topic),
            Self::Mqtt if topic.starts_with('$') && filter.starts_with(['+', '#']) => return false,
            Self::Mqtt => {
                let shared = filter.strip_prefix("$share/").and_then(|rest| rest.split_once('/'));
                shared.map_or(filter, |(_group, filter)| filter)
            }
            Self::Nats => filter,
        };
        let (separator, one, rest) = self.wildcards();
        let mut levels = topic.split(separator);
        for wanted in filter.split(separator) {
            match levels.next() {
                level if wanted == rest => return level.is_some() || self == Self::Mqtt,
                Some(level) if wanted == one || wanted == level => {}
                _ => return false,
            }
        }
        levels.next().is_none()
    }

    /// The topic for a stream: its name, after any prefix, with what the protocol forbids replaced.
    pub fn topic(self, prefix: Option<&str>, name: &str) -> String {
        let (separator, one, rest) = self.wildcards();
        let name = prefix.map_or(name.into(), |prefix| format!("{prefix}{separator}{name}"));
        match self {
            // Topics that start with $ are the broker's own.
            Self::Mqtt => match name.strip_prefix('$') {
                Some(rest) => format!("_{rest}").replace(['+', '#'], "_"),
                None => name.replace(['+', '#'], "_"),
            },
            Self::Nats => {
                let word = |word: &str| match word {
                    _ if ["", one, rest].contains(&word) => "_".into(),
                    _ => word.replace(char::is_whitespace, "_"),
                };
                let subject = name.split(separator).map(word).collect::<Vec<_>>().join(".");
                // Subjects that start with $ are the server's own commands.
                subject.strip_prefix('$').map_or(subject.clone(), |rest| format!("_{rest}"))
            }
            Self::Kafka if name.trim_matches(['.', '/']).is_empty() => "_".into(),
            Self::Kafka => {
                let name = name.replace('/', ".").replace(|c| !suits_kafka(c), "_");
                name[..name.len().min(MAX_KAFKA_TOPIC_BYTES)].into()
            }
        }
    }

    /// What separates levels, what stands for one, and what stands for the rest.
    fn wildcards(self) -> (char, &'static str, &'static str) {
        if self == Self::Mqtt { ('/', "+", "#") } else { ('.', "*", ">") }
    }
}

fn suits_kafka(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// Whether a pattern covers a text. `*` stands for any characters, and no other is special.
pub fn matches_stars(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}
