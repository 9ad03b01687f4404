//! Workers, coordinators and servers that come and go.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use ripplestream_cluster::{Infeasible, Pipeline, Task, Workflow};
use ripplestream_testing::servers::signal;

use crate::support::*;

fn crew(rig: &Rig, names: &[&str]) -> HashMap<String, Process> {
    names.iter().map(|name| (name.to_string(), rig.spawn(name))).collect()
}

fn hold(pipeline: &Pipeline) -> Vec<(u64, String)> {
    [vec![(pipeline.submit("hold").unwrap(), "hold".into())], submit(pipeline, 30)].concat()
}

#[test]
fn the_initiator_works_alone_until_a_worker_comes_and_after_it_goes() {
    let Some(rig) = Rig::new() else { return };
    let pipeline = rig.start([shout()], 0);
    assert_eq!(pipeline.mapping().unwrap().infeasible, Some(Infeasible::NotEnoughDevices("shout".into())));
    assert_eq!(shouted(&pipeline, &submit(&pipeline, 3)), ["", "", ""]);
    let is_told = || pipeline.notices().iter().any(|notice| notice.starts_with("not enough devices"));
    assert!(is_told());
    let worker = rig.spawn("late");
    until_used(&pipeline, "late");
    let items = hold(&pipeline);
    rig.holder();
    drop(worker);
    assert_eq!(shouted(&pipeline, &items)[0], "");
    assert!(is_told(), "a second outage is news");
}

#[test]
fn the_item_of_a_killed_worker_goes_to_another() {
    let Some(rig) = Rig::new() else { return };
    let mut workers = crew(&rig, &["a", "b"]);
    let pipeline = rig.start([Task::remote("shout")], 2);
    let items = hold(&pipeline);
    workers.remove(&rig.holder());
    assert!(workers.contains_key(&shouted(&pipeline, &items)[0]));
}

#[test]
fn a_frozen_worker_loses_its_item_and_its_late_reply_does_not_count() {
    let Some(rig) = Rig::new() else { return };
    let workers = crew(&rig, &["a", "b"]);
    let pipeline = rig.start([Task::remote("shout")], 2);
    let (items, frozen) = (hold(&pipeline), rig.holder());
    signal(&workers[&frozen].0, "STOP").unwrap();
    let mut done = shouted(&pipeline, &items);
    assert_ne!(done[0], frozen);

    fs::write(rig.path("release"), "").unwrap();
    signal(&workers[&frozen].0, "CONT").unwrap();
    until("it is at work again", || {
        done.extend(shouted(&pipeline, &submit(&pipeline, 8)));
        done[items.len()..].contains(&frozen)
    });
    let counted = || rig.devices().iter().map(|it| it.properties["items"].as_u64().unwrap()).sum::<u64>();
    until("each item is counted once", || counted() == done.len() as u64);
}

#[test]
fn a_task_that_outlasts_the_lease_is_run_once() {
    let Some(rig) = Rig::new() else { return };
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let slow = Task::new("shout", move |item| {
        counter.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_millis(2500));
        Ok(Some(item.to_ascii_uppercase()))
    });
    let _workers = ["a", "b"].map(|name| rig.join(worker(name, [slow.clone()])));
    let pipeline = rig.start([Task::remote("shout")], 2);
    shouted(&pipeline, &submit(&pipeline, 1));
    assert_eq!(runs.load(Relaxed), 1);
}

#[test]
fn a_worker_whose_task_hangs_leaves() {
    let Some(rig) = Rig::new() else { return };
    let mut stuck = worker(
        "stuck",
        [Task::new("shout", |_| {
            loop {
                thread::park()
            }
        })],
    );
    stuck.time_limit = Duration::from_millis(200);
    let stuck = rig.join(stuck);
    let pipeline = rig.start([Task::remote("shout")], 1);
    let items = submit(&pipeline, 1);
    assert!(stuck.end().unwrap_err().to_string().contains("more than 200ms"));
    let _sound = rig.join(worker("sound", [shout()]));
    assert_eq!(shouted(&pipeline, &items), ["sound"]);
}

