//! Files as people receive them: packed, in other formats, and with what tempts a reader to guess.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;

use crate::support::{Desk, notices, refused, through};

const READINGS: &str = "time,temp\n2024-03-13T07:00:00,21.5\n2024-03-13T07:01:00,21.7\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn zip(members: &[(&str, &str)]) -> Vec<u8> {
    let mut packer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members {
        packer.start_file(*name, SimpleFileOptions::default()).unwrap();
        packer.write_all(text.as_bytes()).unwrap();
    }
    packer.finish().unwrap().into_inner()
}

/// A workbook with these names and rows of sheets. Style 1 shows a date and a time.
fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    let each = |spell: &dyn Fn(usize, &str) -> String| {
        String::from_iter((1..).zip(sheets).map(|(id, (name, _))| spell(id, name)))
    };
    let book = each(&|id, name| format!(r#"<sheet name="{name}" sheetId="{id}" r:id="r{id}"/>"#));
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let links = each(&|id, _| {
        format!(r#"<Relationship Id="r{id}" Type="{kind}/worksheet" Target="worksheets/{id}.xml"/>"#)
    });
    let root = format!(
        r#"<Relationships><Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/></Relationships>"#
    );
    let mut members = vec![
        ("_rels/.rels".to_owned(), root),
        (
            "xl/workbook.xml".into(),
            format!(r#"<workbook xmlns:r="{kind}"><sheets>{book}</sheets></workbook>"#),
        ),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
        (
            "xl/styles.xml".into(),
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#.into(),
        ),
    ];
    for (id, (_, rows)) in (1..).zip(sheets) {
        members.push((
            format!("xl/worksheets/{id}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ));
    }
    zip(&Vec::from_iter(members.iter().map(|(name, text)| (name.as_str(), text.as_str()))))
}

const NOTES: &str = r#"<row r="1"><c r="A1" t="str"><v>Hello</v></c></row>"#;
const SHEET: &str = r#"<row r="1"><c r="A1" t="str"><v>Shed</v></c></row>
    <row r="3"><c r="A3" t="str"><v>time</v></c><c r="B3" t="str"><v>temp</v></c></row>
    <row r="4"><c r="A4" s="1"><v>45364.291666666664</v></c><c r="B4"><v>21.5</v></c></row>
    <row r="5"><c r="A5" s="1"><v>45364.29236111111</v></c><c r="B5"><v>21.7</v></c></row>"#;

#[test]
fn a_packed_table_or_a_workbook_reads_as_the_plain_one_does() {
    let array = "[\n {\"time\": \"2024-03-13T07:00:00\",\n \"temp\": 21.5},\n {\"time\": \"2024-03-13T07:01:00\", \"temp\": 21.7}\n]\n";
    for (name, bytes) in [
        ("readings.csv.gz", gzip(READINGS.as_bytes())),
        ("readings.CSV.zst", zstd::encode_all(READINGS.as_bytes(), 3).unwrap()),
        (
            "readings.zip",
            zip(&[("README.txt", "Hello"), ("a/readings.csv", READINGS), ("__MACOSX/a/._readings.csv", "")]),
        ),
        ("readings.xlsx", workbook(&[("Empty", ""), ("Read me", NOTES), ("Data", SHEET)])),
        ("readings.json", array.into()),
        ("readings.json.gz", gzip(array.as_bytes())),
    ] {
        let desk = Desk::new();
        desk.save(name, &bytes);
        assert_eq!(desk.run(&format!("ingest store {name}"))["bytes_in"], bytes.len(), "{name}");
        assert_eq!(desk.export("readings", "csv"), READINGS, "{name}");
        assert!(notices(&desk.run(&format!("ingest store {name}"))).contains("holds it already"), "{name}");
    }
}

#[test]
fn what_is_cut_short_or_has_several_tables_is_refused() {
    let packed = gzip(READINGS.as_bytes());
    refused(&packed[..packed.len() - 12], "", &["cannot be unpacked"]);
    refused(zip(&[("a.csv", READINGS), ("b.csv", READINGS)]), "", &["several tables", "a.csv"]);
    refused("// exported\n[\n {\n  \"a\": 1\n }\n]\n", "", &["line 2", "JSON array"]);
    refused("[{\"a\": 1}, 2]", "", &["JSON array"]);
    refused("[{\"a\": 1}, {\"a\"", "", &["JSON array"]);
    let book = workbook(&[("One", SHEET), ("Two", SHEET)]);
    refused(&book, "", &["several sheets", "--sheet"]);
    refused(&book, "--sheet three", &["no sheet", "Two"]);
    assert_eq!(through(&book, "--sheet two").0, READINGS);
}

#[test]
fn what_unpacks_without_end_is_refused() {
    let piece = zstd::encode_all(&vec![b'\n'; 16 << 20][..], 1).unwrap();
    refused(piece.repeat(2000), "", &["unpacks to more than the limit"]);
}

#[test]
fn line_protocol_has_a_column_for_each_tag_and_field() {
    let lines = "# a note\nair,room=lab\\ 1,floor=01 temp=21,hum=40i,note=\"1.10\" 1710313200000000000\nair,room=hall open=t 1710313260000000000\n";
    assert_eq!(
        through(lines, "").0,
        "time,measurement,room,floor,temp,hum,note,open\n\
         2024-03-13T07:00:00.000000000Z,air,lab 1,01,21.0,40,\"1.10\",\n\
         2024-03-13T07:01:00.000000000Z,air,hall,,,,,true\n"
    );
    refused("air temp=1 1\nair temp 2\n", "", &["line 2", "line protocol"]);
}

#[test]
fn another_encoding_is_read_when_it_is_named() {
    let table = b"Zeit;Temperatur \xB0C\n13.03.2024 07:00;21,5\n";
    refused(table, "", &["not UTF-8", "--encoding"]);
    assert_eq!(through(table, "--encoding cp1252").0, "Zeit,Temperatur °C\n2024-03-13T07:00:00,21.5\n");
    refused(table, "--encoding utf-8", &["not UTF-8"]);
}

#[test]
fn these_come_back_as_they_went_in() {
    for table in [
        "time,v\n2024-03-10T01:00:00-05:00,1\n2024-03-10T03:00:00-04:00,2\n",
        "date,firmware,temp\n2024-03-13,1.10.12,21.5\n2024-03-14,1.10.13,21.7\n",
        "date,moving time\n2024-03-13,01:10:12\n2024-03-14,00:45:00\n",
        "time,firmware\n2024-03-13T07:00:00,10.11.12\n2024-03-13T07:10:00,10.12.10\n",
        "n,signal\n1,'-70 dBm\n2,''=A1\n3,'quoted'\n",
    ] {
        assert_eq!(through(table, "").0, table);
    }
    let quoted = "{\"time\":\"2024-03-13T07:00:00Z\",\"version\":\"1.10\",\"phone\":\"+4500000000\",\"mode\":\"None\",\"P_mW\":1,\"P_MW\":2}\n";
    let desk = Desk::new();
    desk.save("quoted.jsonl", quoted);
    desk.run("ingest store quoted.jsonl");
    assert_eq!(desk.export("quoted", "jsonl"), quoted);
    assert_eq!(through("{\"level\":\"1.50\"}\n", "--error level=0.001").0, "level\n1.5\n");
}

#[test]
fn these_are_read_for_what_they_mean() {
    for (table, expected) in [
        ("date,wh\n20190101,0\n20190102,510\n", "date,wh\n2019-01-01,0\n2019-01-02,510\n"),
        ("order,wh\n20190101,0\n20190102,510\n", "order,wh\n20190101,0\n20190102,510\n"),
        (
            "created_at,v\n2024-10-27 02:30:00 CEST,1\n2024-10-27 02:00:00 CET,2\n",
            "created_at,v\n2024-10-27T02:30:00+02:00,1\n2024-10-27T02:00:00+01:00,2\n",
        ),
        (
            "day,wh\n2024-03-13,12\n2024-03-14,9\nTotal,21\n\nEnd of report\n",
            "day,wh\n2024-03-13,12\n2024-03-14,9\n",
        ),
        ("\"temp\",\"light\"\n\"1\",21.5,400\n\"2\",21.7,410\n", "row,temp,light\n1,21.5,400\n2,21.7,410\n"),
        (
            "name: air\ntime       temp\n----       ----\n1710313200 21.5\n",
            "time,temp\n2024-03-13T07:00:00Z,21.5\n",
        ),
        (
            "Logger\t\nSeparator\tTab\nOperator\tlab\nDate\t2024/03/13\n***End_of_Header***\t\nX_Value\tForce\n0.0\t0.91\n0.5\t0.53\n",
            "X_Value,Force\n0.0,0.91\n0.5,0.53\n",
        ),
        (
            "sep=,\n,INV-1,INV-1\n,M,M\n,X1,X1\n,Yield,Grid\n,Analog,Analog\nDD.MM.YYYY,[Wh],[Wh]\n23.03.2020,0,1\n24.03.2020,108,3\n",
            "column1,Yield,Grid\n2020-03-23,0,1\n2020-03-24,108,3\n",
        ),
    ] {
        assert_eq!(through(table, "").0, expected);
    }
}

#[test]
fn these_are_refused_with_their_cause() {
    refused("time,v\n2024-10-27 02:30:00 CST,1\n", "", &["CST", "zone", "--time"]);
    refused("day,wh\n2024-03-13,12\nTotal,12\n2024-03-14,9\n2024-03-15,9\n", "", &["line 3", "Total"]);
    refused(
        "time temp hum\n1710313200 21.5 40\n1710313260      41\n1710313320 21.9 42\n",
        "",
        &["line 3", "spaces"],
    );
    let rule = " ====================\n";
    refused(
        format!("{rule} Usage\n{rule} Meter notes\n{rule} Detail\n From Monday\n{rule} Period,kWh\n"),
        "",
        &["banners"],
    );
    let wide = "sensor,2024-03-31,2024-04-01\ngrid,1.76,2.1\npv,5.5,\n";
    refused(wide, "", &["named by times", "--header 1"]);
    assert_eq!(through(wide, "--header 1").0, wide);
}

#[test]
fn a_bound_makes_numbers_of_a_column_in_one_unit() {
    let desk = Desk::new();
    desk.save("1.csv", "n,power\n1,950 W\n2,-12.5 W\n");
    desk.save("2.csv", "n,power\n3,1.2 kW\n");
    desk.save("3.csv", "n,power\n3,950 W\n4,1.2 kW\n");
    desk.run("ingest store 1.csv --stream meter --error power=0.01");
    assert_eq!(desk.export("meter", "csv"), "n,power\n1,950.0\n2,-12.5\n");
    desk.refuses("ingest store 2.csv --stream meter", 1, &["in kW here", "in W in the stream"]);
    desk.refuses("ingest store 3.csv --error power=0.01", 1, &["line 3", "one unit"]);
}

#[test]
fn placeholders_settle_no_type() {
    for later in ["21.5", "heating"] {
        let desk = Desk::new();
        desk.save("1.csv", "n,state\n1,unavailable\n");
        desk.save("2.csv", format!("n,state\n2,{later}\n"));
        desk.run("ingest store 1.csv --stream sensor");
        desk.run("ingest store 2.csv --stream sensor");
        assert_eq!(desk.export("sensor", "csv"), format!("n,state\n1,unavailable\n2,{later}\n"));
        assert_eq!(desk.read("sensor")["state"].data_type().is_numeric(), later == "21.5");
    }
}

#[test]
fn the_order_of_dates_belongs_to_the_stream() {
    let desk = Desk::new();
    desk.save("first/uk.csv", "day,v\n31/01/2026,1\n");
    desk.save("second/uk.csv", "day,v\n01/02/2026,2\n");
    desk.save("second/us.csv", "day,v\n01/13/2026,3\n");
    desk.run("ingest store first");
    desk.run("ingest store second");
    assert_eq!(desk.export("uk", "csv"), "day,v\n2026-01-31,1\n2026-02-01,2\n");
}

#[test]
fn a_range_without_an_offset_is_on_the_rows_own_clock() {
    let desk = Desk::new();
    desk.save(
        "gas.csv",
        "time,v\n2024-06-30T23:30:00+02:00,1\n2024-07-01T00:30:00+02:00,2\n2024-07-02T00:30:00+02:00,3\n",
    );
    desk.run("ingest store gas.csv");
    assert_eq!(desk.export("gas --from 2024-07-01 --to 2024-07-02 --columns v", "csv"), "v\n2\n");
    assert_eq!(desk.export("gas --from 2024-07-01T00:00Z --columns v", "csv"), "v\n3\n");
}
