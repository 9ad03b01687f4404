//! The core's requests, and the edge's limits on them.

use std::fs;

use ripplestream::agent::Agent;
use serde_json::{Value, json};

use crate::support::{Desk, START, until};

fn value(row: u64) -> f64 {
    (row * row % 1009) as f64 / 64.0
}

/// An agent, and the number of rows that each of its streams has had.
struct Edge(Agent, u64);

impl Edge {
    fn commit(&mut self, streams: &[&str]) {
        let message = |row| json!({"time": START + row, "value": value(row)}).to_string();
        self.0
            .submit(
                streams
                    .iter()
                    .flat_map(|stream| (self.1..self.1 + 200).map(move |row| (stream, message(row)))),
            )
            .unwrap();
        self.0.commit().unwrap();
        self.1 += 200;
    }

    /// Goes on until the newest rows of the first stream at the core have this bound.
    #[track_caller]
    fn until_bound(&mut self, desk: &Desk, streams: &[&str], bound: Value) {
        until(&format!("the bound was {bound}"), || {
            self.commit(streams);
            desk.until_at_core(streams[0], self.1);
            *bounds(desk, streams[0]).last().unwrap() == bound
        });
    }
}

fn stretches(desk: &Desk, stream: &str) -> Vec<Value> {
    desk.run(&format!("bounds core --stream {stream}"))["stretches"].as_array().unwrap().clone()
}

fn bounds(desk: &Desk, stream: &str) -> Vec<Value> {
    stretches(desk, stream).iter().map(|stretch| stretch["bounds"]["value"].clone()).collect()
}

#[test]
fn the_core_moves_a_bound_only_within_the_limits_and_the_store_records_it() {
    let (desk, streams) = (Desk::new(), ["a", "b"]);
    desk.configure("[[source]]\nembedded = true\nerror = 0.5\nmin_error = 0.1\nmax_error = 2");
    let mut edge = Edge(desk.embed(), 0);
    edge.until_bound(&desk, &streams, json!("0.5"));
    let steps = [
        ("--error 0.25", "0.25"),
        ("--error value=0", "0.1"),
        ("--reset --error *=50", "2"),
        ("--error 5%", "0.5"),
        ("--error 1", "1"),
    ];
    for (flags, bound) in steps {
        desk.run(&format!("request core --stream a {flags}"));
        edge.until_bound(&desk, &streams, json!(bound));
    }

    // The request holds after a restart, though the core is away.
    edge.0.stop().unwrap();
    fs::rename(desk.path("core"), desk.path("away")).unwrap();
    let mut edge = Edge(desk.embed(), edge.1);
    edge.commit(&streams);
    fs::rename(desk.path("away"), desk.path("core")).unwrap();
    desk.until_at_core("a", edge.1);
    assert_eq!(bounds(&desk, "a"), ["0.5", "0.25", "0.1", "2", "0.5", "1"]);
    assert_eq!(bounds(&desk, "b"), ["0.5"]);

    let values = desk.column("core", "a", "value");
    for stretch in stretches(&desk, "a") {
        let (first, bound) = (
            stretch["first_row"].as_u64().unwrap(),
            stretch["bounds"]["value"].as_str().unwrap().parse::<f64>().unwrap(),
        );
        let rows = first..first + stretch["rows"].as_u64().unwrap();
        let worst =
            rows.map(|row| (values[row as usize].as_f64().unwrap() - value(row)).abs()).fold(0.0, f64::max);
        assert!(bound / 2.0 < worst && worst <= bound, "{stretch} is off by {worst}");
    }
    desk.refuses("request core --edge gaet --error 1", 2, &["one of gate"]);
}

