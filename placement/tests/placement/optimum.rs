//! The plan is the best that there is.

use std::process::Command;
use std::time::Duration;

use ripplestream_placement::{Error, Objective, minizinc, plan};

use crate::cases::Case;
use crate::{EXAMPLES, OBJECTIVES, assert_near, model, options, simulate, solve, with};

#[test]
fn the_optimum_is_that_of_exhaustive_search() {
    let (mut infeasible, mut split) = (0, 0);
    for seed in 0..120 {
        let case = Case::new(seed, 4 + seed as usize % 3);
        let (text, optima) = (case.text(""), case.optima());
        let Some(optima) = optima else {
            assert!(matches!(solve(&text, Objective::Latency), Err(Error::Infeasible { .. })), "{text}");
            infeasible += 1;
            continue;
        };
        for objective in OBJECTIVES {
            let plan = solve(&text, objective).unwrap_or_else(|error| panic!("{error}\n{text}"));
            let mut tasks = plan.placement.tasks.clone();
            tasks.sort_by_key(|task| task.name.clone());
            let places: Vec<_> =
                tasks.iter().map(|task| (task.host[1..].parse().unwrap(), task.device)).collect();
            assert!(plan.solver.optimal, "{objective:?}\n{text}");
            assert_near(plan.value, optima[objective as usize], 1e-5);
            assert_near(case.values(&places).unwrap()[objective as usize], plan.value, 1e-9);
            split += usize::from(tasks.iter().any(|task| task.device > 0));
        }
    }
    assert!(infeasible >= 10 && split >= 40, "the cases are too easy: {infeasible} and {split}");
}

/// What Gecode prints, and the value that it proves the least, if there is a solution.
fn gecode(text: &str, objective: Objective) -> Option<(String, Option<f64>)> {
    let (program, folder) = (ripplestream_testing::program("minizinc")?, tempfile::tempdir().unwrap());
    let path = folder.path().join("model.mzn");
    std::fs::write(&path, minizinc(&model(text), objective)).unwrap();
    let output = Command::new(program).args(["--solver", "gecode"]).arg(path).output().unwrap();
    let printed = String::from_utf8(output.stdout.clone()).unwrap();
    assert!(printed.contains("==========") || printed.contains("=UNSATISFIABLE="), "{output:?}");
    let value =
        printed.lines().find_map(|line| line.strip_prefix("value = ")?.split(' ').next()?.parse().ok());
    Some((printed, value))
}

