//! Each constraint holds, and is named when it cannot.

use ripplestream_placement::{Error, Objective, Resource};

use crate::{EXAMPLES, assert_near, simulate, solve, used, with};

/// Left alone, every operator runs in the faster cloud, which nothing delays.
const CHAIN: &str = "
    host = [{ name = 'box', tier = 'edge', clock = '1 GHz', idle_power = '1 W', busy_power = '5 W' },
            { name = 'far', tier = 'cloud', clock = '4 GHz' }]
    link = [{ name = 'wan', joins = ['box', 'far'], bandwidth = '1 GB/s' }]
    source = [{ name = 'in', rate = '100/s', size = '1 kB' }]
    operator = [{ name = 'a', input = 'in', cycles = '1M', selectivity = 0.5 },
                { name = 'b', input = 'a', cycles = '2M', productivity = 0.5 },
                { name = 'c', input = 'b', cycles = '4M', selectivity = 0.5 }]
    sink = [{ name = 'out', input = 'c' }]";

/// The first letter of each task's host.
fn hosts(text: &str, objective: Objective) -> String {
    solve(text, objective).unwrap().placement.tasks.iter().map(|task| &task.host[..1]).collect()
}

fn conflict(text: &str) -> Vec<String> {
    match solve(text, Objective::Latency) {
        Err(Error::Infeasible { conflict, .. }) => conflict,
        other => panic!("{other:?}"),
    }
}

fn adding(text: &str, name: &str, keys: &str) -> String {
    with(text, &format!("name = '{name}',"), &format!("name = '{name}', {keys},"))
}

#[test]
fn residency_constraints_hold() {
    assert_eq!(
        [Objective::Latency, Objective::Wan].map(|objective| hosts(CHAIN, objective)),
        ["bffff", "bbbbf"]
    );
    for (name, keys, objective, expected) in [
        ("b", "on = 'box'", Objective::Latency, "bfbff"),
        ("a", "not_on = 'cloud'", Objective::Latency, "bbfff"),
        ("in", "neighbourhood = 2", Objective::Latency, "bbbff"),
        ("in", "neighbourhood = 9", Objective::Latency, "bbbbf"),
        ("c", "cloud_region = 0", Objective::Wan, "bbbff"),
        ("c", "cloud_region = 1", Objective::Wan, "bbfff"),
        ("c", "cloud_region = 9", Objective::Wan, "bffff"),
    ] {
        assert_eq!(hosts(&adding(CHAIN, name, keys), objective), expected, "{keys}");
    }
    let both = adding(&adding(CHAIN, "in", "neighbourhood = 3"), "b", "on = 'cloud'");
    assert_eq!(hosts(&both, Objective::Latency), "bbfff");
}

#[test]
fn each_limit_has_its_hardness() {
    // The operators take 10%, 10% and 20% of the box, and so 0.4 W, 0.4 W and 0.8 W.
    let limited = adding(CHAIN, "box", "power_limit = '3 W'");
    for (hardness, expected) in [("cpu = 0.4", "bbbbf"), ("cpu = '39%'", "bbbff"), ("power = 0.5", "bbfff")] {
        assert_eq!(
            hosts(&format!("{limited}\n[hardness]\n{hardness}"), Objective::Wan),
            expected,
            "{hardness}"
        );
    }
    let narrow = with(CHAIN, "1 GB/s", "100 kB/s");
    for (hardness, expected) in [(1.0, "bffff"), (0.9, "bbfff"), (0.4, "bbbff")] {
        assert_eq!(
            hosts(&format!("{narrow}\n[hardness]\nbandwidth = {hardness}"), Objective::Energy),
            expected
        );
    }
}