#[test]
fn without_limits_no_request_has_any_effect() {
    let desk = Desk::new();
    desk.configure("[[source]]\nembedded = true\nerror = 0.5");
    let mut edge = Edge(desk.embed(), 0);
    edge.until_bound(&desk, &["a"], json!("0.5"));
    desk.run("request core --error 3 --budget 1B");
    until("the edge had the request", || {
        ripplestream::Store::open(desk.path("edge/.agent/gate/requests"))
            .is_ok_and(|it| it.chains().any(|it| it.commits() > 0))
    });
    for _ in 0..3 {
        edge.commit(&["a"]);
        desk.until_at_core("a", edge.1);
    }
    assert_eq!(bounds(&desk, "a"), ["0.5"]);
}

#[test]
fn a_budget_steers_the_bound_both_ways() {
    let desk = Desk::new();
    desk.configure(
        "interval = \"100ms\"\n[[source]]\nembedded = true\nerror = 0.5\nmin_error = 0.25\nmax_error = 4",
    );
    let mut edge = Edge(desk.embed(), 0);
    edge.until_bound(&desk, &["a"], json!("0.5"));
    for (budget, bound) in [("1kB", "4"), ("1TB", "0.25"), ("none", "0.5")] {
        desk.run(&format!("request core --budget {budget}"));
        edge.until_bound(&desk, &["a"], json!(bound));
    }
    assert!(bounds(&desk, "a").len() > 5);
}

#[test]
fn the_exact_layer_of_a_range_comes_on_request() {
    let desk = Desk::new();
    desk.configure("[[source]]\nembedded = true\nerror = 2\nkeep_exact = true");
    let mut edge = Edge(desk.embed(), 0);
    (0..3).for_each(|_| edge.commit(&["a"]));
    desk.until_at_core("a", 600);
    let range = "--from 2026-01-01T00:03:20Z --to 2026-01-01T00:06:40Z";
    let export =
        |range: &str| desk.try_run(&format!("export core --stream a --exact {range} -o out.jsonl --force")).0;
    assert_eq!(export(range), 1);
    desk.run(&format!("request core --stream a --exact {range}"));
    until("the exact layer came", || export(range) == 0);

    let lines = fs::read_to_string(desk.path("out.jsonl")).unwrap();
    let values =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["value"].as_f64().unwrap());
    assert_eq!(values.collect::<Vec<_>>(), (200..400).map(value).collect::<Vec<_>>());
    assert_eq!(export(""), 1);
}

#[cfg(feature = "s3")]
#[test]
fn data_and_requests_travel_through_a_bucket() {
    use ripplestream_testing::replicas::{Daemon, s3_settings};

    let desk = Desk::new();
    let Some((_, hub)) = ripplestream_testing::program("weed").zip(crate::support::Hub::mqtt(&desk)) else {
        return;
    };
    fs::create_dir(desk.path("s3")).unwrap();
    let server = Daemon::s3(&desk.path("s3"), &[]).unwrap();
    let command = |arguments: &str| {
        let mut command = desk.command(env!("CARGO_BIN_EXE_ripplestream"), arguments);
        command.envs(s3_settings(server.port, "admin"));
        command
    };
    let succeeds = |arguments: &str| command(arguments).output().unwrap().status.success();
    desk.configure(&format!("{}error = 0.5\nmax_error = 2", hub.source()));
    let text = fs::read_to_string(desk.path("agent.toml")).unwrap();
    fs::write(desk.path("agent.toml"), text.replace("\"core\"", "\"s3://core/site\"")).unwrap();
    let _agent = desk.spawn_command(command("agent agent.toml"));
    desk.until_logged("connected");

    hub.publish("a", ["1.25"]);
    until("the bucket had a row", || {
        succeeds("pull s3://core/site core") && desk.count("core", "sensors/a") == 1
    });
    assert!(succeeds("request s3://core/site --edge gate --error 1"));
    desk.until_logged("requests have changed");
    until("the new bound came", || {
        hub.publish("a", ["2.25"]);
        succeeds("pull s3://core/site core") && bounds(&desk, "sensors/a") == ["0.5", "1"]
    });
    assert!(!desk.log().contains("secret-of"));
}
