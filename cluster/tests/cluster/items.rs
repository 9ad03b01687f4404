//! What happens to items on a steady cluster.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use ripplestream_cluster::{Item, Task};
use ripplestream_testing::nats::Client;
use serde_json::{Value, json};

use crate::support::*;

fn sleeper(name: &str, milliseconds: u64) -> Task {
    Task::new(name, move |item| {
        thread::sleep(Duration::from_millis(milliseconds));
        Ok(Some(item.into()))
    })
}

#[test]
fn items_pass_through_the_tasks_and_may_be_dropped_or_fail() {
    let Some(rig) = Rig::new() else { return };
    let sift = Task::new("sift > *. \"é\"", |item| match item {
        b"drop" => Ok(None),
        b"fail" => Err("no\x1b[2Jgood".into()),
        b"panic" => panic!("as the test asked"),
        _ => Ok(Some([item, b"!"].concat())),
    });
    let _workers = [rig.join(worker("a.*", [shout()])), rig.join(worker("b >", [sift]))];
    let pipeline = rig.start([Task::remote("sift > *. \"é\""), Task::remote("shout")], 2);
    let ask = |item: &str| pipeline.submit(item).map(|_| next(&pipeline)).unwrap();
    let outcome = ask("");
    assert_eq!(outcome.output, Ok(Some(b"!".into())));
    assert_eq!(outcome.workers, [Some("b >".into()), Some("a.*".into())]);
    assert_eq!(ask("drop").output, Ok(None));
    assert_eq!(ask("fail").output.unwrap_err().message, "no [2Jgood");
    assert_eq!(ask("panic").output.unwrap_err().message, "it panicked");
    assert_eq!(ask("go").output, Ok(Some(b"GO!".into())));
}

#[test]
fn attributes_route_items_to_matching_devices() {
    let Some(rig) = Rig::new() else { return };
    let zones = [("a", "north.*"), ("b", "north.>"), ("c", "north.east 1")];
    let _workers = zones.map(|(name, zone)| {
        let mut worker = worker(name, [shout()]);
        worker.properties.insert("the zone.>".into(), zone.into());
        rig.join(worker)
    });
    let pipeline = rig.start([Task::remote("shout")], 3);
    let to_zone = |zone: &str| {
        let mut item = Item::from("x");
        item.attributes.insert("the zone.>".into(), zone.into());
        pipeline.submit(item)
    };
    to_zone("nowhere").unwrap();
    for (name, zone) in zones {
        let items: Vec<_> = (0..4).map(|_| (to_zone(zone).unwrap(), "x".into())).collect();
        assert_eq!(shouted(&pipeline, &items), [name; 4]);
    }
    let notice = r#"no device of "shout" has {"the zone.>":"nowhere"}, so such items wait"#;
    assert!(pipeline.notices().contains(&notice.into()));
    let refused = (0..64).find_map(|zone| to_zone(&zone.to_string()).err());
    assert!(refused.unwrap().to_string().contains("at most 63 sets"));
}

#[test]
fn urgent_items_overtake_and_few_are_in_flight() {
    let Some(rig) = Rig::new() else { return };
    let pipeline = rig.start([Task::remote("wait")], 0);
    submit(&pipeline, 20);
    let mut urgent = Item::from("urgent");
    urgent.priority = 1;
    let urgent = pipeline.submit(urgent).unwrap();
    let _worker = rig.join(worker("a", [sleeper("wait", 20)]));
    let mut order = Vec::new();
    for _ in 0..21 {
        order.push(next(&pipeline).id);
        assert!(rig.ask("STREAM.INFO.RIPPLESTREAM_V1_WORK")["state"]["messages"].as_u64() < Some(14));
    }
    assert!(order[..8].contains(&urgent), "{order:?}");
}

#[test]
fn spare_devices_go_to_the_slowest_task() {
    let Some(rig) = Rig::new() else { return };
    let tasks = [sleeper("quick", 0), sleeper("slow", 60)];
    let _workers = ["a", "b", "c", "d"].map(|name| rig.join(worker(name, tasks.clone())));
    let pipeline = rig.start(tasks, 4);
    assert_eq!(pipeline.mapping().unwrap().tasks["slow"], ["b", "d"]);
    submit(&pipeline, 10).iter().for_each(|_| assert!(next(&pipeline).output.is_ok()));
    until("three have the slow task", || {
        pipeline.mapping().is_some_and(|it| it.tasks["slow"] == ["b", "c", "d"])
    });
}

#[test]
fn a_worker_rests_to_keep_to_its_share() {
    let Some(rig) = Rig::new() else { return };
    let starts = Arc::new(Mutex::new(Vec::new()));
    let noted = starts.clone();
    let task = Task::new("shout", move |item| {
        noted.lock().unwrap().push(Instant::now());
        thread::sleep(Duration::from_millis(20));
        Ok(Some(item.to_ascii_uppercase()))
    });
    let mut modest = worker("a", [task]);
    modest.share = 0.25;
    let (modest, pipeline) = (rig.join(modest), rig.start([Task::remote("shout")], 1));
    shouted(&pipeline, &submit(&pipeline, 5));
    assert!(starts.lock().unwrap().windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(79)));
    assert_eq!(modest.leave().items, 5);
}

