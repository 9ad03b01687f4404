//! What `tune` says about footage is what a write with its settings does.

use ripplestream::series::Bound;
use ripplestream::tune::{self, Size};

use crate::support::{Desk, flat, footage, number, street, worst_change};

#[test]
fn each_trial_has_the_links_and_errors_of_a_real_write() {
    let (frames, mut options) = (street(1, 70), tune::Options::default());
    options.bounds = [200.0, 0.0].map(Bound::Absolute).into();
    let tuning = tune::frames(footage(&frames), &options, None, &()).unwrap();
    assert!(tuning.trials[0].linked < tuning.trials[1].linked);

    for (trial, limit) in tuning.trials.iter().zip([0, 200]) {
        let desk = Desk::new();
        let mut options = desk.options();
        trial.settings.apply(&mut options).unwrap();
        let written = desk.write(&frames, &options);
        assert_eq!((options.rule.block_limit, trial.linked), (Some(limit), written.linked as f64 / 70.0));
        assert!(trial.bytes.abs_diff(written.bytes_stored) <= 64);
        assert!((trial.errors[0].1.worst - worst_change(&frames, &desk.pictures("camera"))).abs() < 0.1);
    }
}

#[test]
fn a_size_is_met_by_the_tightest_limit() {
    let desk = Desk::new();
    for (number, level) in [100, 130, 100, 130, 160, 190].into_iter().enumerate() {
        desk.save(&format!("frames/{number}.png"), &flat([level; 3]));
    }
    let at_30 = desk.run("tune frames --bounds 30")["trials"][0]["bytes"].clone();
    let tuning = desk.run(&format!("tune frames --size {at_30}"));
    assert_eq!(tuning["recommended"]["settings"]["block_limit"], 30);
    let errors = &tuning["recommended"]["errors"]["block mean"];
    assert_eq!((errors["worst"].as_f64(), errors["bias"].as_f64()), (Some(30.0), Some(-15.0)));
}

#[test]
fn a_sample_is_the_start_of_a_recording() {
    let (frames, mut options) = (street(2, 40), tune::Options::default());
    (options.sample, options.bounds, options.size) =
        (Some(10), vec![Bound::EXACT], Some(Size::Bytes(1 << 20)));
    let tuning = tune::frames(footage(&frames), &options, None, &()).unwrap();
    assert_eq!((tuning.items, tuning.share, tuning.bytes_in), (10, Some(0.25), 40 * 160 * 96 * 3));
}

#[test]
fn sound_counts_toward_a_samples_share() {
    let desk = Desk::new();
    let codecs = "-f lavfi -i anoisesrc=r=8000 -shortest -c:a pcm_s16le -c:v libx264 -g 10 phone.mkv";
    desk.clip(&vec![flat([90; 3]); 300], codecs);
    let stored = number(&desk.run("ingest store phone.mkv --preset guarded")["bytes_stored"]);
    for (sample, items) in [(10, 240), (250, 300)] {
        let tuning = desk.run(&format!("tune phone.mkv --bounds 24 --sample {sample}"));
        assert_eq!((&tuning["items"], tuning["share"] == 1.0), (&items.into(), items == 300));
        assert!(
            (number(&tuning["trials"][0]["bytes"]) / stored - 1.0).abs() < 0.15,
            "{tuning} against {stored}"
        );
    }
}

#[test]
fn what_does_not_suit_footage_is_refused() {
    let desk = Desk::new();
    desk.save("frames/0.png", &flat([0; 3]));
    std::fs::write(desk.path("tank.csv"), "level\n1\n").unwrap();
    desk.refuses("tune frames tank.csv", 2, &["tune them apart"]);
    desk.refuses("tune frames --windows 8", 2, &["no columns or windows"]);
    desk.refuses("tune frames --bounds 0.5", 2, &["whole block limits"]);
    desk.refuses("tune frames --bounds 3 --preset semantic", 2, &["thresholds from 0 to 2"]);
}
