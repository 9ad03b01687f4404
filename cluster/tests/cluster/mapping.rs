//! Requirements, policies, first fit and plans, with no server.

use std::fs;

use ripplestream_cluster::{Device, Infeasible, Policy, Requirement, Task, TaskHosts, Workflow};
use serde_json::{Map, Value, json};

/// It has the tasks `a` and `b`.
fn device(name: &str, mut properties: Value) -> Device {
    properties["tasks"] = json!({ "a": "", "b": "" });
    let wrap = |(name, value): (&String, &Value)| (name.clone(), json!({ "const": value }));
    let properties: Map<_, _> = properties.as_object().unwrap().iter().map(wrap).collect();
    Device::from_description(
        &json!({ "id": "urn:ripplestream:device:1", "title": name, "properties": properties }),
    )
    .unwrap()
}

fn needs(task: &str, memory: u32) -> Task {
    Task::remote(task).require(Requirement::new("memory_gb", ">=", memory).unwrap())
}

fn load(text: &str) -> Result<Vec<Policy>, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("policy.json"), text).unwrap();
    Policy::load(folder.path().join("policy.json")).map_err(|error| error.to_string())
}

#[test]
fn each_operator_compares_as_it_reads() {
    let pi =
        [device("pi", json!({ "n": 2, "os": "linux", "models": ["ssd"], "gpu": true, "firmware": "1.10" }))];
    for (property, operator, value, holds) in [
        ("n", "=", json!(2.0), true),
        ("n", "==", json!("2"), true),
        ("n", "!=", json!(2), false),
        ("n", "<", json!(2), false),
        ("n", "<=", json!(2), true),
        ("n", ">", json!(2), false),
        ("n", ">=", json!(2), true),
        ("os", "=", json!("Linux"), true),
        ("os", ">", json!(1), false),
        ("os", "IN", json!(["macos", "linux"]), true),
        ("models", "has", json!("ssd"), true),
        ("models", "has", json!("yolo"), false),
        ("tasks", "has", json!("b"), true),
        ("tasks", "has", json!("c"), false),
        ("os", "has", json!("LIN"), true),
        ("firmware", ">", json!(1), true),
        ("firmware", "=", json!("1.1"), false),
        ("gpu", "=", json!("True"), true),
        ("absent", "!=", json!(1), false),
    ] {
        let requirement = Requirement::new(property, operator, value).unwrap();
        let mapping = Workflow::new([Task::remote("a").require(requirement.clone())]).mapping(&pi);
        assert_eq!(mapping.infeasible.is_none(), holds, "{requirement}");
    }
}

#[test]
fn first_fit_names_both_kinds_of_infeasibility() {
    let devices = [device("big", json!({ "memory_gb": 8 })), device("small", json!({ "memory_gb": 1 }))];
    let mapping = Workflow::new([needs("a", 4), needs("b", 1)]).mapping(&devices);
    assert_eq!((json!(mapping.tasks), mapping.infeasible), (json!({ "a": ["big"], "b": ["small"] }), None));

    // First fit does not look ahead.
    let greedy = Workflow::new([needs("a", 1), needs("b", 4)]);
    assert_eq!(greedy.mapping(&devices).infeasible, Some(Infeasible::UnallocatedTask("b".into())));
    assert_eq!(greedy.mapping(&devices[..1]).infeasible, Some(Infeasible::NotEnoughDevices("b".into())));
}

#[test]
fn policies_filter_devices_and_say_why() {
    let text = r#"[{"name": "no battery devices", "require": [["power", "=", "mains"]]},
        {"name": "near", "require": [["round_trip_ms", "<", 50]]}]"#;
    let mut workflow = Workflow::new([Task::remote("a")]);
    workflow.policies = load(text).unwrap();
    assert_eq!(load(&format!("\u{FEFF}\r\n{}", text.replace('\n', "\r\n"))).unwrap(), workflow.policies);
    let devices = [("far", "mains", 80), ("phone", "battery", 5), ("pi", "mains", 5)]
        .map(|(name, power, time)| device(name, json!({ "power": power, "round_trip_ms": time })));
    let mapping = workflow.mapping(&devices);
    assert_eq!(mapping.tasks["a"], ["pi"]);
    assert_eq!(
        mapping.unused[0],
        ("far".into(), r#"it fails round_trip_ms < 50, of the policy "near""#.into())
    );
    assert!(mapping.unused[1].1.contains("no battery devices"));

    for (text, cause) in [
        (r#"{"name": "x", "require": [["n", "=<", 1]]}"#, "the operators are"),
        (r#"{"name": "x", "require": [["n", "<", "50 ms"]]}"#, "give a number"),
        (r#"{"name": "x", "requires": []}"#, "unknown field `requires`"),
        (r#"{"name": "x", "require": ["n", "=", 1]}"#, "a list of requirements"),
        (r#"[["n", "=", 1]]"#, r#"give {"name""#),
        ("", "line 1"),
        ("{\0}", "UTF-8"),
    ] {
        assert!(load(text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn a_plan_takes_the_place_of_first_fit() {
    let placed = |name, host, device, devices| json!({ "name": name, "host": host, "device": device, "devices": devices, "copies": devices, "tier": "edge" });
    let plan =
        |format| json!({ "format": format, "tasks": [placed("a", "pi", 1, 2), placed("b", "nuc", 0, 1)] });
    let mut workflow = Workflow::new([Task::remote("a"), Task::remote("b")]);
    workflow.plan = Some(plan(1).to_string().parse().unwrap());
    let mut devices = Vec::from(["p0", "p1", "p2"].map(|name| device(name, json!({ "host": "pi" }))));
    assert_eq!(workflow.mapping(&devices).infeasible, Some(Infeasible::UnallocatedTask("b".into())));
    devices.push(device("nuc", json!({})));
    let mapping = workflow.mapping(&devices);
    assert_eq!(json!(mapping.tasks), json!({ "a": ["p1", "p2"], "b": ["nuc"] }));
    let reason =
        r#"the plan has enough devices for "a"; the plan puts "b" on devices with the property host=nuc"#;
    assert_eq!(mapping.unused, [("p0".into(), reason.into())]);
    workflow.tasks = vec![Task::remote("c")];
    devices[0].properties["tasks"] = json!({ "c": "" });
    assert_eq!(workflow.mapping(&devices).unused[1].1, r#"the plan has no task "c""#);
    assert!(plan(2).to_string().parse::<TaskHosts>().unwrap_err().to_string().contains("format 1, not 2"));
}
