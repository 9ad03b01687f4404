//! What the trials showed, which of them meets the goal, and how that is printed.

use std::collections::BTreeMap;
use std::fmt;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Deviation;
use crate::series::Bound;
use crate::stats::{count, percent, saved, short, size};

/// A trial is printed with at most this many of its columns.
const SHOWN_COLUMNS: usize = 6;

/// The outcome of tuning. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// From the tightest setting to the loosest.
    pub trials: Vec<Trial>,
    /// The rows or frames in the sample.
    pub items: u64,
    /// The sample's share of the input, from 0 to 1. It is not known of frames from an iterator that goes on.
    pub share: Option<f64>,
    /// The size of all of the input or, without a `share`, of the sample.
    pub bytes_in: u64,
    /// The size that was asked for, in bytes.
    pub size: Option<u64>,
    noun: &'static str,
}

/// What one setting saves and changes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// What was tried.
    pub settings: Settings,
    /// The size of a store of all of the input. Unless the sample is all of it, this is an estimate.
    pub bytes: u64,
    /// The same for each window that was tried. The settings have the cheapest.
    pub bytes_by_window: BTreeMap<usize, u64>,
    /// The share of streamlets or frames that became links, from 0 to 1.
    pub linked: f64,
    /// The errors in the sample: of each column that has a bound, or of `block mean`.
    #[serde(serialize_with = "as_map")]
    pub errors: Vec<(String, Deviation)>,
    /// What the [`Judge`](super::Judge) said, if there is one.
    pub same_answer: Option<bool>,
}

/// The settings that vary between trials. It displays as flags of `ingest`, quoted for a shell.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The bound of each column that has one.
    pub error: Vec<(String, Bound)>,
    /// The number of values in a streamlet.
    pub window: Option<usize>,
    /// The limit of the picture check, under `guarded`.
    pub block_limit: Option<u8>,
    /// The greatest distance between signatures, under `semantic`.
    pub threshold: Option<f64>,
}

fn as_map<S: Serializer>(pairs: &[(String, Deviation)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, errors)| (name, errors)))
}

impl Tuning {
    pub(super) fn new(
        noun: &'static str,
        items: u64,
        share: Option<f64>,
        bytes_in: u64,
        size: Option<u64>,
    ) -> Self {
        Self { trials: Vec::new(), items, share, bytes_in, size, noun }
    }

    /// The trial that meets the goal best. There is none without a goal, or if none meets it.
    ///
    /// For a size that is the tightest setting that fits. For a judge it is the smallest of those before the
    /// first that changed the answer, since a looser one that happens to agree again is luck.
    pub fn recommended(&self) -> Option<&Trial> {
        let mut safe = self.trials.iter().take_while(|trial| trial.same_answer != Some(false));
        match self.size {
            Some(size) => safe.find(|trial| trial.bytes <= size),
            None => safe.filter(|trial| trial.same_answer.is_some()).min_by_key(|trial| trial.bytes),
        }
    }

    /// The first trial that fits the size or changes the answer. The best setting lies just before it.
    pub(super) fn frontier(&self) -> Option<usize> {
        let fits = |trial: &Trial| self.size.is_some_and(|size| trial.bytes <= size);
        self.trials.iter().position(|trial| fits(trial) || trial.same_answer == Some(false))
    }

    /// What the trials were run on.
    fn heading(&self) -> String {
        let (items, bytes) = (count(self.items, self.noun), size(self.bytes_in));
        match self.share {
            Some(1.0) => format!("tried on all {items}, which take {bytes}"),
            Some(share) => format!(
                "tried on {items}, {}% of the input; sizes are estimates for all {bytes}",
                short((100.0 * share).min(99.0), 2)
            ),
            None => format!("tried on the first {items}, which take {bytes}"),
        }
    }

    /// The recommendation, or why there is none.
    fn verdict(&self) -> String {
        let is_judged = self.trials.iter().any(|trial| trial.same_answer.is_some());
        let goal = match (self.size, is_judged) {
            (None, false) => return "for a recommendation, give a goal such as --size 5%".into(),
            (None, true) => "keeps the answer".into(),
            (Some(bytes), false) => format!("fits in {}", size(bytes)),
            (Some(bytes), true) => format!("fits in {} and keeps the answer", size(bytes)),
        };
        match (self.recommended(), self.size) {
            (Some(trial), Some(_)) => format!("recommended, as the tightest that {goal}: {}", trial.settings),
            (Some(trial), None) => format!("recommended, as the smallest that {goal}: {}", trial.settings),
            (None, _) => format!("no setting that was tried {goal}"),
        }
    }

