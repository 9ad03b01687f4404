//! Writes the demo's input: a month of readings from four pumps, and frames from a camera on a street.

use std::error::Error;
use std::path::PathBuf;

use ripplestream_datasets::footage::Street;
use ripplestream_datasets::series::write_pumps;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: generate-demo FOLDER")?);
    write_pumps(&folder.join("pumps"), 4, 30)?;
    Street::new(1, 640, 360).write_frames(&folder.join("street"), 300)?;
    Ok(())
}
