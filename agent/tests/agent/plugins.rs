//! The example's plugin, from a broker to the core and on.

use std::fs;

use ripplestream::agent::{Agent, Config, Source};
use ripplestream::items::{self, Entry, Items, Selection};
use ripplestream::{Engine, Store, cli, relay};
use serde_json::{Value, json};

use crate::geo_tracks::{Tracks, drive};
use crate::support::{Desk, Hub, START, take, until};

type Stretch = [[f64; 2]; 10];

fn engine() -> Engine {
    Engine::default().with(Items(Tracks { metres: 10.0 })).unwrap()
}

fn message((number, stretch): (usize, &Stretch)) -> String {
    json!({ "time": START + number as u64, "item": stretch, "driver": number % 3 }).to_string()
}

fn entries(desk: &Desk, store: &str, stream: &str, exact: bool) -> Vec<Entry<Stretch>> {
    let mut selection = Selection::default();
    selection.exact = exact;
    let stream = Store::open(desk.path(store)).unwrap().stream(stream).unwrap();
    items::read_entries(stream, "geo-track", &selection).unwrap().map(Result::unwrap).collect()
}

/// Runs the program's own command. A word that starts with `@` is a path on the desk.
fn command(desk: &Desk, line: &str) -> u8 {
    let word =
        |word: &str| word.strip_prefix('@').map_or(word.into(), |name| desk.path(name).into_os_string());
    cli::run_with(engine(), ["geo_tracks"].into_iter().chain(line.split(' ')).map(word))
}

#[test]
fn tracks_go_from_a_broker_to_the_core_and_are_relayed_from_there() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    desk.configure(&format!("{}kind = \"geo-track\"\nerror = 1", hub.source()));
    assert_eq!(command(&desk, "agent @agent.toml --check"), 2);
    desk.configure(&format!("{}kind = \"geo-track\"\ntolerance = 9\nkeep_exact = true", hub.source()));
    desk.refuses("agent agent.toml --check", 2, &["`kind`: there is no kind \"geo-track\""]);
    let driven: Vec<Stretch> = drive(1).take(150).collect();
    let messages: Vec<String> = driven.iter().enumerate().map(message).collect();
    // The last lap comes after a restart, and still links to the first.
    for (laps, total) in [(&messages[..100], 100), (&messages[100..], 150)] {
        let agent = Agent::start(Config::load_with(desk.path("agent.toml"), engine()).unwrap()).unwrap();
        until("it has subscribed", || crate::support::metric(&agent.metrics(), "source_up") == 1.0);
        hub.publish("bus", ["[1, 2]".to_owned()].iter().chain(laps).cloned());
        desk.until_at_core("sensors/bus", total);
        agent.stop().unwrap();
    }
    let stats = desk.run("stats core")["streams"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == "geo-track")
        .cloned()
        .unwrap();
    assert_eq!(stats["linked"], 100);
    let worst = stats["worst_error"]["item"].as_f64().unwrap();
    let stored = entries(&desk, "core", "sensors/bus", false);
    let gaps = stored.iter().zip(&driven).flat_map(|(entry, real)| entry.item.iter().zip(real));
    assert_eq!(gaps.map(|(a, b)| (a[0] - b[0]).hypot(a[1] - b[1])).fold(0.0, f64::max), worst);
    assert!(worst > 1.0 && worst <= 9.0, "{worst}");
    for (number, entry) in stored.iter().enumerate() {
        assert_eq!(entry.time.unwrap().nanoseconds, (START as i64 + number as i64) * 1_000_000_000);
        assert_eq!(
            entry.metadata.as_ref().unwrap().parse::<Value>().unwrap(),
            json!({ "driver": number % 3 })
        );
    }
    assert_eq!(desk.column("core", "rejected-messages", "payload"), ["[1, 2]"; 2]);

    // The plain command has no plugin, and still moves the originals of a time range.
    desk.run("push edge core --exact --from 2026-01-01T00:00:00Z");
    assert_eq!(Vec::from_iter(entries(&desk, "core", "sensors/bus", true).iter().map(|it| it.item)), driven);
    desk.refuses("export core --stream sensors/bus -o bus.jsonl", 1, &["plugin is not registered"]);

    let mut application = hub.listen("gate/#");
    let mut options = relay::Options::default();
    (options.once, options.prefix, options.engine) = (true, true, engine());
    assert_eq!(relay::run(desk.path("core"), &hub.broker(), &options, &()).unwrap(), 150);
    let last: Value = serde_json::from_slice(&take(&mut *application, 150)[149].payload).unwrap();
    assert_eq!(
        last,
        json!({ "time": "2026-01-01T00:02:29Z", "item": stored[149].item, "metadata": { "driver": 2 } })
    );
}

