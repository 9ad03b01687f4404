//! An option is the same as a flag, as a key of the agent's file and through serde, and errors name it likewise.

use std::fs;

use ripplestream::agent::Config;
use ripplestream::series::Bound;
use ripplestream::settings::Options;
use ripplestream::{ErrorKind, ExportOptions, IngestOptions, Store};
use serde_json::json;

use crate::support::Desk;

#[test]
fn every_option_of_an_ingest_is_a_flag_with_its_help() {
    let help = Desk::new().command(env!("CARGO_BIN_EXE_ripplestream"), "ingest --help").output().unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    for option in IngestOptions::default().declarations() {
        let first_words = option.help.split(['`', '.']).next().unwrap();
        assert!(!first_words.is_empty() && help.contains(first_words), "{option:?}");
        assert!(help.contains(&format!("--{}", option.flag())), "{option:?}");
    }
}

#[test]
fn serde_and_the_agents_file_take_the_same_keys() {
    let from_json: IngestOptions = serde_json::from_value(json!({
        "error": { "flow": "2%" }, "window": 8, "series_memory": "1MB", "missing": -200, "keep_exact": true,
    }))
    .unwrap();
    let keys =
        "error = { flow = '2%' }\nwindow = 8\nseries_memory = '1MB'\nmissing = [-200]\nkeep_exact = true";
    let config = Config::parse(&format!("store = 'edge'\n[[source]]\nfolder = 'in'\n{keys}")).unwrap();
    assert_eq!(format!("{from_json:?}"), format!("{:?}", config.sources[0].options));

    let series = &from_json.series;
    assert_eq!(series.error.named(), [("flow".into(), Bound::Relative(0.02))]);
    assert_eq!(
        (series.streamlets.window, series.streamlets.memory, &series.missing[..]),
        (8, 1_000_000, &[-200.0][..])
    );
    assert!(series.keep_exact && from_json.items.keep_exact);
    let refusal = serde_json::from_value::<IngestOptions>(json!({ "windw": 8 })).unwrap_err();
    assert_eq!(refusal.to_string(), "there is no option `windw`");
}

#[test]
fn an_error_has_a_kind_says_whether_to_retry_and_names_options_as_the_caller_does() {
    let desk = Desk::new();
    fs::write(desk.path("a.csv"), "level\n1\n").unwrap();
    desk.run("ingest store a.csv");
    let failure = |arguments| {
        let json = desk.try_run(arguments).1;
        json!([json["kind"], json["can_retry"]])
    };
    assert_eq!(failure("export store --stream b -o b.csv"), json!(["not_found", false]));
    assert_eq!(failure("ingest store a.csv --window many"), json!(["usage", false]));
    desk.refuses("export store --stream a -o a.csv", 1, &["use --force to"]);

    let store = Store::open_as(desk.path("store"), "edge").unwrap();
    assert_eq!(failure("ingest store a.csv --again"), json!(["unavailable", true]));
    let refusal =
        ripplestream::export(&store, "a", desk.path("a.csv"), &ExportOptions::default(), &()).unwrap_err();
    assert_eq!((refusal.kind(), refusal.can_retry()), (ErrorKind::Data, false));
    assert!(refusal.to_string().ends_with("use `force` to overwrite it"), "{refusal}");
}
