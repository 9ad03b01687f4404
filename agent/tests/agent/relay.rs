//! Applications at the core get what the sensors sent.

use std::fs;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::{Bookmark, Store};
use ripplestream_brokers::{Message, Outgoing};
use serde_json::{Value, json};

use crate::support::{Desk, Hub, START, readings, take};

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| String::from_utf8(message.payload.clone()).unwrap()).collect()
}

fn relays_in_order_and_resumes(start: fn(&Desk) -> Option<Hub>) {
    let desk = Desk::new();
    let Some(mut hub) = start(&desk) else { return };
    let (mut application, a) = (hub.listen(hub.filter()), hub.topic("a"));
    desk.submit(readings(0..2500).map(|payload| (&a, payload)).chain([(&a, "{junk".into())]));
    assert_eq!(desk.run(&format!("relay core {} --once", hub.url))["published"], 2500);
    let messages = take(&mut *application, 2500);
    assert!(messages.iter().all(|message| message.topic == a));
    assert_eq!(texts(&messages), readings(0..2500).collect::<Vec<_>>());
    drop(application);

    hub.set_up(false);
    desk.submit(readings(2500..2510).map(|payload| (&a, payload)));
    let relay = desk.spawn(&format!("relay core {}", hub.url));
    desk.until_logged("cannot relay");
    hub.set_up(true);
    desk.submit(readings(2510..2520).map(|payload| (&a, payload)));
    let mut application = hub.broker().subscribe(hub.filter(), "application").unwrap();
    // The application's last acknowledgements may not have outlived the broker.
    let mut new = Vec::new();
    while new.len() < 20 {
        let message = take(&mut *application, 1).remove(0);
        new.extend(Some(message).filter(|it| {
            it.position.as_ref().is_none_or(|it| it.offset >= 2500 + u64::from(it.log == "SENSORS"))
        }));
    }
    relay.terminate();
    assert_eq!(texts(&new), readings(2500..2520).collect::<Vec<_>>());
    assert!(application.receive(Duration::from_millis(200)).unwrap().is_none());
}

#[test]
fn mqtt_gets_rows_in_order_and_once() {
    relays_in_order_and_resumes(Hub::mqtt);
}

#[test]
fn kafka_gets_rows_in_order_and_once() {
    relays_in_order_and_resumes(Hub::kafka);
}

#[test]
fn nats_gets_rows_in_order_and_once() {
    relays_in_order_and_resumes(Hub::nats);
}

#[test]
fn messages_come_back_in_their_own_form() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let payloads = [
        r#"{"time":"2026-01-01T00:00:00Z","value":21.5,"unit":"°C \"x\""}"#,
        r#"{"time":"2026-01-01 02:00:01.250+02:00","value":"unavailable","on":true}"#,
        r#"{"ts":1767225602.25,"value":null,"a":{"b":1,"c/d":{"e":[1, {"f":2}]},"g":{}},"a.b":2}"#,
        r#"{"Time":"1 Jan 2026 00:00:03 UTC","Value":1e300,"on":"yes","unit":7,"":0,"*":1,"big":12345678901234567890123}"#,
        r#"{"a":null,"time":null}"#,
        r#"{"ts":"01.02.2026 10:00 +01:00","epoch":631152000}"#,
        "22.5",
        "True",
        "false",
        "#N/A",
        "unavailable",
        "{}",
    ];
    let mut application = hub.listen("#");
    desk.submit(payloads[..2].iter().map(|payload| ("a/b", payload)));
    desk.submit(payloads[2..].iter().map(|payload| ("a/b", payload)));
    desk.run(&format!("relay core {} --once --prefix", hub.url));
    let messages = take(&mut *application, payloads.len());
    assert_eq!(messages[0].topic, "gate/a/b");
    let meaning = |text: &str| serde_json::from_str(text).unwrap_or(Value::from(text));
    assert_eq!(texts(&messages).iter().map(|text| meaning(text)).collect::<Vec<_>>(), payloads.map(meaning));
    assert!(texts(&messages)[3].contains("12345678901234567890123"));
}

