//! What Linux says of this machine. Whatever it does not say is left out.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::Properties;

/// The processor, the memory, and the free storage in the current folder.
pub fn hardware() -> Properties {
    let number = |text: String| text.split_whitespace().next()?.parse::<f64>().ok();
    let hundredths = |number: f64| Value::from((number * 100.0).round() / 100.0);
    let top_khz = read(Path::new("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq")).and_then(number);
    let mhz = top_khz.map(|khz| khz / 1e3).or_else(|| field("/proc/cpuinfo", "cpu MHz").and_then(number));
    let memory = field("/proc/meminfo", "MemTotal").and_then(number).map(|kib| kib * 1024.0);
    let storage = rustix::fs::statvfs(".").ok().map(|disk| disk.f_bavail as f64 * disk.f_frsize as f64);
    let found = [
        ("os", Some(std::env::consts::OS.into())),
        ("arch", Some(std::env::consts::ARCH.into())),
        (
            "processor",
            field("/proc/cpuinfo", "model name").or_else(|| field("/proc/cpuinfo", "Model")).map(Value::from),
        ),
        ("cores", Some(crate::task::cores().into())),
        ("cpu_ghz", mhz.map(|mhz| hundredths(mhz / 1e3))),
        ("memory_gb", memory.map(|bytes| hundredths(bytes / 1e9))),
        ("storage_gb", storage.map(|bytes| hundredths(bytes / 1e9))),
    ];
    found.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

/// The charge in percent, if the machine is running on its batteries. A mouse's battery does not count.
pub fn battery(supplies: &Path) -> Option<f64> {
    let folders = fs::read_dir(supplies).ok()?.flatten().map(|entry| entry.path());
    let says = |folder: &Path, file: &str, word: &str| read(&folder.join(file)).is_some_and(|it| it == word);
    let batteries: Vec<_> = folders
        .filter(|it| (says(it, "type", "Battery") || says(it, "type", "UPS")) && !says(it, "scope", "Device"))
        .collect();
    let charges: Vec<f64> =
        batteries.iter().filter_map(|it| read(&it.join("capacity"))?.parse().ok()).collect();
    let is_draining = batteries.iter().any(|battery| says(battery, "status", "Discharging"));
    (is_draining && !charges.is_empty()).then(|| charges.iter().sum::<f64>() / charges.len() as f64)
}

fn read(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = read(Path::new(file))?;
    let (_, value) =
        text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(value.trim().into())
}
