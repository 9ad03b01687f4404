//! What the trials showed, which of them meets the goal, and how that is printed.

use std::collections::BTreeMap;
use std::fmt;

use ripplestream_errors::Spelling;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Scope, Settings};
use crate::Deviation;
use crate::text::{count, percent, saved, short, size};

/// A trial is printed with at most this many of its columns.
const SHOWN_COLUMNS: usize = 6;

/// The outcome of tuning. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// From the tightest setting to the loosest.
    pub trials: Vec<Trial>,
    /// Other ways to store the data under its own limit, such as with another encoder.
    pub alternatives: Vec<Alternative>,
    /// The rows, frames or items in the sample.
    pub items: u64,
    /// The sample's share of the input, from 0 to 1. It is not known of frames from an iterator that goes on.
    pub share: Option<f64>,
    /// The size of all of the input or, without a `share`, of the sample.
    pub bytes_in: u64,
    /// The size that was asked for, in bytes.
    pub size: Option<u64>,
    noun: &'static str,
    note: Option<&'static str>,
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
    /// The share of streamlets, frames or items that became links, from 0 to 1.
    pub linked: f64,
    /// The errors in the sample: of each column that has a bound, of `block mean`, or of `item`.
    #[serde(serialize_with = "as_map")]
    pub errors: Vec<(String, Deviation)>,
    /// What the [`Judge`](super::Judge) said, if there is one.
    pub same_answer: Option<bool>,
    /// Tells a trial without errors from one whose errors cannot be measured.
    #[serde(skip)]
    pub(super) is_lossless: bool,
}

/// What a way to store the data costs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Alternative {
    /// What was tried.
    pub settings: Settings,
    /// As in a [`Trial`].
    pub bytes: u64,
    /// How long all of the input would take on this machine.
    pub seconds: f64,
    /// How far the sample moved on average.
    pub mean_error: f64,
}

fn as_map<S: Serializer>(pairs: &[(String, Deviation)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, errors)| (name, errors)))
}

impl Tuning {
    pub(super) fn new(scope: &Scope, items: u64, size: Option<u64>) -> Self {
        let Scope { noun, note, bytes_in, share, .. } = *scope;
        Self { trials: Vec::new(), alternatives: Vec::new(), items, share, bytes_in, size, noun, note }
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
    pub fn heading(&self) -> String {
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

    /// A line for each alternative.
    pub fn alternative_lines(&self, spelling: Spelling) -> Vec<String> {
        let line = |Alternative { settings, bytes, seconds, mean_error }: &Alternative| {
            let (bytes, seconds, error) = (size(*bytes), short(*seconds, 2), short(*mean_error, 2));
            format!("{bytes:>9} in {seconds} s, with a mean error of {error}: {}", settings.spelled(spelling))
        };
        self.alternatives.iter().map(line).collect()
    }

    /// The recommendation, or why there is none.
    pub fn verdict(&self, spelling: Spelling) -> String {
        let is_judged = self.trials.iter().any(|trial| trial.same_answer.is_some());
        let goal = match (self.size, is_judged) {
            (None, false) => return spelling.of("for a recommendation, give a goal such as --size=5%"),
            (None, true) => "keeps the answer".into(),
            (Some(bytes), false) => format!("fits in {}", size(bytes)),
            (Some(bytes), true) => format!("fits in {} and keeps the answer", size(bytes)),
        };
        match (self.recommended(), self.size) {
            (Some(trial), Some(_)) => {
                format!("recommended, as the tightest that {goal}: {}", trial.settings.spelled(spelling))
            }
            (Some(trial), None) => {
                format!("recommended, as the smallest that {goal}: {}", trial.settings.spelled(spelling))
            }
            (None, _) => format!("no setting that was tried {goal}"),
        }
    }

    /// The table, with its titles first. Each line starts with a mark, which the recommended trial has.
    pub fn table(&self) -> Vec<Vec<String>> {
        let recommended = self.recommended().map(|trial| &trial.settings);
        let mut table = Vec::new();
        for trial in &self.trials {
            let mut own = self.figures(trial);
            own.insert(
                0,
                (String::new(), if recommended == Some(&trial.settings) { "*" } else { "" }.into()),
            );
            for errors in error_lines(trial) {
                let cells = || own.iter().chain(&errors);
                if table.is_empty() {
                    table.push(cells().map(|(title, _)| title.clone()).collect());
                }
                table.push(cells().map(|(_, text)| text.clone()).collect());
                own.iter_mut().for_each(|(_, text)| text.clear());
            }
        }
        table
    }

    /// What stands once for each trial.
    fn figures(&self, trial: &Trial) -> Vec<Cell> {
        let mut figures = vec![
            cell("stored", size(trial.bytes)),
            cell("saved", saved(self.bytes_in, trial.bytes)),
            cell("linked", percent(trial.linked)),
        ];
        figures.extend(
            trial.same_answer.map(|is_same| cell("answer", if is_same { "same" } else { "changed" })),
        );
        figures.extend(trial.settings.numbers().map(|(key, number)| cell(&key.replace('_', " "), number)));
        figures
    }
}

/// A title, and the text under it.
type Cell = (String, String);

fn cell(title: &str, text: impl Into<String>) -> Cell {
    (title.into(), text.into())
}

/// A line for each column or measure of a trial.
fn error_lines(trial: &Trial) -> Vec<Vec<Cell>> {
    let line = |column: &str, Deviation { worst, mean, bias, .. }: Deviation| {
        let mut cells = Vec::new();
        if let Some(bound) = trial.settings.limit_of(column) {
            cells.extend([cell("column", column.escape_debug().to_string()), cell("bound", bound)]);
        }
        cells.extend([
            cell("worst", short(worst, 3)),
            cell("mean", short(mean, 2)),
            cell("bias", short(bias, 2)),
        ]);
        cells
    };
    let shown = trial.errors.iter().take(SHOWN_COLUMNS);
    let mut lines: Vec<_> = shown.map(|(column, errors)| line(column, *errors)).collect();
    match trial.errors.len() {
        0 if trial.is_lossless => lines.push(line("(lossless)", Deviation::default())),
        0 => lines.push(["worst", "mean", "bias"].map(|title| cell(title, "?")).into()),
        1..=SHOWN_COLUMNS => {}
        all => lines.push(vec![cell("column", format!("(and {} more)", all - SHOWN_COLUMNS))]),
    }
    lines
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
        let mut table = self.table();
        let marks = Vec::from_iter(table.iter_mut().map(|line| line.remove(0)));
        writeln!(f, "{}\n", self.heading())?;
        for (mark, line) in
            marks.iter().zip(crate::text::aligned(&table, |place| table[0][place] == "column"))
        {
            writeln!(f, "{mark:1} {line}")?;
        }
        for (number, line) in self.alternative_lines(Spelling::Flag).iter().enumerate() {
            writeln!(f, "{}{line}", if number == 0 { "\n" } else { "" })?;
        }
        self.note.iter().try_for_each(|note| write!(f, "\n{note}"))?;
        write!(f, "\n{}", self.verdict(Spelling::Flag))
    }
}

impl Serialize for Tuning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { trials, alternatives, items, share, bytes_in, size, .. } = self;
        let recommended = self.recommended();
        let figures = json!({
            "items": items,
            "share": share,
            "bytes_in": bytes_in,
            "size": size,
            "trials": trials,
            "alternatives": alternatives,
            "recommended": recommended,
        });
        figures.serialize(serializer)
    }
}