    fn cells(&self, trial: &Trial) -> Vec<Vec<(&'static str, String)>> {
        let Settings { error, window, block_limit, threshold } = &trial.settings;
        let mut figures = vec![
            ("stored", size(trial.bytes)),
            ("saved", saved(self.bytes_in, trial.bytes)),
            ("linked", percent(trial.linked)),
        ];
        figures.extend(
            trial.same_answer.map(|is_same| ("answer", if is_same { "same" } else { "changed" }.into())),
        );
        figures.extend(window.map(|window| ("window", window.to_string())));
        let line = |column: &str, errors: Deviation| {
            let bound =
                error.iter().find(|(name, _)| name == column).map_or(Bound::EXACT, |(_, bound)| *bound);
            let mut cells = match (block_limit, threshold) {
                (Some(limit), _) => vec![("block limit", limit.to_string())],
                (_, Some(threshold)) => vec![("threshold", threshold.to_string())],
                _ => vec![("column", column.escape_debug().to_string()), ("bound", spell(bound))],
            };
            let Deviation { worst, mean, bias, .. } = errors;
            cells.extend([("worst", short(worst, 3)), ("mean", short(mean, 2)), ("bias", short(bias, 2))]);
            cells
        };
        let shown = trial.errors.iter().take(SHOWN_COLUMNS);
        let mut lines: Vec<_> = shown.map(|(column, errors)| line(column, *errors)).collect();
        match trial.errors.len() {
            0 => lines.push(line("(lossless)", Deviation::default())),
            1..=SHOWN_COLUMNS => {}
            all => lines.push(vec![("column", format!("(and {} more)", all - SHOWN_COLUMNS))]),
        }
        let blank = figures.iter().map(|(title, _)| (*title, String::new())).collect();
        let starts = [figures].into_iter().chain(std::iter::repeat(blank));
        starts.zip(lines).map(|(start, rest)| [start, rest].concat()).collect()
    }
}

impl Trial {
    pub(super) fn scaled(mut self, scale: f64) -> Self {
        for bytes in self.bytes_by_window.values_mut().chain([&mut self.bytes]) {
            *bytes = (*bytes as f64 * scale).round() as u64;
        }
        self
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let recommended = self.recommended().map(|trial| &trial.settings);
        let mut lines = Vec::new();
        for trial in &self.trials {
            let marks = [recommended == Some(&trial.settings)].into_iter().chain(std::iter::repeat(false));
            lines.extend(marks.zip(self.cells(trial)));
        }
        let titles =
            lines.iter().take(1).flat_map(|(_, cells)| cells).map(|&(title, _)| (title, title.into()));
        lines.insert(0, (false, titles.collect()));
        let width = |place: usize| {
            lines.iter().filter_map(|(_, cells)| Some(cells.get(place)?.1.chars().count())).max()
        };
        let widths: Vec<usize> = (0..).map_while(width).collect();

        writeln!(f, "{}\n", self.heading())?;
        for (is_recommended, cells) in &lines {
            let padded = cells.iter().zip(&widths).map(|((title, text), width)| match *title {
                "column" => format!("{text:<width$}"),
                _ => format!("{text:>width$}"),
            });
            let mark = if *is_recommended { '*' } else { ' ' };
            writeln!(f, "{mark} {}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        if self.noun == "frame" {
            write!(f, "\nerrors are of the means of 8x8 blocks, out of 255, and include the codec's")?;
        }
        write!(f, "\n{}", self.verdict())
    }
}

impl Serialize for Tuning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { trials, items, share, bytes_in, size, .. } = self;
        let recommended = self.recommended();
        let figures = json!({
            "items": items,
            "share": share,
            "bytes_in": bytes_in,
            "size": size,
            "trials": trials,
            "recommended": recommended,
        });
        figures.serialize(serializer)
    }
}

/// Without the hundreds of zeros that a very small or large bound would have.
fn spell(bound: Bound) -> String {
    match bound {
        Bound::Absolute(error) => short(error, 17),
        _ => bound.to_string(),
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = |(column, bound): &(String, Bound)| {
            let text = format!("{column}={}", spell(*bound));
            let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "=%._-".contains(c));
            if is_plain {
                format!("--error {text}")
            } else {
                format!("--error '{}'", text.replace('\'', r"'\''"))
            }
        };
        let mut flags: Vec<String> = self.error.iter().map(bound).collect();
        flags.extend(self.window.map(|window| format!("--window {window}")));
        flags.extend(self.block_limit.map(|limit| format!("--block-limit {limit}")));
        flags.extend(self.threshold.map(|threshold| format!("--preset semantic --threshold {threshold}")));
        f.write_str(&flags.join(" "))
    }
}

/// The keys are the keywords of Python's writes, and of the agent's configuration.
impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if let Some(window) = self.window {
            let entry = |(column, bound): &(String, Bound)| match bound {
                Bound::Absolute(error) => (column.clone(), json!(error)),
                _ => (column.clone(), json!(bound.to_string())),
            };
            map.serialize_entry("error", &Value::Object(self.error.iter().map(entry).collect()))?;
            map.serialize_entry("window", &window)?;
        }
        if let Some(limit) = self.block_limit {
            map.serialize_entry("block_limit", &limit)?;
        }
        if let Some(threshold) = self.threshold {
            map.serialize_entry("preset", "semantic")?;
            map.serialize_entry("threshold", &threshold)?;
        }
        map.end()
    }
}
