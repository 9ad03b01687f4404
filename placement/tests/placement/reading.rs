//! A model is read as it was meant, or refused with its place.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream_placement::{Model, Objective, simulate};

use crate::{EXAMPLES, options, solve, with};

const LINEAR: &str = EXAMPLES[0];

#[test]
fn a_fault_is_reported_with_its_line_and_key() {
    for (old, new, key, words) in [
        (
            r#"input = "sensor""#,
            r#"input = ["sensor", "classify"]"#,
            "input",
            "filter -> summarise -> classify -> filter",
        ),
        (
            r#"input = "sensor""#,
            r#"input = "sensro""#,
            "input",
            r#"no task "sensro"; did you mean "sensor"?"#,
        ),
        (r#"input = "sensor""#, r#"input = "store""#, "input", "is a sink"),
        (r#"on = "pi""#, r#"on = "fog""#, "on", "choose from pi, xeon, edge, cloud"),
        (r#"joins = ["pi"]"#, r#"joins = ["pie"]"#, "joins", r#"did you mean "pi"?"#),
        (r#"preset = "pi-3b""#, r#"preset = "pi-4""#, "preset", "no preset"),
        (r#"name = "classify""#, r#"name = "filter""#, "name", "another task"),
        (r#"name = "wan""#, r#"name = "pi""#, "name", "another host or link"),
        (r#"name = "wan""#, r#"name = "a\nb""#, "name", "one line"),
        ("count = 50", "count = 0", "count", "from 1 to 100000"),
        ("count = 50", "count = 2.5", "count", "whole number"),
        ("count = 50", "cuont = 50", "cuont", "did you mean `count`?"),
        ("count = 50", "clock = 1.2", "clock", "GHz"),
        ("count = 50", r#"transmit_power = "57 mW""#, "transmit_power", "includes `radio_idle_power`"),
        (r#""5.5 Mbit/s""#, "5500000", "bandwidth", "Mbit/s"),
        (r#""5.5 Mbit/s""#, r#""5,5 Mbit/s""#, "bandwidth", "without commas"),
        (r#""5.5 Mbit/s""#, r#""100M""#, "bandwidth", "not a bandwidth"),
        (r#""5.5 Mbit/s""#, r#""5500000/s""#, "bandwidth", "not a bandwidth"),
        (r#""5.5 Mbit/s""#, r#""5.5 Mb/s""#, "bandwidth", "bits or bytes"),
        (r#""1024 B""#, r#""8 Kb""#, "size", "bits or bytes"),
        ("cycles = 24_690", "cycles = 24.690", "cycles", "part of a cycle"),
        ("selectivity = 0.5", "selectivity = 0,5", "selectivity", "without commas"),
        ("count = 5 ", r#"idle_power = "90 W""#, "idle_power", "give `busy_power` too"),
        ("count = 5 ", r#"busy_power = "90 W""#, "busy_power", "give `idle_power` too"),
        ("count = 5 ", r#"radio_idle_power = "1 W""#, "radio_idle_power", "give `transmit_power` too"),
        ("count = 5 ", r#"transmit_power = "1 W""#, "transmit_power", "no wireless link"),
        ("count = 5 ", r#"power_limit = "90 W""#, "power_limit", "`busy_power`"),
        (r#""8.56 ms""#, r#""-1 ms""#, "delay", "not a time"),
        (r#""8.56 ms""#, "8.56", "delay", "not a time"),
        (r#""500/s""#, r#""0/s""#, "rate", "not a rate"),
        (r#""1024 B""#, r#""1,024 B""#, "size", "not a size"),
        (r#""1024 B""#, r#""1.024 B""#, "size", "part of a byte"),
        ("cycles = 24_690", "cycles = inf", "cycles", "not a number of cycles"),
        ("cycles = 24_690", "cycles = { edge = 5 }", "cycles", r#"none for "xeon""#),
        ("selectivity = 0.5", "selectivity = nan", "selectivity", "not a ratio"),
        ("selectivity = 0.5", "selectivity = -0.5", "selectivity", "not a ratio"),
        (r#"on = "pi""#, "per_host = 1", "per_host", "one host"),
        (r#"on = "pi""#, r#"period = "1 h""#, "period", "bimodal"),
    ] {
        let line = LINEAR[..LINEAR.find(old).unwrap()].matches('\n').count() + 1;
        let message = Model::parse(&with(LINEAR, old, new), "m.toml").unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("m.toml, line {line}: `{key}`: ")) && message.contains(words),
            "{message}"
        );
    }
}

#[test]
fn the_manuals_model_has_a_plan() {
    let (_, rest) = include_str!("../../../docs/placement.md").split_once("```toml").unwrap();
    let plan = solve(rest.split_once("```").unwrap().0, Objective::Latency).unwrap();
    assert_eq!(plan.placement.tasks[1].runs_on, "box[0-9]");
}

#[test]
fn the_model_with_every_key_has_a_plan() {
    let plan = solve(include_str!("../../model.toml"), Objective::Latency).unwrap();
    assert_eq!(plan.placement.tasks.len(), 3);
}

#[test]
fn what_is_missing_is_named() {
    for (old, new, words) in [
        (r#"rate = "500/s""#, "", "line 37: `rate`: it is missing"),
        (r#"input = "classify""#, r#"input = "summarise""#, r#"nothing reads "classify""#),
        (r#"joins = ["xeon"]"#, r#"joins = ["wan"]"#, r#"no link joins "xeon""#),
        (LINEAR, "", "add a [[host]]"),
        (LINEAR, &"[[host]]\n".repeat(1000), "more than 100"),
        (r#"input = "classify""#, &format!("input = {:?}", ["classify"; 2000]), "more than 2000 inputs"),
    ] {
        let message = Model::parse(&with(LINEAR, old, new), "m.toml").unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn other_spellings_give_the_same_plan() {
    let plan = |text: &str| solve(text, Objective::Latency).unwrap().to_string();
    let expected = plan(LINEAR);
    assert_eq!(plan(&format!("\u{feff}{}", LINEAR.replace('\n', "\r\n"))), expected);
    for (old, new) in [
        (r#"preset = "pi-3b""#, r#"preset = "Pi 3B""#),
        (r#"on = "pi""#, r#"on = "Edge""#),
        ("5.5 Mbit/s", "5500kbps"),
        ("6 Mbit/s", "750 kB/s"),
        ("6 Mbit/s", "6 Mbit / s"),
        ("8.56 ms", "8560µs"),
        ("500/s", "30000 / min"),
        ("500/s", "1_800_000/hour"),
        ("500/s", "0.5 KHZ"),
        ("1024 B", "1 KiB"),
        ("1024 B", "1024 bytes"),
        ("24_690", "2.469e4"),
        ("24_690", r#"{ edge = 1, pi-3b = 2, pi = "24.69k", cloud = 24690 }"#),
        ("selectivity = 0.5", r#"selectivity = "50 %""#),
    ] {
        assert_eq!(plan(&with(LINEAR, old, new)), expected, "{new}");
    }
}

#[test]
fn a_link_for_each_device_has_its_whole_bandwidth() {
    let text = "
        host = [{ name = 'tag', preset = 'pi-b', count = 9 }, { name = 'far', preset = 'xeon' }]
        link = [{ name = 'radio', joins = ['tag', 'far'], per_host = true, bandwidth = '100 bit/s' }]
        source = [{ name = 'in', on = 'tag', per_host = 1, rate = '1/min', size = '25 B' }]
        sink = [{ name = 'out', input = 'in' }]";
    assert_eq!(solve(text, Objective::Latency).unwrap().value, 2000.0);
    let turned = Model::parse(&with(text, "['tag', 'far']", "['far', 'tag']"), "m.toml");
    assert!(turned.unwrap_err().to_string().contains("line 3: `joins`: name first the host"));
}

#[test]
fn no_change_to_a_model_causes_a_panic() {
    let values = [
        "0", "1", "1e-9", "1e6", "1e15", "[]", "{}", "true", "'pi'", "'xeon'", "'wan'", "'cloud'", "'1 B/s'",
        "'1 TB'", "'1/d'", "'7 d'",
    ];
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut simulated = 0;
    for _ in 0..1500 {
        let mut lines: Vec<String> =
            EXAMPLES[1].lines().filter(|line| line.contains(['=', '['])).map(String::from).collect();
        let (at, other) = (random.random_range(0..lines.len()), random.random_range(0..lines.len()));
        lines[at] = match (lines[at].split_once('='), random.random_range(0..8)) {
            (_, 0) => String::new(),
            (Some((key, _)), 2..) => format!("{key}= {}", values[random.random_range(0..values.len())]),
            _ => lines[other].clone(),
        };
        if let Ok(model) = Model::parse(&lines.join("\n"), "model") {
            // A long run is cancelled.
            let polls = std::cell::Cell::new(0);
            let all = simulate(&model, &options(20), &|| polls.replace(polls.get() + 1) > 150);
            simulated += all.map_or(0, |all| {
                usize::from(!(all.to_string() + &all.optimised.placement.svg()).contains("NaN"))
            });
        }
    }
    assert!(simulated > 100, "{simulated}");
}
