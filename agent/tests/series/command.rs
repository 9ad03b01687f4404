//! The command's ways with inputs, streams and outputs.

use std::fs;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Desk, notices};

const DAY: &str = "time,speed,count\n2024-01-01T00:00:00,50,1\n2024-01-01T00:05:00,52,2\n";

#[test]
fn an_input_is_stored_once_and_a_grown_one_adds_its_new_rows() {
    let (desk, more) = (Desk::new(), "2024-01-01T00:10:00,54,3\n");
    desk.save("log.csv", DAY);
    desk.run("ingest store log.csv");
    let before = desk.files();
    assert!(notices(&desk.run("ingest store log.csv")).contains("--again"));
    assert_eq!(desk.files(), before);

    desk.save("log.csv", format!("{DAY}{more}"));
    assert_eq!(desk.run("ingest store log.csv")["items"], 1);
    assert_eq!(desk.export("log", "csv"), format!("{DAY}{more}"));
    assert_eq!(desk.run("ingest store log.csv --again")["items"], 3);
}

#[test]
fn rows_without_times_are_the_same_only_in_a_file_of_the_same_name() {
    for runs in [&["mon.csv", "tue.csv", "wed.csv"][..], &["mon.csv tue.csv wed.csv"]] {
        let desk = Desk::new();
        desk.save("mon.csv", "v\n0\n0\n");
        desk.save("tue.csv", "v\n0\n0\n5\n");
        desk.save("wed.csv", "v\n0\n0\n");
        for files in runs {
            desk.run(&format!("ingest store {files} --stream week"));
        }
        desk.save("wed.csv", "v\n0\n0\n7\n");
        assert_eq!(desk.run("ingest store mon.csv tue.csv wed.csv --stream week")["items"], 1);
        assert_eq!(desk.export("week", "csv"), "v\n0\n0\n0\n0\n5\n0\n0\n7\n");
    }
}

#[test]
fn streams_are_named_after_their_paths_or_joined_in_natural_order() {
    let desk = Desk::new();
    for number in [10, 2] {
        desk.save(&format!("site/a/{number}.csv"), format!("v\n{number}\n"));
    }
    desk.save("site/README.md", "Readings from the site, which we keep for a year.\n");
    let summary = desk.run("ingest store site");
    assert_eq!(
        (&summary["streams"][0]["name"], &summary["streams"][1]["name"]),
        (&"a/10".into(), &"a/2".into())
    );
    assert!(notices(&summary).contains("README.md"));
    desk.run("ingest store site --stream all");
    assert_eq!(desk.export("all", "csv"), "v\n2\n10\n");

    desk.save("2.tsv", "v\n1\n");
    desk.refuses("ingest store 2.tsv site/a/2.csv", 2, &["2.tsv", "2.csv", "--stream"]);
}

#[test]
fn a_table_may_come_on_standard_input() {
    let desk = Desk::new();
    desk.save("day.csv", DAY);
    let mut command =
        desk.command(env!("CARGO_BIN_EXE_ripplestream"), "ingest store - --stream piped --error count=1");
    let output = command.stdin(File::open(desk.path("day.csv")).unwrap()).output().unwrap();
    let summary = String::from_utf8(output.stdout).unwrap();
    for line in [
        "stored 2 rows in 1 stream",
        "linked",
        "bytes in",
        "bytes stored",
        "worst error  1 in count",
        "cannot be recovered",
    ] {
        assert!(summary.contains(line), "{summary}");
    }
    assert_eq!(desk.export("piped --columns speed", "csv"), "speed\n50\n52\n");
}

#[test]
fn a_long_table_is_split_by_a_key_that_stays_exact() {
    let desk = Desk::new();
    desk.save("long.csv", "sensor,v\n7,10\n8,500\n7,30\n,90\n");
    assert_eq!(
        desk.run("ingest store long.csv --key sensor --error *=3")["streams"].as_array().unwrap().len(),
        3
    );
    assert_eq!(desk.export("long/7 --columns sensor", "csv"), "sensor\n7\n7\n");
    assert_eq!((desk.read("long/8").num_rows(), desk.read("long/(none)").num_rows()), (1, 1));
}

