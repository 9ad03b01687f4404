//! A configuration or a name that changes while messages wait, and messages that could hold up the rest.

use std::fs;
use std::path::{Path, PathBuf};

use ripplestream_brokers::Outgoing;
use ripplestream_testing::program;
use ripplestream_testing::servers::{Server, free_port};
use serde_json::json;

use crate::support::{Desk, Hub, metric, readings, scrape, take, until};

const EMBEDDED: &str = "[[source]]\nembedded = true";

#[test]
fn adding_a_narrower_or_a_wider_source_loses_and_repeats_none_of_the_backlog() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let source = |topic: &str| format!("[[source]]\nurl = {:?}\ntopic = {topic:?}\n", hub.url);
    let (mut sources, mut values) = (String::new(), 0..0);
    for (count, topic) in (1..).zip(["sensors/+", "sensors/b", "#"]) {
        sources += &source(topic);
        desk.configure(&sources);
        let agent = desk.agent(count);
        hub.publish("b", [values.end.to_string()]);
        desk.until_at_core("sensors/b", values.end + 1);
        agent.terminate();
        assert_eq!(desk.column("core", "sensors/b", "value"), Vec::from_iter(0..=values.end));
        values = values.end + 1..values.end + 4;
        hub.publish("b", values.clone().map(|value| value.to_string()));
    }
}

#[test]
fn acknowledged_messages_outlive_a_change_of_name_or_of_topic() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let configure = |writer: &str, topic: &str| {
        let source = format!("[[source]]\nurl = {:?}\ntopic = {topic:?}\ntime_field = \"at\"", hub.url);
        let text = format!("store = \"edge\"\npush = \"core\"\ninterval = \"1h\"\n{writer}\n{source}");
        fs::write(desk.path("agent.toml"), text).unwrap();
    };
    configure("writer = \"old\"", "sensors/#");
    let killed = desk.agent(1);
    hub.publish("a", [json!({"at": "2020-01-01T00:00:00Z", "value": 1}).to_string()]);
    let log = desk.path("edge/.agent/old/log/000000000001.log");
    until("it is on disk", || log.metadata().is_ok_and(|log| log.len() > 0));
    drop(killed);

    configure("writer = \"new\"", "sensors/+");
    desk.agent(1).terminate();
    assert_eq!(desk.column("core", "new/sensors/a", "at"), ["2020-01-01T00:00:00Z"]);
    configure("", "sensors/+");
    let check = desk
        .command(env!("CARGO_BIN_EXE_ripplestream"), "agent agent.toml --check")
        .env_remove("RIPPLESTREAM_WRITER")
        .output();
    assert!(String::from_utf8(check.unwrap().stdout).unwrap().contains("new writes to"));
}

#[test]
fn names_that_are_taken_and_a_first_message_without_a_time_hold_nothing_up() {
    let desk = Desk::new();
    fs::write(
        desk.path("rejected-messages.csv"),
        "time,source,topic,reason,payload\n2026-01-01 00:00,a,b,c,d\n",
    )
    .unwrap();
    desk.run("ingest edge rejected-messages.csv --writer gate");
    desk.configure(EMBEDDED);
    let agent = desk.embed();
    let naive = r#"{"Time":"2026-01-01T00:00:00","value":3}"#;
    for message in [("t", "1"), ("gate/t", "2"), ("t", "{"), ("gate/t", naive)] {
        agent.submit([message]).and_then(|()| agent.commit()).unwrap();
    }
    agent.stop().unwrap();
    assert_eq!(
        [desk.column("core", "gate/t", "value"), desk.column("core", "gate/gate/t", "value")],
        [vec![1], vec![2, 3]]
    );
    assert_eq!(desk.column("core", "rejected-messages-2", "payload"), ["{"]);
}

#[test]
fn the_exact_layer_is_dropped_for_the_quota_only_if_the_user_says_so() {
    for (setting, takes_all) in [("", false), ("when_full = \"drop-exact\"", true)] {
        let desk = Desk::new();
        desk.configure(&format!("quota = 100000\n{setting}\n{EMBEDDED}\nerror = 10\nkeep_exact = true"));
        let (agent, values) = (desk.embed(), ripplestream_datasets::series::walk(1, 25_000, 1.0));
        let mut taken = 0;
        for values in values.chunks(500) {
            if agent
                .submit(values.iter().map(|value| ("a", value.to_string())))
                .and_then(|()| agent.commit())
                .is_ok()
            {
                taken += 500;
                desk.until_at_core("a", taken);
            }
        }
        agent.stop().unwrap();
        let (status, _) = desk.try_run("export edge --stream a --exact -o exact.csv");
        assert_eq!(
            (status, desk.run("stats edge")["items"] == taken, taken > 20_000),
            (0, !takes_all, takes_all)
        );
    }
}

