//! What the tests share.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A temporary folder with a store called `store` and a cache of its own, in which commands run.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Makes a file or folder from elsewhere available under a short name.
    #[allow(dead_code, reason = "not every test binary reads the real data")]
    pub fn link(&self, name: &str, target: &Path) {
        std::os::unix::fs::symlink(target.canonicalize().unwrap(), self.path(name)).unwrap();
    }

    /// The arguments are split at spaces.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env("RIPPLESTREAM_CACHE", self.path("cache")).env("RIPPLESTREAM_WRITER", "edge");
        command
    }

    /// Runs `ripplestream` in a new process, and returns its exit status and its JSON.
    pub fn try_run(&self, arguments: &str) -> (i32, Value) {
        let output =
            self.command(env!("CARGO_BIN_EXE_ripplestream"), arguments).arg("--json").output().unwrap();
        let json = serde_json::from_slice(&output.stdout);
        (output.status.code().unwrap(), json.unwrap_or_else(|_| panic!("{arguments}: {output:?}")))
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Value {
        let (status, json) = self.try_run(arguments);
        assert_eq!(status, 0, "{arguments}: {json}");
        json
    }

    #[track_caller]
    pub fn refuses(&self, arguments: &str, status: i32, words: &[&str]) {
        let (actual, json) = self.try_run(arguments);
        let message = json["error"].as_str().unwrap_or_default();
        assert_eq!(actual, status, "{arguments}: {json}");
        assert!(words.iter().all(|word| message.contains(word)), "{arguments}: {message}");
    }
}

/// All that a command noted, a line each.
pub fn notices(json: &Value) -> String {
    json["notices"].as_array().unwrap().iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}
