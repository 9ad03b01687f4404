//! The simulator gives what queueing theory says.

use ripplestream_placement::{Outcome, Resource};

use crate::{EXAMPLES, assert_near, model, options, simulate, used, with};

/// One processor that takes 10 ms for an event.
fn processor(cores: usize, source: &str) -> String {
    format!(
        "host = [{{ name = 'box', tier = 'edge', clock = '1 GHz', cores = {cores} }}]
         source = [{{ name = 'in', size = 1000, {source} }}]
         sink = [{{ name = 'out', input = 'in', cycles = '10M' }}]"
    )
}

/// Each link takes 10 ms for an event of the mean size.
fn link(devices: usize, link: &str, source: &str) -> String {
    format!(
        "host = [{{ name = 'box', preset = 'pi-b', count = {devices} }}, {{ name = 'far', preset = 'xeon' }}]
         link = [{{ name = 'up', joins = ['box', 'far'], bandwidth = '100 kB/s', {link} }}]
         source = [{{ name = 'in', on = 'box', per_host = 1, size = 1000, {source} }}]
         sink = [{{ name = 'out', input = 'in' }}]"
    )
}

fn run(text: &str) -> Outcome {
    simulate(text, 150_000).optimised
}

/// Pollaczek and Khinchine's mean time in an M/G/1 queue whose service takes 10 ms.
fn mg1(load: f64, variation: f64) -> f64 {
    10.0 + 10.0 * load * (1.0 + variation * variation) / (2.0 * (1.0 - load))
}

#[test]
fn regular_events_never_wait() {
    let outcome = simulate(&processor(1, "rate = '99/s'"), 1000).optimised;
    assert_near(outcome.latency_ms, 10.0, 1e-9);
    assert_near(outcome.latency_p99_ms, 10.0, 1e-9);
    assert_near(outcome.loads[0].utilisation, 0.99, 2e-3);
}

#[test]
fn a_core_is_an_md1_queue() {
    for load in [0.3, 0.7] {
        let outcome = run(&processor(1, &format!("rate = '{}/s', arrivals = 'poisson'", 100.0 * load)));
        assert_near(outcome.latency_ms, mg1(load, 0.0), 0.02);
        assert_near(outcome.loads[0].utilisation, load, 0.01);
    }
}

#[test]
fn a_link_is_an_mg1_queue_followed_by_its_delay() {
    let source = "rate = '50/s', arrivals = 'poisson', size_deviation";
    assert_near(
        run(&link(1, "delay = '7 ms'", &format!("{source} = 500"))).latency_ms,
        mg1(0.5, 0.5) + 7.0,
        0.02,
    );
    // With exponential sizes it is M/M/1, in which the time is exponential too.
    let outcome = run(&link(1, "", &format!("{source} = 1000")));
    assert_near(outcome.latency_ms, 20.0, 0.02);
    for (actual, share) in
        [(outcome.latency_p50_ms, 0.5), (outcome.latency_p95_ms, 0.95), (outcome.latency_p99_ms, 0.99)]
    {
        assert_near(actual, -20.0 * f64::ln(1.0 - share), 0.04);
    }
}

#[test]
fn devices_share_a_medium_unless_each_has_its_own() {
    let source = "rate = '15/s', arrivals = 'poisson'";
    assert_near(run(&link(4, "wireless = true", source)).latency_ms, mg1(0.6, 0.0), 0.02);
    assert_near(run(&link(4, "wireless = true, per_host = true", source)).latency_ms, mg1(0.15, 0.0), 0.01);
}

#[test]
fn cores_that_take_turns_are_an_md2_queue() {
    // With equal service times, round robin is first come, first served. Crommelin's series gives its mean wait.
    let (cores, offered) = (2, 1.4_f64);
    let term = |n: usize| {
        let mean = n as f64 * offered;
        let chances = (1..2000).scan((-mean).exp(), |chance, k| {
            Some((k, *chance * mean / k as f64)).inspect(|it| *chance = it.1)
        });
        chances.map(|(k, chance)| chance * usize::saturating_sub(k, n * cores) as f64).sum::<f64>() / mean
    };
    let expected = 10.0 + 10.0 * (1..150).map(term).sum::<f64>();
    let text = processor(cores, "rate = '140/s', arrivals = 'poisson'");
    assert_near(run(&text).latency_ms, expected, 0.02);
    assert_near(run(&with(&text, "cores = 2", "threads = 2")).latency_ms, expected, 0.02);
}

#[test]
fn a_slow_bimodal_source_gives_the_mean_of_its_hours() {
    let outcome =
        run(&processor(1, "rate = '40/s', arrivals = 'bimodal', peak_rate = '70/s', period = '20 min'"));
    let loads = (0..360).map(|degree| 0.4 - 0.3 * f64::from(degree).to_radians().cos());
    assert_near(
        outcome.latency_ms,
        loads.map(|load| load * mg1(load, 0.0)).sum::<f64>() / (360.0 * 0.4),
        0.02,
    );
    assert_near(outcome.loads[0].utilisation, 0.4, 0.01);
}

