//! The `ripplestream` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ripplestream::cli::run(std::env::args_os()).into()
}