#[test]
fn keys_are_text_and_their_streams_share_what_is_known_of_the_table() {
    let (desk, table) = (Desk::new(), "k,v\n1.1,1\n1.10,2\n7,3\n");
    desk.save("t.csv", table);
    desk.run("ingest store t.csv --key k --summary 9rows");
    desk.run("remove store --stream t/1.1");
    desk.save("t.csv", format!("{table}007,4\n7,5\n"));
    desk.run("ingest store t.csv --key k");
    assert_eq!(
        [desk.export("t/1.10", "csv"), desk.export("t/7", "csv")],
        ["k,v\n1.10,2\n", "k,v\n7,3\n7,5\n"]
    );
    assert!(desk.export("t/007 --summary", "csv").ends_with("\n0,1,4,4,4\n"));
}

#[test]
fn a_line_that_is_still_being_written_waits() {
    for (whole, cut) in [("ts,v\n1710313500,1\n1710313501,2\n", 23), ("{\"v\": 1}\n{\"v\": 2}\n", 13)] {
        let desk = Desk::new();
        desk.save("log.txt", &whole[..cut]);
        assert!(notices(&desk.run("ingest store log.txt")).contains("not finished"));
        desk.save("log.txt", whole);
        desk.run("ingest store log.txt");
        assert_eq!(desk.export("log --columns v", "csv"), "v\n1\n2\n");
    }
}

#[test]
fn an_append_without_the_time_is_refused() {
    let desk = Desk::new();
    desk.save("day.csv", DAY);
    desk.run("ingest store day.csv");
    desk.save("day.csv", DAY.replace("time", "stamp"));
    desk.refuses("ingest store day.csv", 1, &["day.csv", "\"time\""]);
}

#[test]
fn a_bad_table_or_flag_leaves_the_store_as_it_was() {
    let desk = Desk::new();
    desk.save("day.csv", DAY);
    desk.run("ingest store day.csv");
    let before = desk.files();
    desk.save("more/a.csv", DAY);
    desk.save("more/b.csv", DAY.replace("count", "cars"));
    desk.refuses("ingest store more --error count=1", 1, &["b.csv", "no column \"count\"", "cars"]);
    desk.refuses("ingest store more --error 1", 2, &["speed", "count", "*=1"]);
    desk.refuses("ingest store more --error time=1", 2, &["time", "no error bound"]);
    desk.refuses("ingest store more --error speed=-1", 2, &["-1"]);
    desk.refuses("ingest store more absent.csv", 1, &["absent.csv"]);
    assert_eq!(desk.files(), before);
}

#[test]
fn export_takes_a_range_and_columns_and_does_not_overwrite() {
    let desk = Desk::new();
    desk.save("day.csv", DAY);
    desk.run("ingest store day.csv");
    assert_eq!(
        desk.export("edge/day --from 2024-01-01T00:05 --columns count,time", "tsv"),
        "count\ttime\n2\t2024-01-01T00:05:00\n"
    );
    assert_eq!(desk.export("day --to 2024-01-01", "csv"), "time,speed,count\n");
    desk.refuses("export store --stream day -o day.csv", 1, &["--force"]);
    desk.refuses("export store --stream day -o day.xlsx", 2, &[".parquet"]);
    desk.refuses("export store --stream day -o x.csv --from 2024-01-01T00:00Z", 2, &["zone"]);
    desk.refuses("export store --stream night -o x.csv", 1, &["\"night\"", "\"day\""]);
}

#[test]
fn damage_fails_verify_and_is_never_exported() {
    let desk = Desk::new();
    desk.save("day.csv", DAY);
    desk.run("ingest store day.csv");
    assert_eq!(desk.run("stats store")["bytes_stored"], desk.files().values().map(Vec::len).sum::<usize>());
    desk.run("verify store");
    let (path, mut bytes) = desk.files().pop_first().unwrap();
    bytes[20] ^= 1;
    std::fs::write(path, bytes).unwrap();
    assert_eq!(desk.try_run("verify store").0, 1);
    desk.refuses("export store --stream day -o out.csv", 1, &["damaged"]);
    assert!(!desk.path("out.csv").exists());
}

#[test]
fn a_private_file_that_an_export_overwrites_stays_private() {
    let desk = Desk::new();
    desk.save("day.csv", "v\n1\n");
    desk.save("out.csv", "");
    fs::set_permissions(desk.path("out.csv"), fs::Permissions::from_mode(0o600)).unwrap();
    desk.run("ingest store day.csv");
    assert_eq!(desk.export("day", "csv"), "v\n1\n");
    assert_eq!(desk.path("out.csv").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
