//! A whole plugin: a bus drives one route again and again, and each stretch of it is stored once.
//!
//! With arguments this program is the `ripplestream` command, with the kind `geo-track` added. Without any, it checks
//! the plugin and stores two days of driving. Run it with `cargo run --release --example geo_tracks`.

use std::process::ExitCode;

use ripplestream::items::{self, ItemPlugin, Items};
use ripplestream::similarity_core::{GridIndex, Plugin};
use ripplestream::{Engine, Store, cli};

/// Ten fixes of a GPS track, in metres east and north of the depot.
type Stretch = [[f64; 2]; 10];

/// Two stretches are alike when no fix moves by more than this.
#[derive(Clone)]
pub(crate) struct Tracks {
    pub metres: f64,
}

impl Plugin for Tracks {
    type Item = Stretch;
    type Representative = Stretch;
    type Index = GridIndex;

    fn index(&self) -> GridIndex {
        GridIndex::new(self.metres * 2f64.sqrt())
    }

    /// Where the stretch starts and ends.
    fn signature(&self, stretch: &Stretch) -> Vec<f64> {
        [stretch[0], stretch[9]].concat()
    }

    fn accept(&self, stretch: &Stretch, kept: &Stretch) -> bool {
        self.error(stretch, kept).is_some_and(|metres| metres <= self.metres)
    }

    fn error(&self, stretch: &Stretch, kept: &Stretch) -> Option<f64> {
        stretch.iter().zip(kept).map(|(a, b)| (a[0] - b[0]).hypot(a[1] - b[1])).max_by(f64::total_cmp)
    }

    fn keep(&self, stretch: &Stretch) -> Stretch {
        *stretch
    }
}

impl ItemPlugin for Tracks {
    fn kind(&self) -> &str {
        "geo-track"
    }

    fn tolerance(&self) -> Option<f64> {
        Some(self.metres)
    }

    fn with_tolerance(&self, metres: f64) -> Self {
        Self { metres }
    }
}

/// Forty laps of fifty stretches, with a few metres of wobble.
pub(crate) fn drive(day: u32) -> impl Iterator<Item = Stretch> {
    (0..2_000).map(move |stretch| {
        std::array::from_fn(|fix| {
            let step = f64::from(stretch * 10 + fix as u32);
            let (angle, wobble) = (step * std::f64::consts::TAU / 500.0, 3.0 * (step + f64::from(day)).sin());
            [2_000.0 * angle.cos() + wobble, 900.0 * angle.sin() - wobble]
        })
    })
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let tracks = Tracks { metres: 10.0 };
    if std::env::args_os().len() > 1 {
        return Ok(cli::run_with(Engine::default().with(Items(tracks))?, std::env::args_os()).into());
    }
    println!("{}", items::check(&tracks, drive(0).take(200))?);
    let folder = tempfile::tempdir()?;
    let options = items::Options::new(tracks.kind());
    for day in 1..=2 {
        // The store is opened afresh, and the second day still links to the first.
        let mut store = Store::open_as(folder.path(), "bus-7")?;
        println!("day {day}: {}", items::write(&mut store, "route", tracks.clone(), drive(day), &options)?);
    }
    Ok(ExitCode::SUCCESS)
}