#[test]
fn streams_take_turns_by_time_and_tables_are_relayed_too() {
    let desk = Desk::new();
    let Some(hub) = Hub::nats(&desk) else { return };
    let mut application = hub.listen("other.>");
    desk.submit([("other.old", "1")]);
    desk.run(&format!("relay core {} --once --from-now --stream other.*", hub.url));
    let message = |topic, second| (topic, format!(r#"{{"time":{}}}"#, START + second));
    let sent = [message("other.b", 0), message("other.a", 2), message("other.a", 1), message("other.b", 3)];
    desk.submit(sent.iter().cloned().chain([message("unwanted", 0)]));
    fs::write(desk.path("table.csv"), "time,level\n2026-01-01T00:00:00,2.5\n").unwrap();
    desk.run("ingest core table.csv --stream other.table --writer zed");
    assert_eq!(desk.run(&format!("relay core {} --once --stream other.*", hub.url))["published"], 5);

    let messages = take(&mut *application, 5);
    assert_eq!(messages.iter().map(|it| &*it.topic).zip(texts(&messages)).take(4).collect::<Vec<_>>(), sent);
    assert_eq!(texts(&messages)[4], r#"{"time":"2026-01-01T00:00:00","level":2.5}"#);
}

#[test]
fn kafka_keys_survive() {
    let desk = Desk::new();
    let (Some(edge), Some(core)) = (Hub::kafka(&desk), Hub::kafka(&desk)) else { return };
    let mut keys = vec![Some(b"pump-1".to_vec()), Some(vec![0, 255]), None];
    let message = |key: &Option<Vec<u8>>| Outgoing {
        topic: edge.topic("a"),
        key: key.clone(),
        payload: "1".into(),
        ..Outgoing::default()
    };
    edge.broker()
        .publisher("sensor")
        .unwrap()
        .publish(&keys.iter().map(message).collect::<Vec<_>>())
        .unwrap();
    desk.configure(&edge.source());
    let _agent = desk.agent(1);
    desk.until_at_core("sensors.a", 3);
    desk.run(&format!("relay core {} --once", core.url));
    let messages = take(&mut *core.broker().subscribe("sensors.a", "application").unwrap(), 3);
    let mut relayed: Vec<_> = messages.into_iter().map(|message| message.key).collect();
    relayed.sort();
    keys.sort();
    assert_eq!(relayed, keys);
}

#[test]
fn each_stream_is_published_once_whichever_patterns_the_runs_have() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let relay =
        |patterns: &str| desk.run(&format!("relay core {} --once {patterns}", hub.url))["published"].clone();
    desk.submit([("a", "1"), ("b", "1"), ("b", "2"), ("c", "1"), ("c", "2"), ("c", "3"), ("c", "4")]);
    assert_eq!(["--stream a", "--stream b", "--stream a"].map(relay), [1, 2, 0]);
    desk.submit([("a", "2")]);
    assert_eq!(["--stream b --stream a", "", "--stream c"].map(relay), [1, 4, 0]);
}

#[test]
fn a_bookmark_of_format_1_is_taken_over_in_the_middle_of_a_commit() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    desk.submit([("a", "1"), ("b", "1")]);
    desk.submit([("a", "2"), ("a", "3"), ("a", "4")]);
    let [x, y, z, ..] = *blake3::hash(b"a\0b").as_bytes();
    let bookmark = Bookmark { commit: 1, position: u64::from(u32::from_le_bytes([x, y, z, 0])) << 40 | 1 };
    Store::open(desk.path("core"))
        .unwrap()
        .chains()
        .for_each(|it| it.set_bookmark("old", "", bookmark).unwrap());
    let relay = format!("relay core {} --once --name old --stream a --stream b", hub.url);
    assert_eq!(desk.run(&relay)["published"], 2);
    assert_eq!(desk.run("prune core --older-than 0s --discard unreplicated")["commits"], 2);
}

/// JSON whose few keys keep changing their kind of value.
fn any_json(random: &mut ChaCha8Rng, depth: u32) -> Value {
    let keys = ["value", "Value", "a", "a.b", "b", "", "*", "a (text)", "key", "start", "~/"];
    match random.random_range(if depth == 0 { 9..10 } else { 0..12 - depth }) {
        0 => Value::Null,
        1 => random.random_bool(0.5).into(),
        2 => random.random_range(-99..99).into(),
        3 => [i64::MIN, 1 << 53, (1 << 53) - 1][random.random_range(0..3)].into(),
        4 => [0.5, -1e308, 5e-324][random.random_range(0..3)].into(),
        5 => "unavailable".into(),
        6 => "\0\n\"é".into(),
        7 | 8 => json!([1, {"a": null}]),
        _ => (0..random.random_range(0..4))
            .map(|_| (keys[random.random_range(0..keys.len())], any_json(random, depth + 1)))
            .collect(),
    }
}

/// A float may come back for an integer.
fn with_floats(value: Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Object(members) => members.into_iter().map(|(key, value)| (key, with_floats(value))).collect(),
        other => other,
    }
}

