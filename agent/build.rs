//! Has the linker pack the programs' relocations. That spares each process reading 7 MB at its start, and keeping them.

use std::env;
use std::process::Command;

/// The first release of glibc that can load such a program.
const LEAST_GLIBC: (u32, u32) = (2, 36);

fn main() {
    // Otherwise any change in the package would run this again.
    println!("cargo::rerun-if-env-changed=HOST");
    let is_native = env::var("HOST") == env::var("TARGET");
    if is_native && glibc().is_some_and(|version| version >= LEAST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// This machine's, if it has one.
fn glibc() -> Option<(u32, u32)> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let mut numbers = str::from_utf8(&answer).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
