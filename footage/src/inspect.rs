//! What deduplication has done to a stream of frames: where it replaced them, by what, and at what cost.

use std::cmp::Reverse;
use std::collections::HashMap;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, Observer, Stream};
use ripplestream_streams::exact::{Layered, layered};
use ripplestream_streams::tally::Tally;
use ripplestream_video::{Difference, Picture};

use super::draft::{BY_LINKS, TOTAL};
use super::exact;
use super::pictures::{Pictures, Shown};
use super::records::{Place, SnippetRecord};

pub(crate) struct Inspection {
    /// The replacements that changed most, of those whose originals are here. No two share a representative.
    pub worst: Vec<Replacement>,
    /// The representatives that stand in for the most frames, each with their number.
    pub reused: Vec<(Representative, u64)>,
    /// How many replaced frames have their originals here.
    pub originals: u64,
}

pub(crate) struct Replacement {
    pub number: u64,
    pub time: i64,
    pub original: Picture,
    pub representative: Representative,
    pub difference: Difference,
}

pub(crate) struct Representative {
    place: Place,
    /// The stream that it was written to, and its number there.
    pub stream: String,
    pub number: u64,
    pub picture: Picture,
}

impl Inspection {
    /// Finds so many of each. `each` is told every frame's time and duration, and whether it was replaced.
    pub fn of(
        stream: &Stream,
        most: usize,
        mut each: impl FnMut(i64, i64, bool),
        observer: &dyn Observer,
    ) -> Result<Self> {
        let chain = stream.chain();
        let (mut uses, mut suspects, mut originals) = (HashMap::<Place, u64>::new(), Vec::new(), 0);
        for layered in layered(stream, 0, |_| true)? {
            for frame in SnippetRecord::read(chain, layered.view.record)?.frames {
                each(frame.time, frame.duration, frame.is_link);
                if frame.is_link {
                    *uses.entry(frame.place).or_default() += 1;
                }
            }
            let tally = Tally::of(chain, layered.view.record)?;
            let error =
                |measure| tally.errors.iter().find(|(name, _)| name == measure).map_or(0.0, |it| it.1);
            if tally.linked > 0 && (!tally.altered || has_originals(chain, &layered)?) {
                originals += tally.linked;
                suspects.extend(tally.altered.then_some((error(BY_LINKS), error(TOTAL), layered)));
            }
            observer.step(0)?;
        }

        let mut inspection = Self { worst: Vec::new(), reused: Vec::new(), originals };
        suspects.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, limit, layered) in suspects.into_iter().take(most) {
            if inspection.worst.get(most - 1).is_none_or(|least| least.difference.worst < limit) {
                inspection.compare(stream, &layered, most, observer)?;
            }
        }
        let (mut uses, mut pictures) = (Vec::from_iter(uses), Pictures::new(stream.clone()));
        uses.sort_by_key(|&(place, uses)| (Reverse(uses), place));
        for (place, uses) in uses.into_iter().take(most) {
            inspection.reused.push((Representative::at(place, &mut pictures)?, uses));
        }
        Ok(inspection)
    }

    /// Compares each replaced frame of a snippet with its original, and keeps the worst.
    fn compare(
        &mut self,
        stream: &Stream,
        layered: &Layered,
        most: usize,
        observer: &dyn Observer,
    ) -> Result<()> {
        let mut frames = SnippetRecord::read(stream.chain(), layered.view.record)?.frames;
        frames.retain(|frame| frame.is_link);
        let mut restored = frames.clone();
        exact::restore(stream.chain(), &mut restored, &layered.exact)?;
        let [mut shown, mut originals] = [(); 2].map(|()| Pictures::new(stream.clone()));
        shown.expect(frames.iter().map(|frame| frame.place));
        for (frame, restored) in frames.iter().zip(restored) {
            let mut representative = Representative::at(frame.place, &mut shown)?;
            let original = originals.get(restored.place)?.picture;
            if let Some(shape) = frame.shape {
                representative.picture = representative.picture.in_shape(shape)?;
            }
            let difference = Difference::between(&original, &representative.picture, &[])?;
            let rival = self.worst.iter().position(|other| other.representative.place == frame.place);
            if rival.is_none_or(|rival| self.worst[rival].difference.worst < difference.worst) {
                self.worst.retain(|other| other.representative.place != frame.place);
                self.worst.push(Replacement {
                    number: frame.number,
                    time: frame.time,
                    original,
                    representative,
                    difference,
                });
                self.worst.sort_by(|a, b| b.difference.worst.total_cmp(&a.difference.worst));
                self.worst.truncate(most);
            }
            observer.step(0)?;
        }
        Ok(())
    }
}

impl Representative {
    fn at(place: Place, pictures: &mut Pictures) -> Result<Self> {
        let Shown { picture, label } = pictures.get(place)?;
        Ok(Self { place, stream: label.stream.clone(), number: label.frames[place.picture], picture })
    }
}

fn has_originals(chain: &Chain, layered: &Layered) -> Result<bool> {
    let held = layered.exact.iter().map(|reel| chain.holds(reel.record));
    Ok(!layered.exact.is_empty() && !held.collect::<std::result::Result<Vec<_>, _>>()?.contains(&false))
}