#[test]
fn a_program_with_a_kind_of_its_own_has_the_whole_command() {
    let desk = Desk::new();
    let driven: Vec<Stretch> = drive(1).take(300).collect();
    let lines: Vec<String> = driven.iter().enumerate().map(message).collect();
    fs::create_dir(desk.path("in")).unwrap();
    fs::write(desk.path("in/fuel.jsonl"), "{\"litres\": 40}\n").unwrap();
    // The file grows, and is then saved with a mark and other line ends.
    for text in [lines[..120].join("\n"), format!("\u{feff}{}\r\n\r\n", lines.join("\r\n")), lines.join("\r")]
    {
        fs::write(desk.path("in/bus.jsonl"), text).unwrap();
        assert_eq!(command(&desk, "ingest @store @in --keep-exact --writer edge"), 0);
    }
    let streams = desk.run("stats store")["streams"].clone();
    let figures =
        |stream: &Value| json!([stream["name"], stream["kind"], stream["items"], stream["recoverable"]]);
    assert_eq!(
        [&streams[0], &streams[1]].map(figures),
        [json!(["bus", "geo-track", 300, true]), json!(["fuel", "series", 1, true])]
    );

    let range = "--from 2026-01-01T00:01:40Z --to 2026-01-01T00:03:20";
    assert_eq!(command(&desk, &format!("export @store --stream bus --exact {range} -o @part.jsonl")), 0);
    // A bound for tables would leave the plugin at its own, wider limit.
    assert_eq!(command(&desk, "ingest @again @part.jsonl --error 1 --writer edge"), 2);
    assert_eq!(command(&desk, "ingest @again @part.jsonl --tolerance 0 --writer edge"), 0);
    assert_eq!(entries(&desk, "again", "part", false), entries(&desk, "store", "bus", true)[100..200]);

    // A faulty first item is not quietly taken for a table's row.
    fs::write(desk.path("faulty.jsonl"), "{\"item\": [1, 2]}\n").unwrap();
    assert_eq!(command(&desk, "ingest @other @faulty.jsonl"), 2);
    assert_eq!(command(&desk, "ingest @other @faulty.jsonl --kind series"), 0);

    assert_eq!(command(&desk, "tune @in/bus.jsonl --size 10%"), 0);
    assert_eq!(command(&desk, "tune @in/bus.jsonl --size 1"), 1);
    assert_eq!(command(&desk, "report @store -o @page.html"), 0);
    let page = fs::read_to_string(desk.path("page.html")).unwrap();
    assert!(page.contains("stands in for 5 others") && page.contains(&format!("[[{}", driven[0][0][0])));
    assert_eq!(command(&desk, "export @store --stream bus --summary -o @bus.jsonl"), 2);
}

#[test]
fn a_configuration_that_is_built_in_rust_is_checked_and_runs() {
    let desk = Desk::new();
    let mut source = Source::embedded();
    source.options.series.error = "0.5".parse::<ripplestream::series::Bound>().unwrap().into();
    let mut config = Config::new(desk.path("edge"));
    config.sources.push(source);
    config.keep = Some(std::time::Duration::from_secs(60));
    let refusal = Agent::start(config.clone()).err().unwrap().to_string();
    assert!(refusal.starts_with("`keep`: ") && refusal.contains("needs `push`"), "{refusal}");

    config.push = Some(desk.path("core").display().to_string());
    let agent = Agent::start(config).unwrap();
    agent.submit([("boiler", "60.123"), ("boiler", "60.246")]).and_then(|()| agent.stop()).unwrap();
    assert_eq!(desk.run("bounds core --stream boiler")["stretches"][0]["bounds"], json!({ "value": "0.5" }));
}