#[test]
fn a_retained_message_without_a_time_is_no_new_reading() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let retained = |leaf, payload: String| Outgoing {
        topic: hub.topic(leaf),
        payload: payload.into(),
        retain: true,
        ..Outgoing::default()
    };
    let messages = [retained("a", "5".into()), retained("b", readings(0..1).collect())];
    hub.broker().publisher("sensor").unwrap().publish(&messages).unwrap();
    desk.configure(&hub.source());
    let agent = desk.agent(1);
    hub.publish("a", ["6"]);
    ["sensors/a", "sensors/b"].into_iter().for_each(|stream| desk.until_at_core(stream, 1));
    agent.terminate();
    assert_eq!(desk.column("core", "sensors/a", "value"), [6]);
    assert_eq!(desk.column("core", "rejected-messages", "payload"), ["5"]);

    desk.run(&format!("relay core {} --once --prefix --retain", hub.url));
    let mut latecomer = hub.broker().subscribe("gate/sensors/a", "latecomer").unwrap();
    assert_eq!(take(&mut *latecomer, 1)[0].payload, b"6");
}

#[test]
fn the_relay_names_a_message_that_the_broker_refuses_and_passes_it_only_if_told_to() {
    let desk = Desk::new();
    let Some(_) = program("mosquitto") else { return };
    let hub = Hub::of("mqtt", Server::mosquitto(&desk.path(""), "message_size_limit 2000").unwrap());
    desk.configure(EMBEDDED);
    let agent = desk.embed();
    let large = json!({ "note": "x".repeat(3_000) }).to_string();
    agent
        .submit([("sensors/a", "1"), ("sensors/a", &large), ("sensors/a", "3")])
        .and_then(|()| agent.stop())
        .unwrap();
    let mut application = hub.listen(hub.filter());
    desk.refuses(
        &format!("relay core {} --once", hub.url),
        1,
        &["3011 bytes", "sensors/a", "--skip-refused"],
    );
    desk.run(&format!("relay core {} --once --skip-refused", hub.url));
    let payloads = std::iter::repeat_with(|| take(&mut *application, 1).remove(0).payload);
    assert_eq!(payloads.take(3).find(|payload| payload != b"1").unwrap(), b"3");
}

fn frozen_log(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/frozen/format-{format}/agent"))
}

/// Runs an agent on the log of one that was killed, as a release wrote it. Never change such a log.
fn commit_frozen_log(format: u8) -> Desk {
    let desk = Desk::new();
    fs::create_dir(desk.path("edge")).unwrap();
    assert!(desk.command("cp", "-r").arg(frozen_log(format)).arg("edge/.agent").status().unwrap().success());
    desk.configure(EMBEDDED);
    desk.embed().stop().unwrap();
    desk
}

#[test]
#[ignore = "it adds to the repository"]
fn freeze_a_log() {
    let (desk, target) = (Desk::new(), frozen_log(ripplestream_store::FORMAT_VERSION));
    assert!(!target.exists(), "a format is frozen only once");
    let (hub, port) = (Hub::mqtt(&desk).unwrap(), free_port());
    desk.configure(&format!("interval = \"1d\"\nmetrics = {port}\n{}", hub.source()));
    let agent = desk.agent(1);
    hub.publish("a", readings(0..3));
    hub.publish("b", ["boiler,site=north level=7i 1767225600000000000"]);
    until("all were in the log", || metric(&scrape(port), "messages_total") == 4.0);
    drop(agent);
    assert!(desk.command("cp", "-r edge/.agent").arg(target).status().unwrap().success());
}

#[test]
fn a_log_of_format_2_is_committed() {
    let desk = commit_frozen_log(2);
    desk.assert_readings("sensors/a", 3);
    assert_eq!(desk.column("core", "sensors/b", "level"), [7]);
}

#[test]
fn a_log_of_format_1_is_committed() {
    let desk = commit_frozen_log(1);
    assert_eq!(desk.column("core", "sensors/a", "value"), [21.5, 22.5]);
    assert_eq!(
        desk.column("core", "sensors/a", "time"),
        ["2026-01-01T00:00:00.000Z", "2026-12-25T16:44:52.297Z"]
    );
    assert_eq!(desk.column("core", "sensors.b", "value"), [7]);
}

#[test]
fn a_session_that_is_left_for_another_topic_is_a_gap() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    for topic in ["sensors/#", "sensors/+", "sensors/+"] {
        desk.configure(&format!("[[source]]\nurl = {:?}\ntopic = {topic:?}", hub.url));
        desk.agent(1).terminate();
    }
    assert_eq!(desk.column("core", "message-gaps", "place"), [format!("{} sensors/#", hub.url)]);
}
