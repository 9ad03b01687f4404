//! The earlier trips that `places` links to.

use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_store::Stream;
use ripplestream_video::{
    Analyser, Direction, Features, Frame, Picture, Route, Shape, Shots, Spot, Traveller,
};

use crate::models::Told;
use crate::pictures::Pictures;
use crate::read::Selection;
use crate::recall::Recall;
use crate::records::Place;
use crate::run::Run;
use crate::survey::{FRAME_WORK, Surveys, digest_of, survey};

pub(super) struct Routes {
    routes: Arc<[Route]>,
    /// For each route, where its pictures are stored and what reads them.
    stored: Vec<(Vec<Place>, Pictures)>,
}

/// What a frame shows in place of its own picture.
pub(super) struct Link {
    pub place: Place,
    pub shape: Option<Shape>,
    /// The greatest change that this makes to a block's mean.
    pub change: f32,
}

impl Routes {
    /// Each stream is a route. The layouts of its pictures come from the cache, or else from the model.
    pub fn of(streams: &[Stream], run: &Run) -> Result<Self> {
        let model = run.models.embedder.prepare(&Told(run.observer))?;
        let (mut routes, mut stored) = (Vec::new(), Vec::new());
        for stream in streams {
            let key = ("layouts", model, &run.options.rule.masks);
            let mut surveys = Surveys::open(run.options.cache.as_deref(), stream, &key);
            let shots = layouts(stream, &mut surveys, run);
            surveys.save(shots.is_ok(), run.observer);
            let (places, layouts) = shots?.into_iter().unzip();
            if let Some(route) = Route::new(layouts) {
                routes.push(route);
                stored.push((places, Pictures::new(stream.clone())));
            }
        }
        Ok(Self { routes: routes.into(), stored })
    }

    pub fn traveller(&self) -> Traveller {
        Traveller::new(self.routes.clone())
    }

    /// The link from a frame to a spot, if that picture can be read and the rule allows it.
    pub fn link(
        &mut self,
        spot: Spot,
        frame: &Frame,
        features: &Features,
        analyser: &Analyser,
        recall: &Recall,
    ) -> ripplestream_video::Result<Option<Link>> {
        let (places, pictures) = &mut self.stored[spot.route];
        let place = places[spot.picture];
        let shown = recall.is_sound(place.reel).then(|| recall.tolerate(pictures.get(place))).flatten();
        let Some(shown) = shown else { return Ok(None) };
        let is_comparable =
            shown.label.found.as_ref().is_some_and(|found| found.key == analyser.objects_key());
        let objects = shown.label.objects(place.picture).filter(|_| is_comparable).cloned();
        let (own, other) = (frame.picture.shape()?, shown.picture.shape()?);
        let link = |change| Link { place, shape: (own != other).then_some(own), change };
        Ok(analyser.may_show(frame, features, &shown.picture, objects)?.map(link))
    }
}

/// The place and the layout of each of a stream's shots, in order of time.
fn layouts(stream: &Stream, surveys: &mut Surveys<Direction>, run: &Run) -> Result<Vec<(Place, Direction)>> {
    let &Run { options, observer, ref recall, ref models } = run;
    let layout = |picture: &Picture| {
        let image = options.rule.masked(picture)?;
        Ok(Direction::of(models.embedder.embed(&image)?.layout))
    };
    let (mut all, mut pictures) = (Vec::new(), Pictures::new(stream.clone()));
    let snippets = Selection::new(stream.clone(), None, None)?.snippets();
    let snippets = Vec::from_iter(snippets.filter_map(|snippet| recall.tolerate(snippet)));
    observer.expect(snippets.iter().map(|(_, it)| it.frames.len() as u64 * FRAME_WORK).sum());
    for (record, snippet) in snippets {
        let frames = &snippet.frames;
        if recall.is_sound(record) {
            let digest = digest_of(stream, frames.iter().map(|frame| frame.place))?;
            let shots = surveys
                .get(digest, || survey(frames, &mut pictures, &mut Shots::default(), observer, layout))?;
            all.extend(shots.iter().map(|(first, layout)| (frames[*first].place, layout.clone())));
        }
        observer.step(frames.len() as u64 * FRAME_WORK)?;
    }
    Ok(all)
}
