//! Messages as real devices spell them, into rows and out through the relay again.

use serde_json::{Value, json};

use crate::support::{Desk, Hub, take};

type Sent = (String, Vec<u8>);

/// Commits each message by itself, and returns what the relay then publishes.
fn relayed(desk: &Desk, messages: &[Sent]) -> Option<Vec<Sent>> {
    let hub = Hub::mqtt(desk)?;
    let mut application = hub.listen("#");
    messages.iter().for_each(|(topic, payload)| desk.submit([(topic, payload)]));
    assert_eq!(desk.count("core", "rejected-messages"), 0);
    let count = desk.run(&format!("relay core {} --once", hub.url))["published"].as_u64().unwrap();
    Some(take(&mut *application, count as usize).into_iter().map(|it| (it.topic, it.payload)).collect())
}

fn texts(messages: &[(&str, &str)]) -> Vec<Sent> {
    messages.iter().map(|&(topic, payload)| (topic.into(), payload.into())).collect()
}

#[track_caller]
fn assert_columns(desk: &Desk, stream: &str, expected: Value) {
    for (column, values) in expected.as_object().unwrap() {
        assert_eq!(&Value::from(desk.column("core", stream, column)), values, "{stream}: {column}");
    }
}

#[test]
fn home_automation_is_stored_and_comes_back_byte_for_byte() {
    let desk = Desk::new();
    let sent = texts(&[
        ("tele/plug/LWT", "Online"),
        ("tele/plug/LWT", "Offline"),
        ("stat/plug/POWER", "ON"),
        (
            "tele/plug/SENSOR",
            r#"{"Time":"2026-01-01T08:00:00","DHT11":{"Heat":nan,"Note":"\"nan\\"},"Peak":-inf}"#,
        ),
        ("tele/plug/SENSOR", r#"{"Time":"2026-01-01T08:05:00","DHT11":{"Note":"nan","Heat":21.5},"Peak":3}"#),
        ("tele/plug/STATE", r#"{"Time":"1970-01-01T00:00:08","Uptime":"0T00:00:08","Heap":26}"#),
        ("zigbee2mqtt/hall", r#"{"action":"","battery":100,"update":{"state":"idle"},"voltage":null}"#),
        ("zigbee2mqtt/hall/availability", "offline"),
        ("zigbee2mqtt/hall/availability", "online"),
        ("zigbee2mqtt/bridge/groups", r#"[{"friendly_name":"all","id":1}]"#),
        ("homeassistant/sensor/hall/state", "unavailable"),
        ("homeassistant/sensor/hall/state", "19.5"),
        ("homeassistant/sensor/hall/unit_of_measurement", r#""°C""#),
        ("homeassistant/sensor/hall/last_updated", "2026-01-01T08:00:00+00:00"),
    ]);
    let Some(relayed) = relayed(&desk, &sent) else { return };
    let spelled =
        |all: &[Sent]| Vec::from_iter(all.iter().map(|(topic, it)| format!("{topic} {}", it.escape_ascii())));
    assert_eq!(spelled(&relayed), spelled(&sent));

    assert_columns(&desk, "tele/plug/LWT", json!({"value": ["Online", "Offline"]}));
    assert_columns(&desk, "tele/plug/SENSOR", json!({"DHT11.Heat": ["nan", 21.5], "Peak": ["-inf", 3]}));
    assert_columns(&desk, "zigbee2mqtt/hall/availability", json!({"value": ["offline", "online"]}));
    assert_columns(&desk, "homeassistant/sensor/hall/state", json!({"value": ["unavailable", 19.5]}));
    assert_columns(&desk, "homeassistant/sensor/hall/unit_of_measurement", json!({"value": ["°C"]}));
    assert_columns(&desk, "tele/plug/STATE", json!({"Time (text)": ["1970-01-01T00:00:08"], "Heap": [26]}));
    assert!(desk.column("core", "tele/plug/STATE", "time")[0].as_str() > Some("2026"));
}

#[test]
fn each_line_of_influxdbs_protocol_is_a_row() {
    let desk = Desk::new();
    let lines = [
        r#"disk\ use,host=a\,b,path=/ used=0.5,free=7i,note="a \"b\" \\" 1767225600000000000"#,
        "disk\\ use,host=c,path=/srv used=1.5,free=8i,up=true,inodes=9u 1767225601000000000",
        "disk\\ use,host=c free=9i 30",
        "cpu host=2.5",
    ];
    let sent = texts(&[("telegraf", &lines[..2].join("\n")), ("telegraf", lines[2]), ("telegraf", lines[3])]);
    let Some(relayed) = relayed(&desk, &sent) else { return };
    assert_eq!(Vec::from_iter(relayed.iter().map(|(_, it)| str::from_utf8(it).unwrap())), lines);
    let columns = json!({
        "measurement": ["disk use", "disk use", "disk use", "cpu"],
        "host": ["a,b", "c", "c", null],
        "host (number)": [null, null, null, 2.5],
        "free": [7, 8, 9, null],
        "note": ["a \"b\" \\", null, null, null],
    });
    assert_columns(&desk, "telegraf", columns);
    assert_eq!(desk.column("core", "telegraf", "time")[1], "2026-01-01T00:00:01.000Z");
}

/// A node's life, which Python's protobuf encoded by Eclipse Tahu's schema. Its device is born twice, with other aliases.
fn sparkplug() -> Vec<Sent> {
    let lines = include_str!("sparkplug.txt").lines().map(|line| line.split_once(' ').unwrap());
    lines.map(|(topic, payload)| (topic.into(), hex::decode(payload).unwrap())).collect()
}

#[test]
fn sparkplug_metrics_get_the_names_and_types_of_their_last_birth() {
    let (apart, together) = (Desk::new(), Desk::new());
    let Some(mut relayed) = relayed(&apart, &sparkplug()) else { return };
    together.submit(sparkplug());
    for desk in [&apart, &together] {
        let oven = json!({
            "message": ["DBIRTH", "DDATA", "DDATA", "DDATA", "DBIRTH", "DDATA"],
            "seq": [1, 2, 3, 3, 4, 5],
            "Zone/Heat": [21.3, null, 22.1, 22.9, null, null],
            "trim": [-5, -300, null, null, 1, -2],
            "door": [true, null, null, null, null, null],
            "fan.rpm": [900, 950, null, null, null, null],
            "note": [null, null, null, "hot", null, null],
            "alias 2 (untyped)": [null, null, null, null, null, u32::MAX],
        });
        assert_columns(desk, "spBv1.0/plant/gw/oven", oven);
        assert_eq!(desk.column("core", "spBv1.0/plant/gw/oven", "time")[2], "2026-01-01T00:00:02.000Z");
        assert_columns(desk, "spBv1.0/plant/gw", json!({"message": ["NBIRTH", "NDEATH"], "bdSeq": [7, 7]}));
        assert_columns(desk, "spBv1.0/plant/DCMD/gw/oven", json!({"trim": [9]}));
    }

    // The message that became two rows comes back with its `seq` between their metrics, which means the same.
    let seq = relayed[3].1.windows(3).position(|bytes| bytes == [0x18, 3, 0x12]).unwrap();
    relayed[3].1[seq..].rotate_left(2);
    assert_eq!(relayed, sparkplug());
}

#[test]
fn no_damage_to_a_sparkplug_payload_stops_a_commit_or_the_relay() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let mut damaged = Vec::new();
    for (topic, payload) in sparkplug() {
        for (place, flip) in (0..payload.len()).flat_map(|place| [(place, 0x08), (place, 0x81)]) {
            let mut payload = payload.clone();
            payload[place] ^= flip;
            damaged.push((topic.clone(), payload));
        }
    }
    desk.submit(damaged.iter().cloned());
    let published = desk.run(&format!("relay core {} --once", hub.url))["published"].as_u64().unwrap();
    assert_eq!(published + desk.count("core", "rejected-messages"), damaged.len() as u64);
}
