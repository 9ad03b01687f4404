//! Asking streams of frames: which are like an image, which are like no other, and when something was seen.

mod cells;
mod events;
mod index;
mod indexing;
mod listing;
mod sighter;

use std::fs;
use std::path::PathBuf;

use rayon::prelude::*;
use ripplestream_errors::{At, Error, Result};
use ripplestream_store::Observer;
use ripplestream_streams::search::{Like, Match, Matches, Question, Search, When};
use ripplestream_video::{Direction, Picture, SECOND};

pub use self::events::{Event, FindOptions, find};
use self::index::Shot;
use self::indexing::Indexer;
pub use self::listing::{ListedFrame, Listing, list_frames};
use crate::Plugins;
use crate::models::Told;

/// How frames are searched.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[options(heading = "Video")]
#[non_exhaustive]
pub struct SearchOptions {
    /// The .toml description of an embedding model, a folder with DINOv2's weights, or `gist`. By default
    /// `RIPPLESTREAM_EMBEDDER` names it, or else DINOv2 is downloaded.
    #[option(value = "MODEL")]
    pub embedder: Option<PathBuf>,
    /// Compare with every frame. By default a long stream's index picks the likely ones, and may miss a few.
    pub exhaustive: bool,
    /// Models of your own.
    #[option(skip)]
    pub plugins: Plugins,
    /// Where indexes are kept. By default `RIPPLESTREAM_CACHE`, or else the user's cache.
    #[option(skip)]
    pub cache: Option<PathBuf>,
}

/// A shot of one of the searched streams, with the distance that it is ranked by.
struct Ranked {
    stream: usize,
    shot: Shot,
    distance: f32,
}

pub(crate) fn search(search: &Search, observer: &dyn Observer) -> Result<Matches> {
    let options: SearchOptions = search.options.get();
    let like = if let Question::Similar(like) = search.question { Some(image_of(like)?) } else { None };
    let embedder = options.plugins.embedder_or(&options.embedder);
    let model = embedder.prepare(&Told(observer))?;
    let indexer = Indexer { embedder: &embedder, model, cache: options.cache.as_deref(), observer };
    let like = like.map(|picture| indexer.signature(&picture)).transpose()?;

    let mut ranked = Vec::new();
    let mut cells = Vec::new();
    for (number, (_, stream)) in search.streams.iter().enumerate() {
        if let Some(like) = &like {
            let nearest = indexer.ask(stream, |index| index.nearest(like, search.k, options.exhaustive))?;
            let rank = |shot: Shot| Ranked { stream: number, distance: shot.signature.distance(like), shot };
            ranked.extend(nearest.into_iter().map(rank));
        } else {
            cells.extend(indexer.ask(stream, |index| index.cells())?.into_iter().map(|cell| (number, cell)));
        }
    }
    ranked.sort_by(|a, b| a.distance.total_cmp(&b.distance).then(a.place().cmp(&b.place())));
    if let Question::Unusual(window) = search.question {
        ranked = unusual(&cells, window as u64, search.k, observer)?;
    }
    let describe = |Ranked { stream, shot, distance }| Match {
        stream: search.streams[stream].0.clone(),
        offset: shot.number,
        time: Some(When::Seconds(shot.time as f64 / SECOND as f64)),
        distance: f64::from(distance),
    };
    Ok(Matches { matches: ranked.into_iter().take(search.k).map(describe).collect(), ..Matches::default() })
}

impl Ranked {
    fn place(&self) -> (usize, u64) {
        (self.stream, self.shot.number)
    }
}

fn image_of(like: &Like) -> Result<Picture> {
    let decoded =
        |bytes: &[u8]| Picture::from_file(bytes.into()).and_then(|picture| picture.to_rgb().map(|_| picture));
    Ok(match like {
        Like::Image(bytes) => decoded(bytes)?,
        Like::File(path) => decoded(&fs::read(path).at(path)?).map_err(|error| error.at(path.display()))?,
        _ => return Err(Error::Usage("frames are searched for an image, and not for values".into())),
    })
}

/// The `k` shots that are furthest from any frame that is not within `window` frames of them, and are that far apart.
///
/// A shot's own cell gives an upper bound. Only the shot with the highest bound is compared with all others.
fn unusual(
    cells: &[(usize, Vec<Shot>)],
    window: u64,
    k: usize,
    observer: &dyn Observer,
) -> Result<Vec<Ranked>> {
    let nearest_in = |(stream, shot): (usize, &Shot), (other_stream, cell): &(usize, Vec<Shot>)| {
        let is_apart = |other: &&Shot| stream != *other_stream || other.reaches(shot.number, window);
        let cosine = |other: &Shot| shot.signature.cosine(&other.signature);
        let nearest = cell
            .iter()
            .filter(is_apart)
            .map(|other| (cosine(other), other))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        nearest.map_or(f32::INFINITY, |(_, other)| Direction::distance(&shot.signature, &other.signature))
    };
    let bounds = cells.par_iter().flat_map_iter(|cell| {
        cell.1.iter().map(move |shot| (nearest_in((cell.0, shot), cell), false, (cell.0, shot)))
    });
    // Each has its bound, and whether that is exact. The next to look at is last.
    let mut queue: Vec<(f32, bool, (usize, &Shot))> = bounds.collect();
    let order = |(bound, _, (stream, shot)): &(f32, bool, (usize, &Shot))| {
        (bound.to_bits(), std::cmp::Reverse((*stream, shot.number)))
    };
    queue.sort_by_key(order);
    let mut found: Vec<Ranked> = Vec::new();
    while found.len() < k
        && let Some((distance, is_exact, (stream, shot))) = queue.pop()
    {
        if found
            .iter()
            .any(|other| other.stream == stream && other.shot.number.abs_diff(shot.number) < window)
        {
            continue;
        } else if !is_exact {
            observer.step(0)?;
            let nearest = cells.par_iter().map(|cell| nearest_in((stream, shot), cell));
            let exact = (nearest.reduce(|| distance, f32::min), true, (stream, shot));
            queue.insert(queue.partition_point(|other| order(other) < order(&exact)), exact);
        } else if distance.is_finite() {
            found.push(Ranked { stream, shot: shot.clone(), distance });
        }
    }
    Ok(found)
}