#[test]
fn any_objects_come_back() {
    let (desk, mut random) = (Desk::new(), ChaCha8Rng::seed_from_u64(1));
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let mut application = hub.listen("#");
    desk.configure("[[source]]\nembedded = true\nsummary = \"1h\"");
    let (agent, mut sent) = (desk.embed(), Vec::new());
    for _ in 0..40 {
        let messages: Vec<(String, Value)> =
            (0..50).map(|_| (random.random_range(0..20).to_string(), any_json(&mut random, 0))).collect();
        agent
            .submit(messages.iter().map(|(topic, value)| (topic, value.to_string())))
            .and_then(|()| agent.commit())
            .unwrap();
        sent.extend(messages.into_iter().map(|(topic, value)| (topic, with_floats(value))));
    }
    agent.stop().unwrap();
    assert_eq!(desk.run(&format!("relay core {} --once", hub.url))["published"], sent.len());
    let meaning =
        |message: Message| (message.topic, with_floats(serde_json::from_slice(&message.payload).unwrap()));
    let mut relayed: Vec<_> = take(&mut *application, sent.len()).into_iter().map(meaning).collect();
    for all in [&mut sent, &mut relayed] {
        all.sort_by_key(|(topic, _)| topic.clone());
    }
    sent.iter().zip(&relayed).for_each(|(sent, relayed)| assert_eq!(sent, relayed));
    desk.run("export core --stream 0 -o rows.parquet");
    desk.run("export core --stream 0 --summary -o hours.csv");
}

#[test]
fn a_replaced_row_is_published_again_and_a_deleted_one_never() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let (mut application, topic) = (hub.listen(hub.filter()), hub.topic("a"));
    let ingest = |rows: &str| {
        fs::write(desk.path("table.csv"), format!("time,value\n{rows}")).unwrap();
        desk.run(&format!("ingest store table.csv --stream {topic} --on-conflict replace"));
    };
    ingest("2026-01-01,1\n2026-01-02,2\n2026-01-03,3\n");
    desk.run(&format!("delete store --stream {topic} --from 2026-01-02 --to 2026-01-03"));
    assert_eq!(desk.run(&format!("relay store {} --once", hub.url))["published"], 2);
    ingest("2026-01-03,30\n");
    assert_eq!(desk.run(&format!("relay store {} --once", hub.url))["published"], 1);
    let values = texts(&take(&mut *application, 3))
        .into_iter()
        .map(|text| text.parse::<Value>().unwrap()["value"].clone());
    assert_eq!(values.collect::<Vec<_>>(), [1, 3, 30]);
}
