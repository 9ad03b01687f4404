//! How far a column's values have moved.

use multiversion::multiversion;

use crate::rule::{PIECE, Rule};

/// What a bound has done to some values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Change {
    /// The most that any of them moved.
    pub worst: f64,
    /// How far their sum moved.
    pub moved: f64,
    /// The sum of their magnitudes, as they were written.
    pub magnitude: f64,
}

impl Change {
    /// That between two runs of words, all of which the rule allows. It is `None` if they are the same.
    pub(crate) fn between(rule: &Rule, written: &[i64], read: &[i64]) -> Option<Self> {
        (written != read).then(|| measure(rule, written, read))
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn measure(rule: &Rule, written: &[i64], read: &[i64]) -> Change {
    let (domain, mut change) = (rule.domain, Change::default());
    // Each place of a piece has sums of its own, so that none waits for another.
    let (mut worst, mut moved, mut magnitude) = ([0.0; PIECE], [0.0; PIECE], [0.0; PIECE]);
    for (written, read) in written.chunks(PIECE).zip(read.chunks(PIECE)) {
        let (from, to) = (domain.numbers(written), domain.numbers(read));
        if written.len() == PIECE && rule.are_plain(&from, domain.exact_below() / 2.0) {
            for place in 0..PIECE {
                let error = to[place] - from[place];
                worst[place] = if error.abs() > worst[place] { error.abs() } else { worst[place] };
                moved[place] += error;
                magnitude[place] += from[place].abs();
            }
            continue;
        }
        for (&written, &read) in written.iter().zip(read).filter(|(word, _)| rule.is_measurement(**word)) {
            change.worst = change.worst.max(domain.distance(written, read));
            change.moved += domain.difference(written, read);
            change.magnitude += domain.number(written).abs();
        }
    }
    Change {
        worst: domain.as_distance(worst.into_iter().fold(change.worst, f64::max)),
        moved: change.moved + moved.iter().sum::<f64>(),
        magnitude: change.magnitude + magnitude.iter().sum::<f64>(),
    }
}
