//! A stream of frames in detail: a timeline, its worst replacements, and its most reused representatives.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use ripplestream_errors::Result;
use ripplestream_store::Observer;
use ripplestream_streams::report::{Chart, Section, Span, Unit, label, ratios};
use ripplestream_streams::text::{count, grouped, short};
use ripplestream_video::{Difference, Picture, SECOND};

use crate::inspect::{Inspection, Replacement, Representative};

const BINS: usize = 440;
/// How many replacements, and how many representatives, are shown.
const PICTURES: usize = 4;

pub(crate) fn describe(section: &Section, observer: &dyn Observer) -> Result<Markup> {
    let span = section.span;
    let mut bins = vec![[0.0; 2]; BINS];
    let each = |time: i64, duration: i64, is_link: bool| {
        let stretch = seconds(time)..seconds(time.saturating_add(duration));
        span.spread(stretch, [if is_link { 100.0 } else { 0.0 }, 1.0], &mut bins);
        observer.advance(1);
    };
    let Inspection { worst, reused, originals } = Inspection::of(&section.stream, PICTURES, each, observer)?;

    let (chart, replaced) = (Chart::new((960, 110), span, Span::numbers(0.0, 100.0), "%"), ratios(&bins));
    let all: Vec<Option<f64>> = replaced.iter().map(|bin| bin.and(Some(100.0))).collect();
    let timeline = html! {
        (chart.bars(&all, "kept")) (chart.bars(&replaced, "replaced"))
        @for (rank, it) in (1..).zip(&worst) { (chart.mark(seconds(it.time), &format!("{rank}"))) }
    };
    let (name, linked) = (section.stream.name(), section.figures.linked);
    Ok(html! {
        figure {
            figcaption { b { "Timeline" } " The share of frames that are " span.key.replaced { "replaced" } " and " span.key.kept { "kept" } }
            (chart.draw("The share of frames replaced, over time", timeline))
        }
        @if linked > 0 {
            h4 { "Worst replacements" }
            @for (rank, replacement) in (1..).zip(&worst) { (pair(rank, replacement, name)?) }
            @if originals < linked {
                p.remarks {
                    "This copy has the originals of " (grouped(originals)) " of the " (count(linked, "replaced frame"))
                    ". They are kept by " code { "--keep-exact" } ", and replicated by " code { "--exact" } "."
                }
            } @else if worst.is_empty() {
                p.remarks { "Every replaced frame is the same as its representative." }
            }
            h4 { "Most reused representatives" }
            div.gallery {
                @for (representative, uses) in &reused {
                    figure {
                        (image(&representative.picture, 320, None)?)
                        p.under { (named(representative, name)) " stands in for " (count(*uses, "other")) }
                    }
                }
            }
        }
    })
}

fn seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / SECOND as f64
}

fn pair(rank: u32, replacement: &Replacement, stream: &str) -> Result<Markup> {
    let Replacement { number, time, original, representative, difference: Difference { worst, at, .. } } =
        replacement;
    Ok(html! {
        figure.replacement {
            figcaption { b { (rank) } " The ringed block's mean moves by " (short(*worst, 3)) " of 255" }
            div.gallery.pair {
                div {
                    (image(original, 640, Some(*at))?)
                    p.under { "Frame " (number) ", at " (label(Unit::Elapsed, seconds(*time), 1.0)) ", as it was" }
                }
                div {
                    (image(&representative.picture, 640, Some(*at))?)
                    p.under { (named(representative, stream)) ", which is shown in its place" }
                }
            }
        }
    })
}

fn named(Representative { stream, number, .. }: &Representative, own: &str) -> Markup {
    html! { "Frame " (number) @if stream != own { " of " bdi { (stream) } } }
}

/// A small copy of a picture, with a ring around the 8x8 block that has this corner.
fn image(picture: &Picture, side: u32, block: Option<(u32, u32)>) -> Result<Markup> {
    let ((width, height), jpeg) = (picture.size()?, BASE64_STANDARD.encode(picture.to_thumbnail(side)?));
    Ok(html! {
        div.picture {
            img src={ "data:image/jpeg;base64," (jpeg) } width=(width) height=(height) alt="A frame";
            @if let Some((left, top)) = block {
                svg viewBox={ "0 0 " (width) " " (height) } aria-hidden="true" {
                    circle cx=(left + 4) cy=(top + 4) r=((width / 30).max(8)) {}
                }
            }
        }
    })
}
