//! The transforms whose first coefficients are a streamlet's signature.

use std::f64::consts::FRAC_1_SQRT_2;
use std::str::FromStr;

use rustdct::DctPlanner;

use crate::{Error, Result};

/// The transform behind a signature.
///
/// The wavelets have PyWavelets' names and give the coefficients of its `wavedec` in `periodization`
/// mode, taken down to one approximation, coarsest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transform {
    /// `haar`.
    #[default]
    Haar,
    /// `db2`: Daubechies' wavelet with four taps, also called D4.
    Db2,
    /// `db4`: Daubechies' wavelet with four vanishing moments and eight taps.
    Db4,
    /// `dct`: the orthonormal DCT-II, as SciPy's `dct(x, norm="ortho")`.
    Dct,
}

const HAAR: [f64; 2] = [FRAC_1_SQRT_2; 2];
const DB2: [f64; 4] = [0.48296291314453416, 0.8365163037378079, 0.2241438680420134, -0.12940952255126037];
const DB4: [f64; 8] = [
    0.2303778133088965,
    0.7148465705529157,
    0.6308807679298589,
    -0.027983769416859854,
    -0.18703481171909309,
    0.030841381835560764,
    0.0328830116668852,
    -0.010597401785069032,
];

impl FromStr for Transform {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "haar" => Ok(Self::Haar),
            "db2" | "d4" => Ok(Self::Db2),
            "db4" => Ok(Self::Db4),
            "dct" => Ok(Self::Dct),
            _ => Err(Error::Usage(format!("{name:?} is not a transform; choose haar, db2, db4 or dct"))),
        }
    }
}

impl Transform {
    /// For each of the first `coefficients`, the weights that give it from a streamlet's values.
    pub(crate) fn basis(self, window: usize, coefficients: usize) -> Vec<Vec<f64>> {
        let mut basis = vec![vec![0.0; window]; coefficients];
        let dct = DctPlanner::new().plan_dct2(window);
        for position in 0..window {
            let mut response = vec![0.0; window];
            response[position] = 1.0;
            match self {
                Self::Haar => response = wavelet(response, &HAAR),
                Self::Db2 => response = wavelet(response, &DB2),
                Self::Db4 => response = wavelet(response, &DB4),
                Self::Dct => {
                    dct.process_dct2(&mut response);
                    response.iter_mut().for_each(|value| *value *= (2.0 / window as f64).sqrt());
                    response[0] *= FRAC_1_SQRT_2;
                }
            }
            basis.iter_mut().zip(response).for_each(|(weights, value)| weights[position] = value);
        }
        basis
    }
}

fn wavelet(mut values: Vec<f64>, low_pass: &[f64]) -> Vec<f64> {
    let taps = low_pass.len();
    let high_pass: Vec<f64> =
        (0..taps).map(|k| low_pass[taps - 1 - k] * if k % 2 == 0 { 1.0 } else { -1.0 }).collect();
    let mut details = Vec::new();
    while let [_, .., last] = values[..] {
        if values.len() % 2 == 1 {
            values.push(last);
        }
        let length = values.len();
        let filter = |weights: &[f64]| -> Vec<f64> {
            let at = |output: usize, tap: usize| {
                values[(2 * output + tap + taps * length + 1 - taps / 2) % length]
            };
            (0..length / 2).map(|output| (0..taps).map(|tap| weights[tap] * at(output, tap)).sum()).collect()
        };
        details.splice(..0, filter(&high_pass));
        values = filter(low_pass);
    }
    [values, details].concat()
}
