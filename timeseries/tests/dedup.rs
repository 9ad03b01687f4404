//! Signatures, and rewriting arrays in memory.

#![allow(clippy::unwrap_used)]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ripplestream_timeseries::{Bound, DedupOptions, StreamletPlugin, Streamlets, Transform, dedup_series};

fn options(error: f64, window: usize) -> DedupOptions {
    let mut options = DedupOptions::default();
    (options.error, options.streamlets.window) = (Bound::Absolute(error), window);
    options
}

/// The values are from PyWavelets 1.9's `wavedec(x, name, "periodization")` and SciPy 1.17's
/// `dct(x, norm="ortho")`.
#[test]
fn signatures_are_those_of_pywavelets_and_scipy() {
    let expected = [
        (32, "haar", [24.9255140368, 1.23743686708, -3.0, -4.75, -9.54594154602, 7.42462120246]),
        (
            32,
            "db2",
            [24.9255140368, 0.787520939212, 10.4680761721, -0.438951897425, -9.5766769063, 3.90030669829],
        ),
        (
            32,
            "db4",
            [24.9255140368, -4.65915126792, -1.33052340771, -0.74293813798, 11.4753734965, -12.4575741754],
        ),
        (
            32,
            "dct",
            [24.9255140368, -1.16633325359, 0.840650030872, -10.7274457652, -5.71197459519, -14.1833164478],
        ),
        (12, "haar", [23.75, -8.25, -9.54594154602, 0.0, -2.0, -10.5]),
        (
            12,
            "db2",
            [26.4673865453, 7.32756119636, -11.1140678989, 9.68761796301, 3.36810796608, 2.73653810568],
        ),
        (
            12,
            "db4",
            [15.5107612561, 16.8370079559, -1.36884004175, -4.49254793895, -3.81025415569, -0.264853832827],
        ),
        (
            12,
            "dct",
            [18.1865334795, -12.0450097839, -5.40747728811, 6.77799740127, -5.65685424949, -3.63757899566],
        ),
    ];
    for (window, name, expected) in expected {
        let mut streamlets = Streamlets::default();
        (streamlets.window, streamlets.transform, streamlets.coefficients) =
            (window, name.parse().unwrap(), 6);
        let values: Vec<f64> = (0..window).map(|i| ((7 * i * i + 3 * i) % 23) as f64 - 5.5).collect();
        let actual = StreamletPlugin::new(Bound::EXACT, &streamlets).unwrap().coefficients(&values);
        assert_eq!(actual.len(), 6);
        assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{name}: {actual:?}");
    }
}

#[test]
fn two_windows_of_zeros_match_and_two_constant_ones_far_apart_do_not() {
    let values = [[0.0; 8], [0.0; 8], [5.0; 8], [500.0; 8]].concat();
    assert_eq!(dedup_series(&values, &options(0.5, 8)).unwrap().links, [0, 0, 2, 3]);
}

#[test]
fn nan_and_infinity_never_match_a_number() {
    for odd in [f64::NAN, f64::INFINITY] {
        let values = [1.0, 2.0, 0.0, 4.0, 1.0, 2.0, odd, 4.0, 1.1, 2.0, odd, 4.0];
        for unchecked in [false, true] {
            let mut options = options(1e9, 4);
            options.unchecked = unchecked;
            let result = dedup_series(&values, &options).unwrap();
            assert_eq!(result.links, [0, 1, 1]);
            assert_eq!(result.values[10].to_bits(), odd.to_bits());
        }
    }
}

#[test]
fn a_slow_drift_gets_a_new_representative_each_time_it_passes_the_bound() {
    let values: Vec<i32> = (0..10).flat_map(|level| [level; 4]).collect();
    let mut options = options(3.0, 4);
    // The last link would take the total down by more than 16 bounds and 1%.
    assert_eq!(dedup_series(&values, &options).unwrap().links, [0, 0, 0, 0, 4, 4, 4, 4, 8, 9]);
    options.pointwise = true;
    assert_eq!(dedup_series(&values, &options).unwrap().links, [0, 0, 0, 0, 4, 4, 4, 4, 8, 8]);
}

#[test]
fn the_papers_rule_reports_the_error_that_it_caused() {
    let (mut values, mut options) = (vec![0.0; 64], options(1.0, 32));
    (values[40], values[41]) = (50.0, -50.0);
    assert_eq!(dedup_series(&values, &options).unwrap().links, [0, 1]);
    options.unchecked = true;
    let result = dedup_series(&values, &options).unwrap();
    assert_eq!((result.links, result.worst_error), (vec![0, 0], 50.0));
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    for (error, window) in [(-1.0, 8), (f64::NAN, 8), (f64::INFINITY, 8), (1.0, 0), (1.0, 5000)] {
        assert!(dedup_series(&[1.0], &options(error, window)).is_err(), "{error} {window}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_link_is_an_exact_copy_of_a_kept_streamlet_within_the_bound(
        values in prop::collection::vec(-4..4i16, 0..200),
        error in 0..4i16,
        window in 1..7usize,
        transform in prop::sample::select(&[Transform::Haar, Transform::Db2, Transform::Db4, Transform::Dct]),
    ) {
        let mut options = options(error.into(), window);
        (options.streamlets.transform, options.streamlets.coefficients) = (transform, window);
        let result = dedup_series(&values, &options).unwrap();
        let streamlets: Vec<&[i16]> = values.chunks(window).collect();
        let gap = |a: &[i16], b: &[i16]| a.iter().zip(b).map(|(a, b)| (a - b).abs()).max().unwrap_or(0);
        for (index, (&link, rewritten)) in result.links.iter().zip(result.values.chunks(window)).enumerate() {
            prop_assert!(link <= index && result.links[link] == link);
            prop_assert_eq!(rewritten, streamlets[link]);
            // A duplicate of a representative is always found, whatever else is near.
            let is_duplicate = (0..index).any(|other| result.links[other] == other && streamlets[other] == streamlets[index]);
            prop_assert!(link != index || !is_duplicate);
        }
        prop_assert!(gap(&values, &result.values) <= error);
        prop_assert_eq!(result.worst_error, f64::from(gap(&values, &result.values)));
    }

    #[test]
    fn a_tiny_dictionary_costs_links_and_never_the_bound(
        values in prop::collection::vec(prop_oneof![9 => -2.0..2.0f32, 1 => any::<f32>()], 0..300),
        memory in 0..3000usize,
    ) {
        let mut options = options(0.7, 2);
        options.streamlets.memory = memory;
        let result = dedup_series(&values, &options).unwrap();
        for (written, read) in values.iter().zip(result.values) {
            prop_assert!(written.to_bits() == read.to_bits() || f64::from((written - read).abs()) <= 0.7);
        }
    }
}
