//! Tables as people save and type them.

use crate::support::{Desk, refused, through};

const CLEAN: &str = "time,power,site\n2024-03-13T07:05:00,1234.5,north\n2024-03-14T19:00:30,-0.25,south\n";

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let saved = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        CLEAN.replace("1234.5", "1.2345E+03").replace('-', "\u{2212}").replace("\u{2212}03\u{2212}", "-03-"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n") + ",,\n",
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Power report\nExported by the meter,,\n\n{CLEAN}"),
        format!("# logger 7\n# version 2\n{CLEAN}"),
        CLEAN.replacen('\n', "\n,kW,\n", 1),
        CLEAN.replace("north\n", "north\ntime,power,site\n"),
        CLEAN.replace("north\n", "north\n\0\0\0\0"),
        CLEAN.replace('T', " "),
        CLEAN.replace("2024-03-13T", "13/03/2024 ").replace("2024-03-14T", "14/03/2024 "),
        CLEAN.replace("2024-03-13T", "13.03.2024 ").replace("2024-03-14T", "14.03.2024 "),
        CLEAN
            .replace("2024-03-13T07:05:00", "3/13/24 7:05 AM")
            .replace("2024-03-14T19:00:30", "3/14/24 7:00:30 PM"),
        CLEAN
            .replace("2024-03-13T", "13-Mar-2024 ")
            .replace("2024-03-14T19:00:30", "\"March 14, 2024 19:00:30\""),
        r#"{"time": "2024-03-13T07:05:00", "power": 1234.5, "site": "north"}
           {"site": "south", "power": -0.25, "time": "2024-03-14T19:00:30"}"#
            .into(),
    ];
    for table in saved {
        assert_eq!(through(&table, "").0, CLEAN, "{table:?}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(through(utf16, "").0, CLEAN);
}

#[test]
fn every_format_that_is_written_can_be_read() {
    let (desk, table) = (
        Desk::new(),
        "time,n,x,on,note\n2024-10-27T02:30:00.125+02:00,1,NaN,true,\"a,\"\"b\"\"\nc\"\n2024-10-27T02:30:00.000+01:00,,-inf,,\n",
    );
    desk.save("first.csv", table);
    desk.run("ingest store first.csv");
    for extension in ["csv", "tsv", "jsonl", "parquet"] {
        desk.run(&format!("export store --stream first -o {extension}.{extension}"));
        desk.run(&format!("ingest store {extension}.{extension}"));
        assert_eq!(desk.export(extension, "csv"), table, "{extension}");
    }
}

#[test]
fn times_may_be_split_counted_from_1970_or_absent() {
    assert_eq!(through("Date;Time;v\n13/03/2004;18.00.00;1\n", "").0, "Date Time,v\n2004-03-13T18:00:00,1\n");
    for (count, fraction) in [("1700000000", ""), ("1700000000123", ".123"), ("1700000000123456", ".123456")]
    {
        assert_eq!(
            through(format!("ts,v\n{count},1\n"), "").0,
            format!("ts,v\n2023-11-14T22:13:20{fraction}Z,1\n")
        );
    }
    assert_eq!(through("t,v\n5,1\n", "--time t --time-unit ms").0, "t,v\n1970-01-01T00:00:00.005Z,1\n");
    assert_eq!(through("bytes,v\n1700000000,1\n", "").0, "bytes,v\n1700000000,1\n");
}

#[test]
fn what_is_ambiguous_is_refused_with_the_flag_that_settles_it() {
    let dates = "time,v\n01/02/2024 10:00,1\n03/02/2024 10:00,2\n";
    refused(dates, "", &["line 2", "01/02/2024", "--date-order"]);
    assert_eq!(
        through(dates, "--date-order mdy").0,
        "time,v\n2024-01-02T10:00:00,1\n2024-03-02T10:00:00,2\n"
    );

    let two_times = "sent,received,v\n2024-01-01,2024-01-02,1\n2024-01-03,2024-01-04,2\n";
    refused(two_times, "", &["sent", "received", "--time"]);
    assert_eq!(through(two_times, "--time received").0, two_times);

    let marks = "id;v\n1;1,234\n2;5,678\n";
    refused(marks, "", &["1,234", "--decimal"]);
    assert_eq!(through(marks, "--decimal ,").0, "id,v\n1,1.234\n2,5.678\n");
}

#[test]
fn day_or_month_first_is_judged_over_the_whole_run() {
    let desk = Desk::new();
    desk.save("days/a.csv", "time,v\n01/02/2024 10:00,1\n");
    desk.save("days/b.csv", "time,v\n13/02/2024 10:00,2\n");
    desk.run("ingest store days");
    assert_eq!(desk.export("a", "csv"), "time,v\n2024-02-01T10:00:00,1\n");
}

#[test]
fn stray_text_neither_turns_numbers_into_text_nor_is_lost() {
    let (read, notices) = through("n,v\n1,10.5\n2,unavailable\n3,NULL\n4,20.5\n", "--error v=0.1");
    assert_eq!(read.lines().nth(2).zip(read.lines().nth(3)), Some(("2,unavailable", "3,")));
    assert!(notices.contains("\"unavailable\" on line 3"), "{notices}");
    for (table, cause) in [("n,v\n1,21 °C\n2,22 °C\n", "units"), ("n,v\n1,007\n2,008\n", "leading zeros")] {
        let (read, notices) = through(table, "");
        assert!(read == table && notices.contains("read as text") && notices.contains(cause), "{notices}");
    }
}

#[test]
fn no_row_is_dropped_in_silence() {
    let (read, notices) = through("n,a,b\n1,2,3\n4,5\n6,7,8\n", "");
    assert!(read == "n,a,b\n1,2,3\n4,5,\n6,7,8\n" && notices.contains("line 3"), "{read} {notices}");
    refused("n,a\n1,2\n3,4\n5,6,7\n8,9\n10,11\n", "", &["line 4", "3 cells"]);
    refused("n,a\n1,x\n2,\"y\n3,z\n", "", &["line 3", "quotation mark"]);
    refused("time,v\n2024-01-01,1\n2024-02-30,2\n2024-03-01,3\n", "", &["line 3", "2024-02-30"]);
    refused("{\"v\": 1}\n{\"v\": 2\n", "", &["line 2", "JSON"]);
    refused(b"n,site\n1,K\xf6ln\n", "", &["line 2", "UTF-8"]);
    refused("", "", &["empty"]);
    refused(b"PAR1\x00\x01 no more PAR1", "", &[]);
}

#[test]
fn what_python_writes_as_json_is_read_and_a_stray_line_is_named() {
    let lines = "{\"v\": NaN, \"s\": \"\\\" NaN\"}\n{\"v\": -Infinity, \"s\": \"\"}\n{\"v\": 1.5}\n";
    assert_eq!(through(lines, "").0, "v,s\nNaN,\"\"\" NaN\"\n-inf,\"\"\n1.5,\n");
    refused(format!("// readings\n{lines}"), "", &["line 1", "JSON"]);
    refused("n,s\n1,a\n2,b\0c\n3,d\n", "", &["line 3", "NUL"]);
}

#[test]
fn a_time_that_is_no_date_stays_exact_and_a_row_without_one_is_noted() {
    let (read, notices) = through("Time,v\n46082.01,0\n46082.02,0\n", "--error 5");
    assert!(
        read == "Time,v\n46082.01,0\n46082.02,0\n" && notices.contains("not read as dates"),
        "{read} {notices}"
    );
    assert!(
        through("site,time,v\na,2024-01-01,1\nb,2024-01-02,2\nTotal,,3\n", "").1.contains("no time in 1 row")
    );
}

#[test]
fn spaces_between_cells_are_told_from_those_between_thousands() {
    assert_eq!(through("t p\n1 101.3\n2 101.4\n", "").0, "t,p\n1,101.3\n2,101.4\n");
    assert_eq!(through("kWh\n1 101.3\n2 101.4\n3 000.0\n", "").0, "kWh\n1101.3\n2101.4\n3000.0\n");
    refused("1 512\n2 513\n", "", &["--delimiter"]);
}

#[test]
fn a_row_is_taken_for_neither_a_header_nor_a_comment() {
    for table in [
        "name,city,v\nbob,Rome,\nann,Oslo,2\neve,Bonn,3\n",
        "order,v\n#1001,5\n#1002,6\n",
        "colour,v\n#ff0000,5\nred,6\n",
    ] {
        assert_eq!(through(table, "").0, table);
    }
    assert_eq!(through("a,b\nNA,NA\n1,2\n3,4\n", "").0, "a,b\n,\n1,2\n3,4\n");
    refused("x,y\nm,s\n1,2\n3,4\n5,6\n", "", &["line 1", "line 2", "--header"]);
}

#[test]
fn what_only_looks_like_a_time_is_not_read_as_one() {
    refused("time,v\n2024010100,1\n2024010101,2\n", "", &["YYYYMMDDHH", "--time none"]);
    refused(
        "time,v\n2024-01-01 10:00-11:00,1\n2024-01-01 11:00-12:00,2\n",
        "",
        &["line 3", "not a date or time"],
    );
    assert!(through("uptime_ms,v\n400000000,1\n", "").1.contains("--time none"));
    assert!(through("day,v\n24/01/01,1\n24/02/01,2\n", "").1.contains("--date-order ymd"));
    for table in [
        "bytes_at_rest,v\n1710313500,1\n",
        "date,sunrise,sunset\n2024-01-01,08:40,16:10\n",
        "date,duration\n2024-01-01,00:45:10\n",
        "Date,Interval\n2024-01-01,10:00-11:00\n2024-01-01,11:00-12:00\n",
    ] {
        assert_eq!(through(table, "").0, table);
    }
    assert_eq!(through("Time,v,Date\n10:00,1,2024-01-01\n", "").0, "v,Date Time\n1,2024-01-01T10:00:00\n");
}

#[test]
fn other_files_settle_only_what_they_can() {
    let desk = Desk::new();
    desk.save("us.csv", "time,v\n1/13/2024 7:05 AM,1\n");
    desk.save("de.csv", "time,v\n01.02.2024 07:05,1\n");
    desk.run("ingest store us.csv de.csv");
    assert_eq!(desk.export("de", "csv"), "time,v\n2024-02-01T07:05:00,1\n");

    desk.save("a.tsv", "n\tv\n1\t1.234,5\n");
    desk.save("b.tsv", "n\tv\n2\t1.234\n");
    desk.run("ingest store a.tsv b.tsv --stream both");
    assert_eq!(desk.export("both", "csv"), "n,v\n1,1234.5\n2,1234.0\n");
}

#[test]
fn a_column_can_be_kept_as_text() {
    assert_eq!(through("fw,v\n1.10,1.10\n", "--text FW").0, "fw,v\n\"1.10\",1.1\n");
    refused("fw,v\n1.10,1.10\n", "--text firmware", &["no column \"firmware\""]);
}

#[test]
fn columns_may_change_within_a_file() {
    let table = "timestamp,a,b\n1400000000,1,2\ntimestamp,b,c\n1400000001,3,4\n";
    assert_eq!(
        through(table, "").0,
        "timestamp,a,b,c\n2014-05-13T16:53:20Z,1,2,\n2014-05-13T16:53:21Z,,3,4\n"
    );
}

#[test]
fn limits_are_refused_by_name() {
    refused(format!("{}\n{}\n", "a,".repeat(5000), "1,".repeat(5000)), "", &["4096"]);
    refused(format!("a,b\n1,2\n3,{}\n", "x".repeat(3 << 20)), "", &["line 3", "limit"]);
}

#[test]
fn text_cannot_run_as_a_formula_in_csv_and_is_untouched_elsewhere() {
    let desk = Desk::new();
    desk.save("t.csv", "n,=note\n-1,=1+1\n-2,@SUM(A1)\n-3,-cmd\n-4,plain\n");
    desk.run("ingest store t.csv");
    assert_eq!(desk.export("t", "csv"), "n,'=note\n-1,'=1+1\n-2,'@SUM(A1)\n-3,'-cmd\n-4,plain\n");
    assert!(desk.export("t", "jsonl").starts_with("{\"n\":-1,\"=note\":\"=1+1\"}\n"));
}
