//! What stands out from the noise is kept, however small or dim, and noise alone is not.

use image::{Rgb, RgbImage};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::video::{Effort, Options};

use crate::support::*;

const FRAMES: u32 = 60;

/// A dark wall with some texture, before a sensor whose noise moves a pixel by up to `noise` levels.
fn night(number: u32, noise: i32, thing: impl Fn(u32, u32) -> i32) -> RgbImage {
    let mut random = ChaCha8Rng::seed_from_u64(number.into());
    RgbImage::from_fn(320, 128, |x, y| {
        let wall = 45 + (x / 40 % 3 * 6 + y / 32 * 3) as i32;
        Rgb([(wall + thing(x, y) + random.random_range(-noise..=noise)).clamp(0, 255) as u8; 3])
    })
}

/// The mean of a picture's green within a rectangle.
fn level(picture: &RgbImage, [left, top, width, height]: [u32; 4]) -> f64 {
    let pixels = (top..top + height).flat_map(|y| (left..left + width).map(move |x| (x, y)));
    pixels.map(|place| f64::from(picture[place][1])).sum::<f64>() / f64::from(width * height)
}

#[test]
fn a_dim_figure_and_a_speck_are_in_place_in_every_frame() {
    for (width, height, contrast, noise, effort) in [
        (24, 60, -20, 5, Effort::Normal),
        (24, 60, -10, 3, Effort::Low),
        (6, 6, 40, 5, Effort::Normal),
        (4, 4, 50, 2, Effort::Low),
    ] {
        let place = |number: u32| [10 + 5 * number / 2, 34, width, height];
        let frame = |number| {
            let [left, top, ..] = place(number);
            let is_inside = |x, y| (left..left + width).contains(&x) && (top..top + height).contains(&y);
            night(number, noise, |x, y| if is_inside(x, y) { contrast } else { 0 })
        };
        let (desk, frames) = (Desk::new(), Vec::from_iter((0..FRAMES).map(frame)));
        let mut options = desk.options();
        options.effort = effort;
        // The faintest moves too little in one frame to stand out.
        let lag = u64::from(contrast == -10);
        assert!(
            (0..).zip(links(&frames, &options)).all(|(number, link)| number - link <= lag),
            "{width}x{height} of {contrast}"
        );
        desk.write(&frames, &options);
        let empty = night(0, 0, |_, _| 0);
        for (number, picture) in (0..).zip(desk.pictures("camera")) {
            let kept = (level(&picture, place(number)) - level(&empty, place(number))) / f64::from(contrast);
            assert!(kept > 0.5, "frame {number} has {kept} of {width}x{height} of {contrast}");
        }
    }
}

#[test]
fn each_frame_shows_its_own_second_on_a_small_clock() {
    // The top, the right pair, the bottom, the left pair and the middle of a digit of 8x14 pixels.
    const STROKES: [[u32; 4]; 7] =
        [[0, 0, 8, 1], [7, 0, 1, 7], [7, 7, 1, 7], [0, 13, 8, 1], [0, 7, 1, 7], [0, 0, 1, 7], [0, 7, 8, 1]];
    const DIGITS: [u8; 10] = [0x3F, 0x06, 0x5B, 0x4F, 0x66, 0x6D, 0x7D, 0x07, 0x7F, 0x6F];
    let clock = |number: u32, second: usize, noise| {
        let lit = STROKES.iter().enumerate().filter(|(stroke, _)| DIGITS[second] >> stroke & 1 == 1);
        let is_lit = |x, y| {
            lit.clone()
                .any(|(_, [l, t, w, h])| (21 + l..21 + l + w).contains(&x) && (9 + t..9 + t + h).contains(&y))
        };
        night(number, noise, |x, y| if is_lit(x, y) { 120 } else { 0 })
    };
    let (desk, frames) =
        (Desk::new(), Vec::from_iter((0..FRAMES).map(|number| clock(number, number as usize / 6, 4))));
    assert_eq!(desk.write(&frames, &desk.options()).linked, 50);
    let faces = Vec::from_iter((0..10).map(|second| clock(0, second, 0)));
    for (number, picture) in desk.pictures("camera").iter().enumerate() {
        let pixels = (9..23).flat_map(|y| (21..29).map(move |x| (x, y)));
        let distance = |face: &RgbImage| {
            pixels.clone().map(|it| u32::from(face[it][1].abs_diff(picture[it][1]))).sum::<u32>()
        };
        assert_eq!((0..10).min_by_key(|second| distance(&faces[*second])), Some(number / 6));
    }
}

#[test]
fn an_unchanged_scene_links_however_noisy() {
    for noise in [0, 4, 14] {
        let (desk, frames) =
            (Desk::new(), Vec::from_iter((0..FRAMES).map(|number| night(number, noise, |_, _| 0))));
        assert_eq!(links(&frames, &Options::default()), [0; FRAMES as usize], "{noise}");
        assert_eq!(desk.write(&frames[..30], &desk.options()).linked, 29, "{noise}");
        let idle = desk.write(&frames[30..], &desk.options());
        assert!(idle.linked == 30 && idle.bytes_stored < 500, "{noise}: {idle:?}");
    }
}

#[test]
fn a_change_too_slow_to_see_between_frames_adds_up() {
    let dawning =
        |number: u32| night(number, 2, |x, y| if x / 8 == 9 && y / 8 == 5 { number as i32 / 3 } else { 0 });
    let (desk, frames) = (Desk::new(), Vec::from_iter((0..FRAMES).map(dawning)));
    desk.write(&frames, &desk.options());
    for (frame, picture) in frames.iter().zip(desk.pictures("camera")) {
        assert_close(&[level(&picture, [72, 40, 8, 8])], &[level(frame, [72, 40, 8, 8])], 10.0);
    }
}