#[test]
fn a_conflict_names_what_it_needs_and_no_more() {
    let starved = adding(&with(CHAIN, "1 GB/s", "20 kB/s"), "box", "power_limit = '2 W'");
    assert_eq!(
        conflict(&starved),
        [
            r#""in" is a source, and so runs at the edge (line 5)"#,
            "the power of box is limited to 2 W",
            "the bandwidth of wan, from box, is limited to 160 kbit/s",
        ]
    );
    let torn = adding(&adding(CHAIN, "b", "on = 'box'"), "c", "cloud_region = 1");
    assert_eq!(
        conflict(&torn),
        [r#""b" is pinned to box (line 7)"#, r#""c" has a cloud-only region of 1 (line 8)"#]
    );
    let apart =
        with(CHAIN, "['box', 'far'],", "'box', bandwidth = '1 B/s' }, { name = 'lan', joins = 'far',");
    assert_eq!(conflict(&apart).last().unwrap(), "no route joins box to far");
}

#[test]
fn flows_that_share_a_link_share_its_bandwidth() {
    let text = "
        host = [{ name = 'a', preset = 'pi-b' }, { name = 'b', preset = 'pi-b' }, { name = 'c', preset = 'xeon' }]
        link = [{ name = 'wan', joins = ['a', 'b', 'c'], bandwidth = '150 kB/s' }]
        source = [{ name = 'x', on = 'a', rate = '100/s', size = 700 }, { name = 'y', on = 'b', rate = '100/s', size = 700 }]
        sink = [{ name = 'out', input = ['x', 'y'] }]";
    assert_near(
        used(&solve(text, Objective::Latency).unwrap().loads, Resource::Bandwidth, "wan"),
        140e3,
        1e-9,
    );
    assert!(conflict(&with(text, "150 kB/s", "139 kB/s")).last().unwrap().contains("bandwidth of wan"));
}

#[test]
fn a_fleet_has_a_copy_of_its_tasks_for_each_source() {
    let plan = solve(EXAMPLES[4], Objective::Wan).unwrap();
    let [encode, core] = [5, 7].map(|task| &plan.placement.tasks[task]);
    assert_eq!([(encode.copies, encode.devices), (core.copies, core.devices)], [(1000, 1000), (1000, 25)]);
    assert_near(plan.value, 1000.0 * 3.2 * 25e3, 1e-9);
    assert_near(used(&plan.loads, Resource::Bandwidth, "mobile"), 3.2 * 25e3, 1e-9);
    assert_near(used(&plan.loads, Resource::Cpu, "xeon"), 40.0 * 3.2 * 0.5e6, 1e-9);
}

#[test]
fn fleets_meet_in_one_task_and_a_single_host_passes_events_on() {
    let text = "
        host = [{ name = 'a', preset = 'pi-b', count = 3 }, { name = 'b', preset = 'pi-b', count = 5 },
                { name = 'gateway', preset = 'pi-b' }, { name = 'far', preset = 'xeon', count = 2 }]
        link = [{ name = 'air', joins = ['a', 'b', 'gateway'], wireless = true, bandwidth = '1 MB/s' },
                { name = 'wan', joins = ['gateway', 'far'], bandwidth = '1 MB/s' }]
        source = [{ name = 'x', on = 'a', per_host = 2, rate = '10/s', size = 1000 },
                  { name = 'y', on = 'b', per_host = 1, rate = '20/s', size = 1000 }]
        sink = [{ name = 'out', input = ['x', 'y'], cycles = '1M' }]";
    let (plan, simulated) = (solve(text, Objective::Latency).unwrap(), simulate(text, 5000).optimised);
    assert_eq!(plan.placement.tasks[2].copies, 1);
    assert_eq!(plan.placement.flows[0].links, ["air", "wan"]);
    for loads in [&plan.loads, &simulated.loads] {
        assert_near(used(loads, Resource::Cpu, "far"), 160e6, 0.01);
        assert_near(used(loads, Resource::Power, "gateway"), 1.577 + 0.942 + 0.16 * 0.07861, 1e-4);
    }
}

#[test]
fn events_that_the_cloud_relays_cross_the_wan_twice() {
    // Only `b` and the cloud can run the filter, and the way to `b` leads through the cloud.
    let text = "
        host = [{ name = 'a', preset = 'pi-b' }, { name = 'b', preset = 'pi-3b' }, { name = 'c', preset = 'xeon' }]
        link = [{ name = 'x', joins = ['a', 'c'], bandwidth = '9 MB/s' }, { name = 'y', joins = ['b', 'c'], bandwidth = '9 MB/s' }]
        source = [{ name = 'in', on = 'a', rate = '10/s', size = '100 kB' }]
        operator = [{ name = 'filter', input = 'in', cycles = '100M', selectivity = 0.1 }]
        sink = [{ name = 'out', input = 'filter' }]";
    assert_eq!(hosts(text, Objective::Wan), "acc");
    let plan = solve(&adding(text, "filter", "on = 'b'"), Objective::Wan).unwrap();
    assert_eq!([plan.value, plan.placement.wan_bytes_per_second], [2.1e6; 2]);
}

#[test]
fn a_missing_route_is_named_only_if_it_matters() {
    let text = "
        host = [{ name = 'a', preset = 'pi-b' }, { name = 'b', preset = 'pi-b' }, { name = 'c', preset = 'xeon', count = 2 }]
        link = [{ name = 'x', joins = ['a', 'c'], bandwidth = '9 MB/s' }, { name = 'y', joins = ['b', 'c'], bandwidth = '9 MB/s' }]
        source = [{ name = 'in', on = 'a', rate = '10/s', size = 1 }]
        sink = [{ name = 'out', input = 'in' }]";
    assert_eq!(
        conflict(&adding(text, "in", "cycles = '1G'")),
        [r#""in" is pinned to a (line 4)"#, "the CPU of a is limited to 700 Mcycles/s"]
    );
    assert_eq!(conflict(&adding(text, "out", "on = 'b'"))[2..], ["no route joins a to b"]);
    let unlinked = "
        host = [{ name = 'a', preset = 'pi-b', count = 2 }]
        source = [{ name = 'in', rate = '1/s', size = 1, cycles = '400M' }]
        sink = [{ name = 'out', input = 'in', cycles = '400M' }]";
    assert_eq!(conflict(unlinked)[1..], ["no route joins a to its other devices"]);
}

#[test]
fn devices_that_a_small_fleet_cannot_reach_are_pointed_out() {
    let text = "
        host = [{ name = 'box', preset = 'pi-b' }, { name = 'far', preset = 'xeon', cores = 1, count = 8 }]
        link = [{ name = 'wan', joins = ['box', 'far'], bandwidth = '9 MB/s' }]
        source = [{ name = 'in', on = 'box', per_host = 2, rate = '1/s', size = 1 }]
        operator = [{ name = 'work', input = 'in', cycles = '2G' }]
        sink = [{ name = 'out', input = 'work', cycles = '2G' }]";
    let message = solve(text, Objective::Latency).unwrap_err().to_string();
    assert!(message.contains("a fleet on only 2 of the 8 devices of far"), "{message}");
}
