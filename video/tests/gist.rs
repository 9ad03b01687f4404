//! GIST against a direct implementation: every filter at every pixel, in 64-bit floats.

use std::f64::consts::{LN_2, PI, TAU};

use ndarray::{Array2, Axis, s};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream_datasets::footage::Street;
use ripplestream_testing::data;
use ripplestream_video::RgbImage;
use ripplestream_video::gist::{self, SIDE};
use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlanner};

fn transform(mut image: Array2<Complex64>, direction: FftDirection) -> Array2<Complex64> {
    let fft = FftPlanner::new().plan_fft(image.nrows(), direction);
    for axis in [Axis(0), Axis(1)] {
        for mut lane in image.lanes_mut(axis) {
            let mut values = lane.to_vec();
            fft.process(&mut values);
            lane.iter_mut().zip(values).for_each(|(target, value)| *target = value);
        }
    }
    image
}

/// Applies a transfer function of the horizontal and vertical cycles per image.
fn filter(image: &Array2<f64>, gain: impl Fn(f64, f64) -> f64) -> Array2<Complex64> {
    let side = image.nrows();
    let cycles = |index: usize| if index < side / 2 { index as f64 } else { index as f64 - side as f64 };
    let mut spectrum = transform(image.mapv(Complex64::from), FftDirection::Forward);
    spectrum.indexed_iter_mut().for_each(|((y, x), value)| *value *= gain(cycles(x), cycles(y)));
    transform(spectrum, FftDirection::Inverse) / Complex64::from((side * side) as f64)
}

fn mirror(image: &Array2<f64>, margin: usize) -> Array2<f64> {
    let indices: Vec<usize> = (0..margin).rev().chain(0..SIDE).chain((SIDE - margin..SIDE).rev()).collect();
    image.select(Axis(0), &indices).select(Axis(1), &indices)
}

fn direct(grey: &Array2<f64>) -> Vec<f64> {
    let low_pass = |image: &Array2<f64>| filter(image, |x, y| (-(x * x + y * y) / (16.0 / LN_2)).exp());
    let logs = mirror(&grey.mapv(f64::ln_1p), 5);
    let whitened = &logs - low_pass(&logs).mapv(|value| value.re);
    let even = &whitened / low_pass(&(&whitened * &whitened)).mapv(|energy| 0.2 + energy.norm().sqrt());
    let padded = mirror(&even.slice(s![5..5 + SIDE, 5..5 + SIDE]).to_owned(), 32);

    let mut values = Vec::new();
    for (scale, turn) in (0..4).flat_map(|scale| (0..8).map(move |turn| (scale, turn))) {
        let peak = padded.nrows() as f64 * 0.3 / 1.85f64.powi(scale);
        let response = filter(&padded, |x, y| {
            let angle = (y.atan2(x) + PI * f64::from(turn) / 8.0 + PI).rem_euclid(TAU) - PI;
            (-3.5 * (x.hypot(y) / peak - 1.0).powi(2) - TAU * angle * angle).exp()
        });
        let magnitude = response.slice(s![32..32 + SIDE, 32..32 + SIDE]).mapv(Complex64::norm);
        values.extend(magnitude.exact_chunks((32, 32)).into_iter().map(|cell| cell.sum()));
    }
    let length = values.iter().map(|value| value * value).sum::<f64>().sqrt();
    values.iter().map(|value| value / length).collect()
}

fn assert_within_one_percent(name: &str, grey: &Array2<f64>) {
    let ours = gist::of_grey(&std::array::from_fn(|i| grey[(i / SIDE, i % SIDE)] as f32));
    assert_eq!(ours.len(), 512);
    let squares = ours.iter().zip(direct(grey)).map(|(ours, direct)| (f64::from(*ours) - direct).powi(2));
    let error = squares.sum::<f64>().sqrt();
    assert!(error < 0.01, "{name} is {error} from the direct descriptor");
}

fn grey_of(image: RgbImage) -> Array2<f64> {
    let small = image::DynamicImage::from(image).thumbnail_exact(SIDE as u32, SIDE as u32).into_luma8();
    Array2::from_shape_fn((SIDE, SIDE), |(y, x)| small[(x as u32, y as u32)][0].into())
}

#[test]
fn generated_pictures_are_within_one_percent_of_the_direct_descriptor() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let drawn = |level: fn(usize, usize) -> f64| Array2::from_shape_fn((SIDE, SIDE), |(y, x)| level(x, y));
    assert_within_one_percent(
        "noise",
        &Array2::from_shape_simple_fn((SIDE, SIDE), || random.random_range(0.0..255.0)),
    );
    assert_within_one_percent(
        "a grating",
        &drawn(|x, y| 128.0 + 100.0 * (0.9 * x as f64 + 0.4 * y as f64).sin()),
    );
    assert_within_one_percent("a chequerboard", &drawn(|x, y| ((x / 8 + y / 8) % 2 * 255) as f64));
    assert_within_one_percent("one edge", &drawn(|x, _| if x < 64 { 20.0 } else { 200.0 }));
    assert_within_one_percent("a street", &grey_of(Street::new(1, 320, 240).frame(35)));
}

#[test]
fn photographs_are_within_one_percent_of_the_direct_descriptor() {
    let Some(routes) = data("routes") else { return };
    for name in [
        "gardens-point/day_right/Image050.jpg",
        "gardens-point/night_right/Image120.jpg",
        "corridor-loop/samples/7.jpg",
    ] {
        assert_within_one_percent(name, &grey_of(image::open(routes.join(name)).unwrap().into_rgb8()));
    }
}

#[test]
fn a_flat_picture_has_no_texture() {
    for level in [0, 77, 255] {
        assert_eq!(gist::of_image(&RgbImage::from_pixel(3, 500, image::Rgb([level; 3]))), [0.0; 512]);
    }
}

/// This program embeds the crate and never starts the detector.
#[test]
fn the_runtime_s_telemetry_is_off_before_any_thread_starts() {
    assert!(std::env::var_os("ORT_DISABLE_TELEMETRY").is_some());
}