#[test]
fn an_item_that_keeps_killing_workers_is_set_aside() {
    // With two, the initiator would be the third to try.
    for (names, deaths) in [(&["a", "b", "c", "d"][..], 3), (&["a", "b"], 2)] {
        let Some(rig) = Rig::new() else { return };
        let mut workers = crew(&rig, names);
        let pipeline = rig.start([shout()], names.len());
        pipeline.submit("poison").unwrap();
        let failure = next(&pipeline).output.unwrap_err();
        assert!(failure.set_aside && failure.input == b"poison", "{failure}");
        shouted(&pipeline, &submit(&pipeline, 10));
        workers.retain(|_, worker| worker.0.try_wait().unwrap().is_none());
        assert_eq!(workers.len(), names.len() - deaths);
    }
}

#[test]
fn an_item_that_the_cluster_keeps_too_long_is_set_aside() {
    let Some(rig) = Rig::new() else { return };
    let (_worker, mut workflow) = (rig.spawn("a"), Workflow::new([Task::remote("shout")]));
    workflow.timeout = Duration::from_millis(300);
    let pipeline = Pipeline::start(&rig.server(), workflow).unwrap();
    for item in ["hold", "behind it"].map(|item| pipeline.submit(item).unwrap()) {
        assert!(next(&pipeline).output.unwrap_err().message.contains("no reply in 300ms"), "{item}");
    }
    until("both are withdrawn", || rig.ask("STREAM.INFO.RIPPLESTREAM_V1_WORK")["state"]["messages"] == 0);
}

#[test]
fn another_node_maps_when_the_coordinator_dies() {
    let Some(rig) = Rig::new() else { return };
    let first = rig.spawn("first");
    until("it is elected", || rig.devices().iter().any(|it| it.properties["coordinator"] == true));
    let pipeline = rig.start([Task::remote("shout")], 1);
    assert_eq!(pipeline.mapping().unwrap().coordinator, "first");
    drop(first);
    let _second = rig.spawn("second");
    until_used(&pipeline, "second");
    let mapping = pipeline.mapping().unwrap();
    assert!(mapping.coordinator != "first" && mapping.tasks["shout"] == ["second"], "{mapping:?}");
}

#[test]
fn work_goes_on_while_the_server_is_gone_or_frozen() {
    let Some(mut rig) = Rig::new() else { return };
    let _worker = rig.spawn("a");
    let pipeline = rig.start([shout()], 1);
    let items = hold(&pipeline);
    rig.holder();
    rig.nats.stop().unwrap();
    assert_eq!(shouted(&pipeline, &items)[0], "");
    assert!(pipeline.notices().iter().any(|notice| notice.contains("without the cluster")));
    fs::write(rig.path("release"), "").unwrap();
    rig.nats.resume().unwrap();
    until_used(&pipeline, "a");

    rig.nats.signal("STOP").unwrap();
    assert_eq!(shouted(&pipeline, &submit(&pipeline, 2)), ["", ""]);
    rig.nats.signal("CONT").unwrap();
    until_used(&pipeline, "a");
    until("the old queue is deleted", || rig.ask("INFO")["consumers"] == 1);
}

#[test]
fn a_worker_leaves_when_its_battery_is_low() {
    let Some(rig) = Rig::new() else { return };
    let supply = |name: &str, files: &[(&str, &str)]| {
        fs::create_dir_all(rig.path(name)).unwrap();
        files
            .iter()
            .for_each(|(file, text)| fs::write(rig.path(name).join(file), format!("{text}\n")).unwrap());
    };
    supply("power/BAT0", &[("type", "Battery"), ("status", "Discharging"), ("capacity", "21")]);
    supply(
        "power/mouse",
        &[("type", "Battery"), ("status", "Discharging"), ("capacity", "1"), ("scope", "Device")],
    );
    let mut phone = worker("phone", [shout()]);
    phone.power_supply = rig.path("power");
    let phone = rig.join(phone);
    let pipeline = rig.start([Task::remote("shout")], 1);
    shouted(&pipeline, &submit(&pipeline, 5));
    until("it tells of its battery", || {
        rig.devices()
            .iter()
            .any(|it| it.properties["power"] == "battery" && it.properties["battery_percent"] == 21.0)
    });
    supply("power/BAT0", &[("capacity", "19")]);
    let departure = phone.end().unwrap();
    assert!(departure.battery_low && departure.items == 5, "{departure:?}");
    until_mapped(&pipeline, 0);
}