#[test]
fn the_optimum_is_that_of_gecode() {
    let slow = |example: &str| with(example, r#"preset = "pi-3b""#, r#"preset = "pi-b""#);
    let examples = EXAMPLES.iter().flat_map(|example| [example.to_string(), slow(example)]);
    let fleet = "on = 'h0'\nper_host = 1";
    let random = (0..14).map(|seed| Case::new(1000 + seed, 8).text(if seed % 4 == 0 { fleet } else { "" }));
    for (text, objective) in examples.chain(random).zip(OBJECTIVES.into_iter().cycle()) {
        let Some((_, theirs)) = gecode(&text, objective) else { return };
        match solve(&text, objective) {
            Ok(plan) => assert_near(theirs, plan.value, 1e-4),
            Err(error) => assert!(matches!(error, Error::Infeasible { .. }) && theirs.is_none(), "{text}"),
        }
    }
}

#[test]
fn names_stay_text_in_minizinc_and_in_the_picture() {
    let name = r#"<b>&amp; "; \(1 div 0) % 相机\"#;
    let text = EXAMPLES[0].replace(r#""filter""#, &format!("'{name}'")).replace(r#""pi""#, "'</text>'");
    let svg = solve(&text, Objective::Latency).unwrap().placement.svg();
    assert!(svg.contains(r#">&lt;b&gt;&amp;amp; "; \(1 div 0) % 相机\</text>"#), "{svg}");
    assert_eq!(svg.matches("<text").count(), svg.matches("</text>").count());
    let Some((printed, _)) = gecode(&text, Objective::Latency) else { return };
    assert!(printed.contains(&format!("{name}: </text>[0]\n")), "{printed}");
}

#[test]
fn a_plan_that_is_cut_short_gives_its_gap() {
    let mut options = options(1);
    (options.time_limit, options.refine) = (Duration::ZERO, false);
    let (hasty, best) = (
        plan(&model(EXAMPLES[3]), &options, &|| false).unwrap(),
        solve(EXAMPLES[3], Objective::Latency).unwrap(),
    );
    assert!(!hasty.solver.optimal && hasty.solver.bound <= best.value && best.value < hasty.value);
    assert_near(hasty.solver.gap, 1.0 - hasty.solver.bound / hasty.value, 1e-9);
    assert!(hasty.to_string().contains("not proven optimal: the gap is"));
    assert!(matches!(plan(&model(EXAMPLES[3]), &options, &|| true), Err(Error::Cancelled)));
}

#[test]
fn the_plan_is_never_slower_in_simulation_than_a_feasible_naive_one() {
    let sources = ["", "arrivals = 'poisson'\nsize_deviation = 500"];
    let random = (0..40).map(|seed| Case::new(2000 + seed, 5).text(sources[seed as usize % 2]));
    let mut compared = 0;
    for text in EXAMPLES.map(String::from).into_iter().chain(random) {
        let Ok(all) = ripplestream_placement::simulate(&model(&text), &options(3000), &|| false) else {
            continue;
        };
        for naive in [&all.edge_only, &all.cloud_only].into_iter().filter(|naive| naive.feasible) {
            assert!(
                all.optimised.feasible && all.optimised.latency_ms.unwrap() <= naive.latency_ms.unwrap(),
                "{text}"
            );
            compared += 1;
        }
    }
    assert!(compared >= 30, "{compared}");
}

#[test]
fn refinement_avoids_a_queue_that_the_objective_cannot_see() {
    // The box saves 2 ms of delay, and at 90% load its queue adds 40.5 ms.
    let text = "host = [{ name = 'box', tier = 'edge', clock = '1 GHz' },
                        { name = 'far', tier = 'cloud', clock = '1 GHz', cores = 64 }]
        link = [{ name = 'wan', joins = ['box', 'far'], bandwidth = '1 GB/s', delay = '1 ms' }]
        source = [{ name = 'in', rate = '100/s', size = 1, arrivals = 'poisson' }]
        operator = [{ name = 'work', input = 'in', cycles = '9M' }]
        sink = [{ name = 'out', input = 'work', on = 'box' }]";
    assert_eq!(solve(text, Objective::Latency).unwrap().placement.tasks[1].host, "box");
    let refined = plan(&model(text), &options(5000), &|| false).unwrap();
    assert!(refined.refined && refined.solver.optimal && refined.value > refined.solver.value);
    let simulated = simulate(text, 5000).optimised;
    assert_eq!((&*refined.placement.tasks[1].host, &refined.placement), ("far", &simulated.placement));
    assert_near(simulated.latency_ms, 11.0, 1e-3);
}

#[test]
fn a_plan_that_is_cut_short_falls_back_on_a_naive_one() {
    // The search starts with both operators on one device, which cannot bear them.
    let text = "host = [{ name = 'box', preset = 'pi-b', count = 2 }]
        link = [{ name = 'lan', joins = 'box', bandwidth = '1 MB/s' }]
        source = [{ name = 'in', rate = '1/s', size = 1000 }]
        operator = [{ name = 'a', input = 'in', cycles = '400M' }, { name = 'b', input = 'a', cycles = '400M' }]
        sink = [{ name = 'out', input = 'b' }]";
    let mut options = options(100);
    options.time_limit = Duration::ZERO;
    let all = ripplestream_placement::simulate(&model(text), &options, &|| false).unwrap();
    assert!(all.edge_only.feasible && all.optimised.feasible);
    assert!(!plan(&model(text), &options, &|| false).unwrap().solver.optimal);
}