#[test]
fn overload_is_reported_as_overload_however_long_the_run() {
    for text in [processor(1, "rate = '100/s'"), processor(2, "rate = '201/s'"), link(3, "", "rate = '40/s'")]
    {
        let [short, long] = [10, 100_000].map(|events| simulate(&text, events));
        assert!(short.optimised.overloaded && short.to_string().contains("overloaded"));
        assert_eq!((short.optimised.latency_ms, short.optimised.energy_mj), (None, None));
        assert_eq!(short, long);
    }
    let all = simulate(&link(3, "", "rate = '40/s'"), 10);
    assert_eq!(all.optimised.breaches, ["the bandwidth of up at 960 kbit/s (120.0%)"]);
    assert!(all.notices[0].contains("cannot all hold"));
}

#[test]
fn energy_counts_the_idle_radio_once() {
    // A Pi B that computes for a fifth of the time, and transmits for half of it.
    let text = link(1, "wireless = true", "rate = '50/s', cycles = '2.8M'");
    let outcome = simulate(&text, 10_000).optimised;
    let (processing, network) = (1577.0 + 0.2 * 171.95 / 0.95, 0.5 * 942.0 + 0.5 * 1112.38);
    assert_near(outcome.processing_energy_mj, processing / 50.0, 1e-4);
    assert_near(outcome.network_energy_mj, network / 50.0, 1e-4);
    assert_near(outcome.energy_mj, (processing + network) / 50.0, 1e-4);
    assert_near(used(&outcome.loads, Resource::Power, "box"), (processing + network) / 1e3, 1e-4);
    // Sending never saves energy.
    assert_near(
        simulate(&with(&text, "pi-b", "pi-3b"), 1000).optimised.network_energy_mj,
        764.5 / 50.0,
        1e-9,
    );
}

#[test]
fn selectivity_and_productivity_shape_the_flows() {
    let all = simulate(EXAMPLES[3], 2000);
    // Five events of 0.33 each, of which a fifth go on at 1.3 times the size.
    assert_near(used(&all.optimised.loads, Resource::Bandwidth, "wan"), 500.0 * 1024.0 * 0.33 * 1.3, 0.01);
    assert_near(used(&all.cloud_only.loads, Resource::Bandwidth, "wan"), 500.0 * 1024.0, 0.01);
}

#[test]
fn the_seed_decides_the_run() {
    let model = model(&processor(1, "rate = '50/s', arrivals = 'poisson'"));
    let [first, again, other] = [1, 1, 2].map(|seed| {
        let mut options = options(1000);
        options.seed = seed;
        ripplestream_placement::simulate(&model, &options, &|| false).unwrap()
    });
    assert!(first == again && first != other);
}

#[test]
fn a_run_that_would_not_end_is_refused_at_once() {
    let model = model(&processor(1000, "rate = '50000/s', arrivals = 'bimodal', period = '1 d'"));
    let error = ripplestream_placement::simulate(&model, &options(1000), &|| false).unwrap_err();
    assert!(error.to_string().contains("shorter `period`"), "{error}");
    assert!(
        ripplestream_placement::plan(&model, &options(1000), &|| false)
            .unwrap()
            .notices
            .concat()
            .contains("not refined")
    );
}

#[test]
fn a_fleets_queues_fill_before_they_are_measured_or_a_notice_says_so() {
    // Each device has only 20 events in the window, and starts with an empty queue.
    let text = link(2000, "per_host = true", "rate = '80/s', arrivals = 'poisson'");
    let all = simulate(&text, 40_000);
    assert_near(all.optimised.latency_ms, mg1(0.8, 0.0), 0.05);
    assert_near(used(&all.optimised.loads, Resource::Bandwidth, "up"), 80e3, 0.02);
    assert!(all.notices.is_empty(), "{:?}", all.notices);
    let hasty = simulate(&text, 1000);
    assert!(hasty.optimised.latency_ms.unwrap() < 0.8 * mg1(0.8, 0.0));
    assert!(hasty.notices[0].contains("too low") && hasty.notices[0].contains("--events=1280"), "{hasty:?}");
}

#[test]
fn a_long_run_can_be_cancelled() {
    let (model, polls) = (model(&processor(1, "rate = '50/s'")), std::cell::Cell::new(0));
    let is_cancelled = || polls.replace(polls.get() + 1) > 100;
    let result = ripplestream_placement::simulate(&model, &options(100_000_000), &is_cancelled);
    assert!(matches!(result, Err(ripplestream_placement::Error::Cancelled)), "{result:?}");
}