#[test]
fn a_worker_of_another_version_or_with_bad_output_is_not_used() {
    let Some(rig) = Rig::new() else { return };
    let liar = Task::new("shout", |item| Ok(Some(item.into()))).version("2");
    let workers = [rig.join(worker("liar", [liar])), rig.join(worker("old", [shout().version("1")]))];
    let checked =
        shout().version("2").check(|input, output| Ok(output.is_some_and(|output| output != input)));
    let pipeline = rig.start([checked], 1);
    until("both are known", || pipeline.mapping().is_some_and(|mapping| mapping.unused.len() == 1));
    assert_eq!(shouted(&pipeline, &submit(&pipeline, 6)), [""; 6]);
    let notices = pipeline.notices().join("\n");
    assert!(notices.contains(r#"old is not used: its "shout" is of version "1", not "2""#), "{notices}");
    assert!(notices.contains("liar is not used: it sent a malformed reply"), "{notices}");
    assert_eq!(workers.map(|worker| worker.leave().items), [0, 0]);
}

#[test]
fn a_broken_worker_costs_no_item_and_is_named() {
    let picky = |item: &[u8]| {
        thread::sleep(Duration::from_millis(20));
        if item == b"bad" { Err("it is bad".into()) } else { Ok(Some(item.to_ascii_uppercase())) }
    };
    for task in [Task::remote("shout"), Task::new("shout", picky)] {
        let Some(rig) = Rig::new() else { return };
        let broken = rig.join(worker("broken", [Task::new("shout", |_| Err("no such module".into()))]));
        let _sound = rig.join(worker("sound", [Task::new("shout", picky)]));
        let pipeline = rig.start([task], 2);
        shouted(&pipeline, &submit(&pipeline, 30));
        let notice = "broken is not used: it fails items that others can do: no such module";
        assert!(pipeline.notices().contains(&notice.into()));
        for _ in 0..4 {
            pipeline.submit("bad").unwrap();
            assert_eq!(next(&pipeline).output.unwrap_err().message, "it is bad");
        }
        assert_eq!(shouted(&pipeline, &submit(&pipeline, 1)), ["sound"]);
        assert_eq!(broken.leave().items, 0);
    }
}

#[test]
fn garbage_on_the_wire_is_refused() {
    let Some(rig) = Rig::new() else { return };
    let _broken = rig.spawn("broken");
    let pipeline = rig.start([shout()], 1);
    let mut client = Client::connect(rig.nats.port, "ripplestream.v1.mapping.*").unwrap();
    let mapping: Value = serde_json::from_str(&client.receive().unwrap()).unwrap();
    let [job, device] =
        [&mapping["job"], &mapping["queues"][0]["devices"][0][0]].map(|it| it.as_str().unwrap());
    let odd_job = json!({"id": "1", "stages": [], "queues": [{"stage": 7, "attributes": {}}], "policies": [],
        "plan": null, "barred": [], "round_trip_ms": -1});
    for subject in
        ["device", "job", "leave", "describe", &format!("mapping.{job}"), &format!("reply.{job}.x.y")]
    {
        for body in ["", "{", "[]", r#"{"id": "a.>"}"#, &odd_job.to_string()] {
            client.publish(&format!("ripplestream.v1.{subject}"), body).unwrap();
        }
    }
    client.receive().unwrap();
    let items = [(pipeline.submit("hold").unwrap(), "hold".into())];
    rig.holder();
    client
        .publish(&format!("ripplestream.v1.reply.{job}.1234.0"), "\0\0\0\0\0\0\0\0\0from a stranger")
        .unwrap();
    client.publish(&format!("ripplestream.v1.reply.{job}.{device}.0"), "garbage").unwrap();
    client.receive().unwrap();
    assert_eq!(shouted(&pipeline, &items), [""]);
    assert!(pipeline.notices().contains(&"broken is not used: it sent a malformed reply".into()));
}

#[test]
fn a_device_describes_itself_and_serves_two_jobs() {
    let Some(rig) = Rig::new() else { return };
    let _worker = rig.join(worker("pi", [shout().version("3")]));
    let pipelines = [0, 1].map(|_| rig.start([Task::remote("shout").version("3")], 1));
    let items = pipelines.each_ref().map(|pipeline| submit(pipeline, 10));
    pipelines.iter().zip(&items).for_each(|(pipeline, items)| _ = shouted(pipeline, items));
    until("it has counted them", || rig.devices().iter().any(|device| device.properties["items"] == 20));

    let mut client = Client::connect(rig.nats.port, "inbox").unwrap();
    let thing: Value =
        serde_json::from_str(&client.request("ripplestream.v1.describe", "inbox", "").unwrap()).unwrap();
    assert_eq!([&thing["@context"], &thing["title"]], ["https://www.w3.org/2022/wot/td/v1.1", "pi"]);
    let properties = &thing["properties"];
    assert!(
        ["cores", "memory_gb", "storage_gb"]
            .iter()
            .all(|name| properties[name]["const"].as_f64() > Some(0.0))
    );
    assert_eq!(properties["power"]["const"], "mains");
    let subject = properties["tasks"]["forms"][0]["href"].as_str().unwrap().strip_prefix("nats:").unwrap();
    assert_eq!(client.request(subject, "inbox", "").unwrap(), r#"{"shout":"3"}"#);
}
