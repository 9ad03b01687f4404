//! A query among 100,000 frames, beside a full scan.
//!
//! The signatures are GIST's, of a virtual camera that pans and zooms over real photographs. The stored frames only
//! spell their own numbers, and a plugin looks their signatures up, so that no model's time is counted.

use std::collections::HashSet;
use std::fs;
use std::time::Instant;

use anyhow::Result;
use image::{Rgb, RgbImage, imageops};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use ripplestream::video::{self, Answer, Embed, Embedder, Embedding, Footage, Picture};
use ripplestream::{Like, Mode, SearchOptions, Store};
use ripplestream_benches::{Bench, percent};
use ripplestream_video::{Direction, gist};
use serde_json::json;

const FRAMES: usize = 100_000;
const QUERIES: usize = 200;
const PAN_FRAMES: usize = 50;
const K: usize = 10;
/// A frame has four blocks, and each of their channels is a digit in this base.
const BASE: usize = 4;
const STEP: usize = 80;

struct Lookup(Vec<Vec<f32>>);

impl Embed for Lookup {
    fn fingerprint(&self) -> String {
        "lookup".into()
    }

    fn embed(&self, image: &RgbImage) -> Answer<Embedding> {
        let digits = (0..4).flat_map(|block| image[(block % 2 * 8, block / 2 * 8)].0);
        let number = digits.rev().fold(0, |number, level| number * BASE + usize::from(level) / STEP);
        Ok(Embedding { content: self.0[number].clone(), layout: Vec::new() })
    }
}

fn spelling(number: usize) -> ripplestream::Result<Picture> {
    let level = |digit: u32| (number / BASE.pow(digit) % BASE * STEP) as u8;
    let pixel = |x, y| Rgb([0, 1, 2].map(|channel| level((y / 8 * 2 + x / 8) * 3 + channel)));
    Ok(Picture::of_image(RgbImage::from_fn(16, 16, pixel)))
}

/// Those of the frames, and then of the queries, each of which is another view of a photograph.
fn signatures(bench: &Bench) -> Result<Vec<Vec<f32>>> {
    let folders = ["data/routes", "data/cdnet-traffic/input", "data/kitti"];
    let files =
        folders.iter().flat_map(|folder| walkdir::WalkDir::new(bench.path(folder)).sort_by_file_name());
    let files =
        Vec::from_iter(files.flatten().filter(|it| it.path().extension().is_some_and(|it| it == "jpg")));
    let pan = |(seed, frames): (usize, usize)| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed as u64);
        let photo =
            Picture::from_file(fs::read(files[rng.random_range(0..files.len())].path())?.into())?.to_rgb()?;
        let [from, to]: [[f64; 3]; 2] = rng.random();
        let view = |frame: usize| {
            let [zoom, x, y] =
                [0, 1, 2].map(|it| from[it] + (to[it] - from[it]) * frame as f64 / frames as f64);
            let [width, height] =
                [photo.width(), photo.height()].map(|side| f64::from(side) * (0.4 + 0.5 * zoom));
            let (left, top) =
                (x * (f64::from(photo.width()) - width), y * (f64::from(photo.height()) - height));
            gist::of_image(
                &imageops::crop_imm(&*photo, left as u32, top as u32, width as u32, height as u32).to_image(),
            )
        };
        Ok(Vec::from_iter((0..frames).map(view)))
    };
    let pans = [vec![PAN_FRAMES; FRAMES / PAN_FRAMES], vec![1; QUERIES]].concat();
    Ok(pans.into_par_iter().enumerate().map(pan).collect::<Result<Vec<_>>>()?.concat())
}

pub fn measure(bench: &mut Bench) -> Result<()> {
    bench.clear()?;
    let signatures = signatures(bench)?;
    let in_memory = Vec::from_iter(signatures.iter().cloned().map(Direction::of));
    let mut store = Store::open_as(bench.path("store"), "bench")?;
    video::write(
        &mut store,
        "camera",
        Footage::pictures((0..FRAMES).map(spelling)),
        Mode::Create,
        &Default::default(),
        &(),
    )?;
    let mut options = SearchOptions::default();
    (options.k, options.video.cache) = (K, Some(bench.path("cache")));
    options.video.plugins.embedder = Some(Embedder::of(Lookup(signatures)));

    let likes =
        (FRAMES..FRAMES + QUERIES).map(|number| Ok(Like::Image(spelling(number)?.to_file()?.to_vec())));
    let likes: Vec<Like> = likes.collect::<Result<_>>()?;
    let ask = |query: usize, options: &SearchOptions| {
        let found = ripplestream::similar(&store, "camera", &likes[query], options, &())?;
        Ok(HashSet::from_iter(found.matches.iter().map(|it| it.offset as usize)))
    };
    let scan = |query: usize| {
        let like = &in_memory[FRAMES + query];
        let mut all = Vec::from_iter(in_memory[..FRAMES].iter().map(|other| like.cosine(other)).zip(0..));
        Ok(all
            .select_nth_unstable_by(K, |a, b| b.0.total_cmp(&a.0))
            .0
            .iter()
            .map(|(_, frame)| *frame)
            .collect())
    };
    let start = Instant::now();
    ask(0, &options)?;
    let building = start.elapsed().as_secs_f64();
    let indexed = timed(|query| ask(query, &options))?;
    options.video.exhaustive = true;
    let (exhaustive, scanned) = (timed(|query| ask(query, &options))?, timed(scan)?);

    let row = |(method, (milliseconds, answers)): (&str, &Timed)| {
        let right =
            answers.iter().zip(&exhaustive.1).map(|(own, all)| own.intersection(all).count()).sum::<usize>();
        let recall = percent(right as f64, (K * QUERIES) as f64);
        json!({ "method": method, "ms": milliseconds, "times the index's": milliseconds / indexed.0, "% recall": recall })
    };
    let rows =
        [("the index", &indexed), ("--exhaustive", &exhaustive), ("a scan in memory", &scanned)].map(row);
    bench.report(&format!("The {K} nearest of {FRAMES} frames, indexed in {building:.1} s"), rows.into());
    Ok(())
}

/// The mean milliseconds of a query, and each one's frames.
type Timed = (f64, Vec<HashSet<usize>>);

fn timed(query: impl Fn(usize) -> Result<HashSet<usize>>) -> Result<Timed> {
    let start = Instant::now();
    let answers = (0..QUERIES).map(query).collect::<Result<_>>()?;
    Ok((1e3 * start.elapsed().as_secs_f64() / QUERIES as f64, answers))
}
