//! Telling a table's header from the titles above it and the units below it.

use ripplestream_cells::is_time_name;

use super::ReadOptions;
use super::dialect::Dialect;
use super::records::at_line;
use super::sample::{Class, Line, SAMPLE_LINES, Sample, commonest};
use crate::Result;

/// The most lines of units and the like that may lie between the header and the data.
const MAX_UNIT_LINES: usize = 8;

impl Dialect {
    pub fn find_header(&mut self, sample: &Sample, options: &ReadOptions) -> Result<()> {
        let (content, profile) = (sample.content(), Profile::of(sample));
        let first_data = content.iter().position(|line| profile.is_data(line));
        let (above, data) = (&content[..first_data.unwrap_or(0)], first_data.map(|first| content[first]));
        let header = match (options.header, data) {
            (Some(0), _) => None,
            (Some(number), _) => {
                let absent = || {
                    at_line(
                        number,
                        format!(
                            "it is empty, or not among the first {SAMPLE_LINES} lines, so it cannot be the header"
                        ),
                    )
                };
                Some(sample.lines.iter().find(|line| line.number == number).ok_or_else(absent)?)
            }
            // With no numbers or times to go by, the first line of the usual width is the header.
            (None, None) => content
                .iter()
                .copied()
                .find(|line| {
                    line.cells.len() == profile.classes.len() && 2 * line.filled() >= line.cells.len()
                })
                .or(content.first().copied()),
            (None, Some(data)) => profile.header(sample, above, data)?,
        };
        let below = |line: &&&Line| header.is_none_or(|header| line.index > header.index);
        // Lines of units have no numbers or times. Without a time column, they cannot be told from data.
        let is_units = |line: &&&Line| {
            profile.classes.contains(&Class::Time) && line.classes.iter().all(|&class| class <= Class::Text)
        };
        let is_title = |line: &&&Line| {
            line.filled() == 1 && line.classes.contains(&Class::Text) && profile.classes.len() > 1
        };
        let skipped = match header {
            Some(_) => above.iter().filter(below).take(MAX_UNIT_LINES).take_while(is_units).count(),
            None => above.iter().take_while(is_title).count(),
        };
        if let Some(line) = above.iter().find(below).filter(|_| header.is_some() && skipped > 0) {
            self.units = line.cells.iter().map(|cell| unit(cell)).collect();
        }
        let start = content.iter().filter(below).nth(skipped).map(|line| line.index);
        self.preamble = start.or(sample.lines.last().map(|line| line.index + 1)).unwrap_or(0);
        let is_passed_over = |line: &&Line| {
            line.index < self.preamble && header.is_none_or(|header| header.index != line.index)
        };
        self.passed_over = sample.lines.iter().filter(is_passed_over).map(|line| line.number).collect();

        self.may_have_footer =
            profile.class(0) == Class::Time && !options.has_no_time() && options.text.is_empty();
        self.header = header.map(|header| {
            let mut names = header.cells.clone();
            if header.is_comment && names[0].starts_with("# ") {
                names[0].replace_range(..2, "");
            }
            self.telltale = (0..names.len())
                .find(|&column| header.class(column) == Class::Text && profile.class(column) > Class::Text);
            names
        });
        Ok(())
    }
}

/// The unit in a cell below the header. A line there may give types or descriptions instead.
fn unit(cell: &str) -> Option<String> {
    const TYPES: [&str; 8] = ["", "-", "double", "float", "int", "integer", "long", "number"];
    let cell = cell.trim();
    let inner = |(open, close)| cell.strip_prefix(open)?.strip_suffix(close);
    let unit = [('[', ']'), ('(', ')')].into_iter().find_map(inner).unwrap_or(cell).trim();
    let is_unit = unit.len() <= 16
        && !unit.contains(char::REPLACEMENT_CHARACTER)
        && !TYPES.contains(&&*unit.to_lowercase());
    is_unit.then(|| unit.into())
}

/// What the body of a table has in each column.
struct Profile {
    classes: Vec<Class>,
    has_text: Vec<bool>,
}

