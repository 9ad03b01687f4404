//! The promises about frames, on seeded footage of any size that jumps, drifts and returns.

use image::{Rgb, RgbImage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::video::{self, Annotation, Options};

use crate::support::*;

fn any_footage() -> impl Strategy<Value = Vec<RgbImage>> {
    (any::<u64>(), 1..50u32, 1..40u32, 1..40usize).prop_map(|(seed, width, height, length)| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut frames = vec![RgbImage::from_fn(width, height, |_, _| Rgb(random.random()))];
        while frames.len() < length {
            let earlier =
                if random.random_bool(0.2) { random.random_range(0..frames.len()) } else { frames.len() - 1 };
            let mut frame = frames[earlier].clone();
            let (left, top) = (random.random_range(0..width), random.random_range(0..height));
            let (side, step) = (random.random_range(1..60), random.random_range(-40..40));
            let channel = random.random_range(0..3);
            for (x, y, pixel) in frame.enumerate_pixels_mut() {
                if x.abs_diff(left) < side && y.abs_diff(top) < side {
                    pixel[channel] = pixel[channel].saturating_add_signed(step);
                }
            }
            frames.push(frame);
        }
        frames
    })
}

fn assert_links_hold(frames: &[RgbImage], links: &[u64], limit: u8) {
    assert_eq!(links.len(), frames.len());
    for (number, &link) in links.iter().enumerate() {
        assert!(link as usize <= number && links[link as usize] == link, "{number} links to a link");
        assert!(block_change(&frames[number], &frames[link as usize]) <= limit.into());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_link_is_to_a_kept_frame_within_the_limit(frames in any_footage(), limit in 0..60u8) {
        let mut options = Options::default();
        options.rule.block_limit = Some(limit);
        let links = links(&frames, &options);
        assert_links_hold(&frames, &links, limit);
        // No frame is kept that is a copy of the previous one's representative.
        for number in (1..frames.len()).filter(|&number| links[number] == number as u64) {
            prop_assert!(frames[number] != frames[links[number - 1] as usize]);
        }
    }

    #[test]
    fn a_misled_search_or_a_tiny_dictionary_breaks_no_limit(frames in any_footage(), memory in 0..40_000usize) {
        let mut options = Options::default();
        options.memory = memory;
        let misleading = (0..frames.len()).map(|number| {
            let mut annotation = Annotation::default();
            annotation.embedding = Some(vec![1.0, (number % 3) as f32]);
            Ok(annotation)
        });
        let links = video::dedup(footage(&frames).annotated(misleading), &options, &()).unwrap().links;
        assert_links_hold(&frames, &links, 24);
    }

    #[test]
    fn frames_come_back_on_time_and_the_reported_change_is_the_true_one(
        frames in any_footage(), crf in prop_oneof![Just(0), 10..40u8], fps in 1..60i64, cut in 0..40usize,
    ) {
        let desk = Desk::new();
        let mut options = desk.options();
        (options.crf, options.fps) = (crf, Some(fps as f64));
        let parts = <[&[RgbImage]; 2]>::from(frames.split_at(cut.min(frames.len())));
        let written: Vec<_> = parts.iter().filter(|part| !part.is_empty()).map(|part| desk.write(part, &options)).collect();

        let (stored, pictures) = (desk.read("camera"), desk.pictures("camera"));
        let mut links = Vec::new();
        for (number, frame) in (0..).zip(&stored) {
            prop_assert!((frame.time - number * 1_000_000_000 / fps).abs() <= 2);
            links.push(frame.representative.as_ref().map_or(frame.number, |(_, number)| *number));
            prop_assert!(pictures[number as usize] == pictures[links[number as usize] as usize]);
        }
        assert_links_hold(&frames, &links, 24);
        let linked = stored.iter().filter(|frame| frame.representative.is_some()).count() as u64;
        prop_assert_eq!(written.iter().map(|figures| figures.linked).sum::<u64>(), linked);
        let reported = written.iter().filter_map(|figures| figures.worst_error.get("block mean")).fold(0.0, |a, b| b.max(a));
        assert_close(&[reported], &[worst_change(&frames, &pictures)], 0.01);
        prop_assert!(reported <= 24.0);
        prop_assert!(crf > 0 || links.iter().all(|&link| pictures[link as usize] == frames[link as usize]));
    }

    #[test]
    fn the_number_of_threads_changes_no_decision_and_no_picture(frames in any_footage()) {
        let stored_with = |threads| {
            let (desk, pool) = (Desk::new(), rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
            pool.install(|| desk.write(&frames, &desk.options()));
            let links: Vec<_> = desk.read("camera").into_iter().map(|frame| frame.representative).collect();
            (links, desk.pictures("camera"))
        };
        prop_assert!(stored_with(1) == stored_with(5));
    }
}
