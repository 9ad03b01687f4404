use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use image::{Rgb, RgbImage};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use walkdir::WalkDir;

pub use crate::common::{Desk, notices};

impl Desk {
    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Appends these rows of the [`table`] to the stream `boiler`.
    #[track_caller]
    pub fn ingest(&self, store: &str, rows: Range<u64>, flags: &str) -> serde_json::Value {
        self.save("boiler.csv", table(rows));
        self.run(&format!("ingest {store} boiler.csv {flags}"))
    }

    /// The CSV of the stream `boiler`, unless the flags name another.
    #[track_caller]
    pub fn csv(&self, store: &str, flags: &str) -> String {
        let stream = if flags.contains("--stream") { "" } else { "--stream boiler" };
        self.run(&format!("export {store} -o out.csv --force {stream} {flags}"));
        fs::read_to_string(self.path("out.csv")).unwrap()
    }

    /// The files in a folder by their paths in it, but for those that a store keeps to itself.
    pub fn files(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let files =
            WalkDir::new(self.path(folder)).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let paths = files.map(|entry| entry.into_path()).filter(|path| {
            !["/.bookmark", "/.head-", "/.spare-"].iter().any(|own| path.to_string_lossy().contains(own))
        });
        paths
            .map(|path| (path.strip_prefix(self.path(folder)).unwrap().into(), fs::read(path).unwrap()))
            .collect()
    }

    pub fn size(&self, folder: &str) -> u64 {
        self.files(folder).values().map(|bytes| bytes.len() as u64).sum()
    }

    pub fn ours(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_ripplestream"), arguments)
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running(self.ours(arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
    }
}

/// A process that is killed when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A row a minute from the start of 2026, as `export` writes it.
pub fn table(rows: Range<u64>) -> String {
    let row = |row: u64| {
        let time = jiff::Timestamp::from_second(1_767_225_600 + 60 * row as i64).unwrap();
        let hundredths = 2_000 + row % 700 + row.wrapping_mul(0x9E37_79B9_7F4A_7C15) % 1_009 % 97;
        format!(
            "{time},{}.{}{},{}\n",
            hundredths / 100,
            hundredths / 10 % 10,
            1 + hundredths % 9,
            ["on", "off"][row as usize / 50 % 2]
        )
    };
    format!("time,celsius,state\n{}", rows.map(row).collect::<String>())
}

/// Bytes that do not compress.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

/// A scene that changes every fifth frame, and flickers a little in between.
pub fn frame(number: u64) -> RgbImage {
    let shade = |x: u32, y: u32| (number / 5 * 50 % 200) as u8 + ((u64::from(x + 2 * y) + number) % 4) as u8;
    RgbImage::from_fn(32, 24, |x, y| Rgb([shade(x, y), 100, 40 + shade(y, x)]))
}
