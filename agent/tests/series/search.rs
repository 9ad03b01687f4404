//! `similar` and `unusual` on series.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// A table of a row a minute from `minute` on.
fn table(minute: usize, flows: &[&str]) -> String {
    let row = |(minute, flow): (usize, &&str)| format!("2026-01-05T00:{minute:02}:00Z,{flow},{minute}\n");
    (minute..).zip(flows).map(row).fold("time,flow,heat\n".into(), |table, row| table + &row)
}

/// Each match's stream, offset and distance.
fn found(desk: &Desk, arguments: &str) -> Value {
    let matches = desk.run(arguments)["matches"].take();
    matches.as_array().unwrap().iter().map(|it| json!([it["stream"], it["offset"], it["distance"]])).collect()
}

fn indexes(desk: &Desk) -> Vec<std::path::PathBuf> {
    let files = fs::read_dir(desk.path("cache/dictionaries")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "index")).collect()
}

#[test]
fn a_glob_is_searched_at_every_row_and_no_match_overlaps_another_or_has_a_gap() {
    let desk = Desk::new();
    desk.save("pumps/a.csv", table(0, &["0", "1", "5", "1", "5", "1", "0"]));
    desk.save("pumps/b.csv", table(0, &["1", "", "1", "1", "2", "1", "10", "50", "10"]));
    desk.save("pumps/c.csv", "time,volts\n2026-01-05T00:00:00Z,1\n");
    desk.run("ingest store pumps");
    let similar = "similar store --column flow --like 1,5,1";
    assert_eq!(found(&desk, &format!("{similar} --k 2")), json!([["a", 1, 0.0], ["b", 3, 3.0]]));
    let answer = desk.run(&format!("{similar} --stream b --normalize"));
    assert_eq!(answer["matches"].as_array().unwrap().len(), 2);
    assert!(
        answer["matches"].as_array().unwrap().iter().all(|it| it["distance"].as_f64() < Some(1e-9)),
        "{answer}"
    );
    let answer = desk.run(similar);
    assert!(
        answer["matches"][0]["time"] == "2026-01-05T00:01:00Z"
            && notices(&answer).contains("1 stream left out")
    );

    desk.save("like.csv", "Zeit;Flow\n05.01.2026 00:00;10,0\n05.01.2026 00:01;50,0\n");
    assert_eq!(found(&desk, "similar store --stream [ab] --like like.csv --k 1"), json!([["b", 6, 0.0]]));
    assert_eq!(
        found(&desk, "unusual store --stream [ab] --column flow --window 1 --k 1"),
        json!([["b", 7, 40.0]])
    );

    desk.save("gap.csv", "time,flow\n2026-01-05,1\n2026-01-06,\n");
    for (arguments, status, words) in [
        ("similar store --stream a --like 1,2", 2, ["--column", "flow, heat"]),
        ("similar store --stream a --like 1,2 --column time", 2, ["time", "numbers"]),
        ("similar store --stream a --like gap.csv", 1, ["value 2", "missing"]),
        ("similar store --stream a --like absent.csv", 2, ["absent.csv", "neither"]),
        ("similar store --stream a --like 1 --column flow --k 0", 2, ["--k", "at least 1"]),
        ("unusual store --stream a --window 0", 2, ["window", "at least 1"]),
    ] {
        desk.refuses(arguments, status, &words);
    }
    assert_eq!(
        found(&desk, &format!("unusual store --stream a --column flow --window {}", usize::MAX)),
        json!([])
    );
}

#[test]
fn the_index_follows_appends_corrections_and_copies_of_the_store_and_survives_damage() {
    let desk = Desk::new();
    let append = |store: &str, minute, flows: &[&str], flags: &str| {
        desk.save("pump.csv", table(minute, flows));
        desk.run(&format!("ingest {store} pump.csv {flags}"));
    };
    let nearest =
        |store: &str| found(&desk, &format!("similar {store} --column flow --like 7,8,9 --k 1"))[0].take();
    append("store", 0, &["7", "8", "5", "7"], "");
    assert_eq!(nearest("store"), json!(["pump", 1, 14f64.sqrt()]));
    assert!(desk.command("cp", "-a store fork").status().unwrap().success());
    append("store", 4, &["8", "6"], "");
    append("fork", 4, &["8", "7"], "");
    assert_eq!(
        [nearest("store"), nearest("fork")],
        [json!(["pump", 2, 6f64.sqrt()]), json!(["pump", 3, 2.0])]
    );

    append("store", 5, &["10"], "--on-conflict replace");
    assert_eq!(nearest("store"), json!(["pump", 3, 1.0]));
    let [index] = &indexes(&desk)[..] else { panic!("there is one index") };
    let whole = fs::read(index).unwrap();
    for length in (0..whole.len()).step_by(17) {
        fs::write(index, &whole[..length]).unwrap();
        assert_eq!(nearest("store"), json!(["pump", 3, 1.0]));
    }

    desk.run("delete store --stream pump --from 2026-01-05T00:02:00Z --to 2026-01-05T00:05:00Z");
    assert!(indexes(&desk).is_empty());
    assert_eq!(nearest("store"), json!(["pump", 0, 1.0]));
    fs::remove_dir_all(desk.path("cache")).unwrap();
    desk.save("cache", "a file, so that nothing can be cached");
    let answer = desk.run("similar store --column flow --like 10 --k 1");
    assert!(answer["matches"][0]["offset"] == 5 && notices(&answer).contains("not cached"), "{answer}");
}