impl Profile {
    fn of(sample: &Sample) -> Self {
        let (body, columns) = (sample.body(), 0..sample.shape().0);
        let cells =
            |column| body.iter().map(move |line| line.class(column)).filter(|&class| class != Class::Empty);
        let class = |column| {
            commonest(cells(column).filter(|&class| class != Class::Text)).filter(|_| {
                4 * cells(column).filter(|&class| class == Class::Text).count() <= 3 * cells(column).count()
            })
        };
        Self {
            classes: columns.clone().map(|column| class(column).unwrap_or(Class::Text)).collect(),
            has_text: columns.map(|column| cells(column).any(|class| class == Class::Text)).collect(),
        }
    }

    fn class(&self, column: usize) -> Class {
        self.classes.get(column).copied().unwrap_or(Class::Empty)
    }

    fn typed(&self) -> impl Iterator<Item = (usize, Class)> {
        self.classes.iter().copied().enumerate().filter(|(_, class)| *class > Class::Text)
    }

    fn is_data(&self, line: &Line) -> bool {
        let has =
            |wanted| self.typed().any(|(column, class)| class == wanted && line.class(column) == wanted);
        let has_stray_text =
            self.typed().any(|(column, _)| !self.has_text[column] && line.class(column) == Class::Text);
        let is_wide =
            line.filled() >= self.typed().count().min(2) && 2 * line.cells.len() > self.classes.len();
        is_wide && (has(Class::Time) || (has(Class::Number) && !has_stray_text))
    }

    /// The header among the lines `above` the first line of data, or in a comment just before it.
    fn header<'a>(&self, sample: &'a Sample, above: &[&'a Line], data: &Line) -> Result<Option<&'a Line>> {
        let is_wide = |line: &&Line| {
            line.cells.len() >= data.used()
                && line.filled() + 1 >= data.filled().max(2)
                && (line.filled() > 1 || line.used() == data.used())
        };
        // A row whose numbers are all missing is no header.
        let all_text =
            |line: &&Line| self.typed().map(|(column, _)| line.class(column)).max() == Some(Class::Text);
        let first_typed = |line: &&Line| {
            self.typed().next().is_some_and(|(column, _)| line.class(column) <= Class::Text)
                && line.classes.contains(&Class::Text)
        };
        let names_time = |line: &&Line| {
            self.typed()
                .any(|(column, _)| line.class(column) == Class::Text && is_time_name(&line.cells[column]))
        };
        let has_distinct_names = |line: &&Line| {
            (1..line.cells.len()).all(|place| {
                line.cells[place].is_empty() || !line.cells[..place].contains(&line.cells[place])
            })
        };
        let wide = || above.iter().copied().filter(is_wide);
        // Under a time column a header may be followed by units. Without one, units look like a header.
        let has_time = self.classes.contains(&Class::Time);
        let after_gap = |line: &&Line| line.number as usize - line.index == data.number as usize - data.index;
        let nearest: Vec<&Line> = wide().filter(all_text).filter(after_gap).collect();
        let header = nearest.iter().copied().find(names_time).or(nearest
            .iter()
            .copied()
            .find(has_distinct_names)
            .or(nearest.first().copied())
            .filter(|_| has_time || self.classes.len() == 1));
        if let (None, [.., before, last]) = (header, &nearest[..]) {
            let doubt =
                format!("this or line {} may be the header; say which with --header=LINE", last.number);
            return Err(at_line(before.number, doubt));
        }
        let header =
            header.or_else(|| wide().rfind(all_text)).or_else(|| wide().rfind(first_typed)).or_else(|| {
                sample
                    .lines
                    .iter()
                    .rfind(|line| line.index < data.index)
                    .filter(|line| line.is_comment && is_wide(line) && line.filled() > 1)
            });
        match above.last().filter(|line| header.is_none() && line.cells.len() < data.used()) {
            Some(line) if line.filled() > 1 || data.used() == 2 => {
                let counts = format!(
                    "it has {} of the {} cells that line {} has",
                    line.cells.len(),
                    data.used(),
                    data.number
                );
                let advice = "name the missing columns, or give --header=0 if it is a title, or --delimiter if the cells are split wrongly";
                Err(at_line(line.number, format!("{counts}; {advice}")))
            }
            _ => Ok(header),
        }
    }
}
