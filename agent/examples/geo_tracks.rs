//! A third plugin: a bus drives one route again and again, and each stretch of it is stored once.
//!
//! Run it with `cargo run --release --example geo_tracks`.

use ripplestream::similarity_core::{GridIndex, Plugin};
use ripplestream::{Store, items};

/// Ten fixes of a GPS track, in metres east and north of the depot.
type Stretch = [[f64; 2]; 10];

/// Two stretches are alike when no fix moves by more than this.
struct Tracks {
    metres: f64,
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
        stretch.iter().zip(kept).all(|(a, b)| (a[0] - b[0]).hypot(a[1] - b[1]) <= self.metres)
    }

    fn keep(&self, stretch: &Stretch) -> Stretch {
        *stretch
    }
}

/// Forty laps of fifty stretches, with a few metres of wobble.
fn drive(day: u32) -> impl Iterator<Item = Stretch> {
    (0..2_000).map(move |stretch| {
        std::array::from_fn(|fix| {
            let step = f64::from(stretch * 10 + fix as u32);
            let (angle, wobble) = (step * std::f64::consts::TAU / 500.0, 3.0 * (step + f64::from(day)).sin());
            [2_000.0 * angle.cos() + wobble, 900.0 * angle.sin() - wobble]
        })
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let options = items::Options::new("geo-track");
    for day in 1..=2 {
        // The store is opened afresh, and the second day still links to the first.
        let mut store = Store::open_as(folder.path(), "bus-7")?;
        println!(
            "day {day}: {}",
            items::write(&mut store, "route", Tracks { metres: 10.0 }, drive(day), &options)?
        );
    }
    let stored = items::read::<Stretch>(&Store::open(folder.path())?, "route", "geo-track")?;
    println!("read back {} stretches", stored.collect::<Result<Vec<_>, _>>()?.len());
    Ok(())
}
