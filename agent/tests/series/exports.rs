//! Several streams in one export, standard output, and exports that are read again.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMillisecondArray,
};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Desk, column, through, within};

#[test]
fn a_glob_of_series_goes_into_one_table_or_to_standard_output() {
    let desk = Desk::new();
    desk.save("rooms/a.csv", "time,co2\n2026-01-01,400\n");
    desk.save("rooms/b.csv", "time,temp,co2\n2026-01-02,20.5,450.5\n");
    desk.save("other.csv", "time,co2\n2026-01-03,high\n");
    desk.run("ingest store . --include *.csv");
    let joined = "stream,time,co2,temp\nrooms/a,2026-01-01,400.0,\nrooms/b,2026-01-02,450.5,20.5\n";
    assert_eq!(desk.export("rooms/*", "csv"), joined);

    let piped = |flags: &str| {
        let output =
            desk.command(env!("CARGO_BIN_EXE_ripplestream"), &format!("export store -o - {flags}")).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(piped("--stream rooms/*"), joined);
    assert_eq!(piped("--stream rooms/a --format jsonl"), "{\"time\":\"2026-01-01\",\"co2\":400}\n");
    assert!(!desk.path("-").exists());
    desk.refuses("export store --stream * -o all.csv", 1, &["does not fit the others", "co2"]);
    desk.refuses("export store --stream halls/* -o all.csv", 1, &["halls/*"]);
}

#[test]
fn quotes_make_text_only_where_a_file_uses_them_sparingly() {
    let numbers = "time,a,b\n2026-01-01T10:00:00,1.1,2\n";
    for table in [
        "\"time\",\"a\",\"b\"\n\"2026-01-01 10:00\",\"1.10\",\"2\"\n",
        "time,a,b\n\"2026-01-01 10:00\",\"1.10\",\"2\"\n",
        "time,a,b\n\"2026-01-01 10:00\",1.10,2\n",
        "time,a,b\n2026-01-01 10:00,\"1,10\",2\n",
    ] {
        assert_eq!(through(table, "").0, numbers, "{table}");
    }
    let sparing = "time,a,b\n2026-01-01T10:00:00,\"1.10\",2\n";
    assert_eq!(through(sparing, "").0, sparing);
    assert_eq!(through(sparing, "--error a=0.001").0, numbers);
}

#[test]
fn long_decimals_keep_every_digit() {
    let values = [Some(21_500_000_000_000_000_001), None, Some(-(10i128.pow(37))), Some(7)];
    let rows = column(Decimal128Array::from(values.to_vec()).with_precision_and_scale(38, 18).unwrap());
    let desk = Desk::new();
    desk.append("long", &rows, &within(""));
    desk.run("export store --stream long -o again.parquet");
    desk.run("ingest store again.parquet");
    assert_eq!(desk.read("again").columns(), rows.columns());
    assert!(desk.export("again", "csv").starts_with("value\n21.500000000000000001\n"));
}

const TEXTS: [&str; 23] = [
    "1.10",
    "007",
    "12",
    "1e5",
    "-3",
    "true",
    "NA",
    "None",
    "NaN",
    "",
    " padded ",
    "-70 dBm",
    "=1+1",
    "'quoted",
    "a,b",
    "tab\there",
    "say \"no\"",
    "two\nlines",
    "Grüße",
    "#note",
    "1.2.3",
    "10:30",
    "on",
];

fn any_column(random: &mut ChaCha8Rng, rows: usize) -> ArrayRef {
    let texts = Vec::from_iter((0..random.random_range(1..4)).map(|_| *TEXTS.choose(random).unwrap()));
    let sort = random.random_range(0..6);
    let draws = (0..rows).map(|row| (row == 0 || random.random_bool(0.8)).then(|| random.random::<i64>()));
    match sort {
        0 => Arc::new(Int64Array::from_iter(draws.map(|draw| draw.map(|it| it >> (it & 63))))),
        1 => Arc::new(Float64Array::from_iter(
            draws.map(|draw| draw.map(|it| (it >> (it & 63)) as f64 / 1000.0)),
        )),
        2 => Arc::new(BooleanArray::from_iter(draws.map(|draw| draw.map(|it| it > 0)))),
        _ => Arc::new(StringArray::from_iter(
            draws.map(|draw| draw.map(|it| texts[it as usize % texts.len()])),
        )),
    }
}

#[test]
fn every_export_reads_back_to_the_same_values() {
    let desk = Desk::new();
    for seed in 0..60 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let length = random.random_range(1..12);
        let times = TimestampMillisecondArray::from_iter_values(
            (0..length as i64).map(|row| 1_767_225_600_001 + 60_000 * row),
        );
        let others = (0..random.random_range(1..5))
            .map(|place| (format!("c{place}"), any_column(&mut random, length)));
        let rows = RecordBatch::try_from_iter(
            [("time".to_owned(), Arc::new(times) as ArrayRef)].into_iter().chain(others),
        )
        .unwrap();
        desk.append(&format!("{seed}"), &rows, &within(""));
        for format in ["csv", "tsv", "jsonl", "parquet"] {
            let again = format!("{seed}-{format}");
            desk.run(&format!("export store --stream {seed} -o {again}.{format}"));
            desk.run(&format!("ingest store {again}.{format}"));
            assert_eq!(desk.read(&again).columns(), rows.columns(), "{again}");
        }
    }
}
