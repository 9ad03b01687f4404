//! A page that shows every group side by side.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use rayon::prelude::*;
use ripplestream_errors::Result;
use ripplestream_store::Observer;
use ripplestream_streams::report::page;
use ripplestream_streams::text::count;
use ripplestream_video::Picture;

use super::photos::open;
use super::{Duplicate, Duplicates};

const THUMBNAIL: u32 = 320;

pub(super) fn render(found: &Duplicates, observer: &dyn Observer) -> Result<Markup> {
    let groups = Vec::from_iter(found.groups());
    let drawn = groups.par_iter().enumerate().map(|(number, copies)| {
        observer.step(0)?;
        group(number + 1, copies)
    });
    let groups: Vec<Markup> = drawn.collect::<Result<_>>()?;
    let body = html! {
        header {
            p.kind { "RippleStream" }
            h1 { "Duplicates" }
            p { (found) "." }
        }
        @for group in groups { (group) }
    };
    Ok(page("Duplicates", body))
}

fn group(number: usize, copies: &[Duplicate]) -> Result<Markup> {
    Ok(html! {
        section {
            h4 { "Group " (number) ": an original and " (count(copies.len() as u64, "duplicate")) }
            div.gallery {
                (figure(&copies[0].duplicate_of, html! { b { "original" } })?)
                @for copy in copies {
                    (figure(&copy.file, html! {
                        "distance " (format!("{:.3}", copy.distance))
                        @if copy.is_leak { ", " b.original { "from another input" } }
                    })?)
                }
            }
        }
    })
}

fn figure(path: &Path, remark: Markup) -> Result<Markup> {
    let picture = Picture::of_image(open(path)?.to_visible()?);
    let ((width, height), jpeg) = (picture.size()?, BASE64_STANDARD.encode(picture.to_thumbnail(THUMBNAIL)?));
    Ok(html! {
        figure {
            div.picture { img src={ "data:image/jpeg;base64," (jpeg) } width=(width) height=(height) alt=""; }
            p.under { bdi { (path.display()) } br; (width) "×" (height) ", " (remark) }
        }
    })
}
