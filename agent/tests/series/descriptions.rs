//! Units, tags and bounds, in a store and in what is exported from it.

use std::fs::File;

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};

use crate::merging::table;
use crate::support::Desk;

fn described(desk: &Desk, store: &str) -> [Value; 2] {
    let stats = desk.run(&format!("stats {store}"));
    ["units", "tags"].map(|key| stats["streams"][0][key].clone())
}

#[test]
fn units_and_tags_stay_with_their_stream() {
    let desk = Desk::new();
    desk.save("table.csv", "time,temp,flow\nTS,[°C],\n2026-01-01 00:00,20.5,3\n2026-01-01 00:05,21.5,4\n");
    desk.run("ingest store table.csv --tag site=north --tag floor=2");
    desk.run("ingest store table.csv --tag floor= --unit FLOW=l/s");
    desk.run("push store core");
    desk.run("prune store --older-than 0s");
    let expected = [json!({ "temp": "°C", "flow": "l/s" }), json!({ "site": "north" })];
    assert_eq!(described(&desk, "store"), expected);

    desk.run("export core --stream table -o table.parquet");
    desk.run("ingest other table.parquet");
    assert_eq!(described(&desk, "other"), expected);

    desk.save("table.csv", "time,temp\nTS,degC\n2026-01-02 00:00,20.5\n");
    desk.refuses("ingest store table.csv", 1, &["degC", "°C", "--unit"]);
    desk.refuses("ingest store table.csv --unit temp=°C --unit wind=m/s", 1, &["no column \"wind\""]);
    assert_eq!(desk.run("ingest store table.csv --unit temp=°C")["items"], 1);
}

#[test]
fn exported_parquet_states_the_bounds_of_its_rows() {
    let desk = Desk::new();
    for (rows, bound) in [(0..288, "2"), (288..576, "3%")] {
        desk.save("table.csv", table(rows));
        desk.run(&format!("ingest store table.csv --error {bound} --keep-exact"));
    }
    let stated = |flags: &str| {
        desk.run(&format!("export store --stream table -o out.parquet --force {flags}"));
        let file = SerializedFileReader::new(File::open(desk.path("out.parquet")).unwrap()).unwrap();
        let mut pairs = file.metadata().file_metadata().key_value_metadata().unwrap().iter();
        pairs.find(|pair| pair.key == "ripplestream.bound").and_then(|pair| pair.value.clone())
    };
    assert_eq!(stated("").unwrap(), r#"{"level":"2, 3%"}"#);
    assert_eq!(stated("--from 2026-01-02").unwrap(), r#"{"level":"3%"}"#);
    assert_eq!(stated("--exact"), None);
}
