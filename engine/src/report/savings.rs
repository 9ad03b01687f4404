//! How much smaller than its input each stretch of a stream is. It reads the commits and no records.

use std::collections::HashMap;

use maud::{Markup, html};
use ripplestream_errors::Result;
use ripplestream_store::{Chain, Observer, Segment, StreamId};
use ripplestream_streams::report::{BINS, Chart, Section, Span, Unit, ratios, sparkline};
use ripplestream_streams::{Kinds, Sums};

use super::Entry;

#[derive(Default)]
pub(super) struct Savings {
    span: Span,
    /// The bytes in, and the bytes stored without the exact layer.
    bins: Vec<[f64; 2]>,
    /// The offset of the next item.
    next: f64,
}

/// Sets the savings of some of a chain's streams.
pub(super) fn measure(
    chain: &Chain,
    entries: &mut [&mut Entry],
    kinds: &Kinds,
    observer: &dyn Observer,
) -> Result<()> {
    let mut seconds = HashMap::<StreamId, (i64, i64)>::new();
    for commit in chain.commits_after(0) {
        for (stream, segment) in commit?.segments().iter().filter(|(_, segment)| segment.track == 0) {
            let Some((first, last)) = segment.seconds else { continue };
            let known = seconds.entry(*stream).or_insert((first, last));
            *known = (known.0.min(first), known.1.max(last));
        }
        observer.step(0)?;
    }
    let mut all = HashMap::<StreamId, &mut Savings>::new();
    for Entry { section, savings, .. } in entries.iter_mut().map(|entry| &mut **entry) {
        let Section { stream, figures, pruned, span } = section;
        let unit = kinds.of(stream.kind()).time_unit();
        *span = match seconds.get(&stream.id()) {
            Some(&(first, last)) => Span { unit, from: first as f64, to: last as f64 + 1.0 },
            None => Span::numbers(*pruned as f64, (*pruned + figures.items) as f64),
        };
        *savings = Savings { span: *span, bins: vec![[0.0; 2]; BINS], next: *pruned as f64 };
        all.insert(stream.id(), savings);
    }

    let mut sums = Sums::default();
    for commit in chain.commits_after(0) {
        let (commit, mut costs, mut inputs) = (commit?, Vec::new(), HashMap::<StreamId, u64>::new());
        sums.add_each(
            chain,
            &commit,
            |_| true,
            |stream, segment, bytes| costs.push((stream, *segment, bytes)),
        )?;
        commit.inputs().iter().for_each(|(stream, input)| *inputs.entry(*stream).or_default() += input.bytes);
        for own in costs.chunk_by(|a, b| a.0 == b.0) {
            if let Some(savings) = all.get_mut(&own[0].0) {
                savings.add(own, inputs.get(&own[0].0).copied().unwrap_or(0));
            }
        }
        observer.step(0)?;
    }
    Ok(())
}

impl Savings {
    /// Takes what a commit's segments cost. Its input, and its summaries, are divided among them by items.
    fn add(&mut self, costs: &[(StreamId, Segment, u64)], bytes_in: u64) {
        let main = || costs.iter().filter(|(_, segment, _)| segment.track == 0 && segment.items > 0);
        let items: u64 = main().map(|(_, segment, _)| segment.items).sum();
        let others = costs.iter().map(|it| it.2).sum::<u64>() - main().map(|it| it.2).sum::<u64>();
        for (_, segment, bytes) in main() {
            let stretch = match (self.span.unit, segment.seconds) {
                (Unit::Number, _) => self.next..self.next + segment.items as f64,
                (_, Some((first, last))) => first as f64..last as f64 + 1.0,
                (_, None) => continue,
            };
            let share = segment.items as f64 / items as f64;
            self.span.spread(
                stretch,
                [share * bytes_in as f64, *bytes as f64 + share * others as f64],
                &mut self.bins,
            );
            self.next += segment.items as f64;
        }
    }

    pub fn sparkline(&self) -> Markup {
        sparkline(&ratios(&self.bins))
    }

    pub fn chart(&self) -> Markup {
        let ratios = ratios(&self.bins);
        let highest = ratios.iter().flatten().copied().fold(1.0, f64::max);
        let chart = Chart::new((960, 110), self.span, Span::numbers(0.0, 1.2 * highest), "×");
        html! {
            figure {
                figcaption { b { "Savings" } " How many times smaller than its input each stored block is" }
                (chart.draw("Savings over time", chart.bars(&ratios, "saving")))
            }
        }
    }
}
