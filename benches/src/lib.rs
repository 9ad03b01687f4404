//! What the benchmarks share: running our command and the peers in a scratch folder, and printing tables.

pub mod values;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use tempfile::TempDir;

const AS_COMMAND: &str = "as-ripplestream";

/// A scratch folder, and the tables so far. The data is linked into it, so no argument has a space in it.
pub struct Bench {
    scratch: TempDir,
    tables: Map<String, Value>,
}

/// To be called first in `main`. [`Bench::ours`] starts the benchmark again as the `ripplestream` command, so
/// that what is timed is a whole process of the same build. This runs the command if that is the case.
pub fn act_as_command() -> Option<ExitCode> {
    env::args_os().nth(1).filter(|first| first == AS_COMMAND)?;
    let status = ripplestream::cli::run(env::args_os().skip(1));
    eprint!("{}", fs::read_to_string("/proc/self/status").unwrap_or_default());
    Some(status.into())
}

/// The `ripplestream` command. See [`act_as_command`].
pub fn command() -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(AS_COMMAND);
    Ok(command)
}

impl Bench {
    /// A scratch folder in which `data` leads to the data sets.
    pub fn new(data: &Path) -> Result<Self> {
        let bench = Self { scratch: tempfile::tempdir()?, tables: Map::new() };
        bench.link("data", data).map(|()| bench)
    }

    /// Makes a file or folder available under a name in the scratch folder.
    pub fn link(&self, name: &str, target: &Path) -> Result<()> {
        let target = target.canonicalize().with_context(|| target.display().to_string())?;
        Ok(std::os::unix::fs::symlink(target, self.path(name))?)
    }

    /// Where a name in the scratch folder is.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The bytes of a file, or of every file in a folder.
    pub fn size(&self, name: &str) -> Result<u64> {
        // A writer keeps its second copy of the last commit to itself.
        let is_counted = |file: &walkdir::DirEntry| !file.file_name().to_string_lossy().starts_with(".head-");
        let files =
            walkdir::WalkDir::new(self.path(name)).follow_links(true).into_iter().filter_entry(is_counted);
        files
            .map(|file| {
                Ok(Some(file?.metadata()?).filter(|file| file.is_file()).map_or(0, |file| file.len()))
            })
            .sum()
    }

    /// Deletes the store, the peers' output, and all of the cache but the models.
    pub fn clear(&self) -> Result<()> {
        let folders = ["store", "cache/dictionaries", "out"].map(|name| self.path(name));
        Ok(folders.iter().filter(|folder| folder.exists()).try_for_each(fs::remove_dir_all)?)
    }

    /// Runs a command that must succeed. The arguments are split at spaces.
    pub fn run(&self, mut command: Command, arguments: &str) -> Result<Output> {
        command.args(arguments.split_whitespace()).current_dir(self.scratch.path());
        let output = command.output().with_context(|| format!("{command:?}"))?;
        ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(output)
    }

    /// The bytes of some files after `tar` and `gzip`.
    pub fn gzip(&self, files: &[PathBuf]) -> Result<u64> {
        let names =
            files.iter().map(|file| Ok(std::path::absolute(file)?.into_os_string().into_encoded_bytes()));
        fs::write(self.path("names"), names.collect::<Result<Vec<_>>>()?.join(&0))?;
        self.run(Command::new("tar"), "--dereference --null --files-from names -czf files.tar.gz")?;
        self.size("files.tar.gz")
    }

    /// Runs `ripplestream`, and returns its JSON with `peak_kb` added.
    pub fn ours(&self, arguments: &str) -> Result<Value> {
        let mut command = command()?;
        command.arg("--json").env("RIPPLESTREAM_CACHE", "cache");
        command.env("RIPPLESTREAM_DETECTOR", "detector.onnx");
        let output = self.run(command, arguments)?;
        let mut summary: Value = serde_json::from_slice(&output.stdout)?;
        summary["peak_kb"] = number_after("VmHWM:", &output.stderr).into();
        Ok(summary)
    }

    /// Runs one of the scripts in `peers`, and returns its JSON.
    pub fn python(&self, script: &str, arguments: &str) -> Result<Value> {
        let mut command = Command::new("python3");
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(script));
        command.env("ORT_DISABLE_TELEMETRY", "1").env("RIPPLESTREAM_CACHE", "cache");
        Ok(serde_json::from_slice(&self.run(command, arguments)?.stdout)?)
    }

    /// Prints rows that have the same keys as a Markdown table, and keeps them.
    pub fn report(&mut self, title: &str, rows: Vec<Value>) {
        let cell = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Number(number) if number.is_f64() => format!("{:.2}", number.as_f64().unwrap_or(f64::NAN)),
            Value::Null => String::new(),
            other => other.to_string(),
        };
        let objects = rows.iter().filter_map(Value::as_object);
        let header: Vec<String> = objects.clone().take(1).flat_map(|row| row.keys().cloned()).collect();
        let mut lines = vec![header.clone(), vec!["---".into(); header.len()]];
        lines.extend(
            objects.map(|row| header.iter().map(|key| row.get(key).map_or(String::new(), cell)).collect()),
        );
        let widths: Vec<usize> =
            (0..header.len()).map(|i| lines.iter().map(|line| line[i].len()).max().unwrap_or(0)).collect();
        println!("\n{title}\n");
        for line in lines {
            let cells: Vec<String> =
                line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            println!("| {} |", cells.join(" | "));
        }
        self.tables.insert(title.into(), rows.into());
    }

    /// Writes the tables as JSON, if a file is given.
    pub fn finish(self, json: Option<PathBuf>) -> Result<ExitCode> {
        if let Some(path) = json {
            fs::write(path, serde_json::to_string_pretty(&self.tables)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The number on the last line that starts with a label.
pub fn number_after(label: &str, output: &[u8]) -> Option<u64> {
    let text = String::from_utf8_lossy(output);
    text.lines().rev().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

/// A figure from JSON, or NaN.
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

/// A share, from 0 to 100.
pub fn percent(part: f64, whole: f64) -> f64 {
    100.0 * part / whole
}
