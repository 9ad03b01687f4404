use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::pattern::square_between;
use super::*;

/// Noise on a wave, with flat runs, gaps, and in some a large offset or a huge spike.
fn series(rng: &mut ChaCha8Rng, length: usize) -> Vec<f64> {
    let offset = [0.0, 1e9][rng.random_range(0..2)];
    let mut values = Vec::from_iter(
        (0..length).map(|row| offset + (5.0 * (row as f64 / 9.0).sin()).round() + rng.random::<f64>()),
    );
    for filler in [offset, f64::NAN, [1e15, offset][rng.random_range(0..2)]] {
        let start = rng.random_range(0..length);
        values[start..length.min(start + rng.random_range(1..60))].fill(filler);
    }
    values
}

/// The first `k` of some windows in order of rank, without those that overlap an earlier one.
fn apart(mut ranked: Vec<(f64, usize)>, window: usize, k: usize) -> Vec<(usize, f64)> {
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let mut taken: Vec<(usize, f64)> = Vec::new();
    for (rank, row) in ranked {
        if taken.len() < k && taken.iter().all(|(other, _)| other.abs_diff(row) >= window) {
            taken.push((row, rank.abs().sqrt()));
        }
    }
    taken
}

#[test]
fn distances_are_euclidean_and_shapes_have_no_level_or_scale() {
    let square = |a: &[f64], b: &[f64], normalize| square_between(a, b, normalize, f64::INFINITY);
    assert_eq!(square(&[0.0, 3.0], &[4.0, 0.0], false), Some(25.0));
    assert_eq!(square(&[0.0, 2.0], &[100.0, 500.0], true), Some(0.0));
    assert_eq!(square(&[0.0, 2.0], &[2.0, 0.0], true), Some(8.0));
    assert_eq!(square(&[0.0, 2.0], &[7.0, 7.0], true), Some(2.0));
    assert_eq!(square(&[0.0, 2.0], &[7.0, f64::NAN], true), None);
}

#[test]
fn the_nearest_windows_are_those_of_a_full_comparison() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for round in 0..60 {
        let (window, k, normalize) = (rng.random_range(1..70), rng.random_range(1..9), round % 2 == 0);
        let values = series(&mut rng, 7000);
        let like =
            Vec::from_iter(values.iter().skip(100 * round).filter(|it| it.is_finite()).take(window).copied());
        let squares =
            values.windows(window).map(|other| square_between(&like, other, normalize, f64::INFINITY));
        let expected = apart(squares.zip(0..).filter_map(|(it, row)| Some((it?, row))).collect(), window, k);

        let pattern = Pattern::new(&like, normalize);
        let nearest = Nearest::new(&pattern, k);
        nearest.scan(0, 3000, &values[3000..]);
        nearest.scan(0, 0, &values[..3000 + window - 1]);
        let found = Vec::from_iter(nearest.finish().iter().map(|hit| (hit.row, hit.square.sqrt())));
        assert_eq!(found, expected, "round {round}");
    }
}

#[test]
fn the_discords_are_those_of_a_full_comparison() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for round in 0..12 {
        let (window, normalize) = (rng.random_range(3..24), round % 2 == 0);
        let values = series(&mut rng, if round < 2 { 2300 } else { 300 });
        let nearest = |(own, row): (&[f64], usize)| {
            let others = values.windows(window).zip(0..).filter(|(_, other)| row.abs_diff(*other) >= window);
            let squares =
                others.filter_map(|(other, _)| square_between(own, other, normalize, f64::INFINITY));
            Some((-squares.reduce(f64::min)?, row))
        };
        let expected = apart(values.windows(window).zip(0..).filter_map(nearest).collect(), window, 4);
        assert_eq!(
            discords(&values, window, normalize, 4, || Ok::<_, ()>(())),
            Ok(expected),
            "round {round}"
        );
    }
    assert_eq!(discords(&[1.0, 2.0, 3.0], 2, false, 1, || Ok::<_, ()>(())), Ok(Vec::new()));
}
