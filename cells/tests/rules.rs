//! The rules for a value that stands alone.

#![allow(clippy::unwrap_used, reason = "this is all test code")]

use ripplestream_cells::{Numeral, Time, TimeUnit, is_placeholder, time_field};

#[test]
fn a_time_is_shown_with_its_own_offset_and_reads_back() {
    let cases = [
        ("2026-01-31 08:00", "2026-01-31T08:00:00"),
        ("20260131T080000.250+0000", "2026-01-31T08:00:00.25Z"),
        ("1969-12-31T23:59:59.000000001-03:30", "1969-12-31T23:59:59.000000001-03:30"),
        ("01.02.2026 7:05 PM UTC", "2026-02-01T19:05:00Z"),
        ("March 13, 2024", "2024-03-13T00:00:00"),
    ];
    for (written, shown) in cases {
        let time: Time = written.parse().unwrap();
        assert_eq!(time.to_string(), shown);
        assert_eq!(shown.parse(), Ok(time));
    }
    for unclear in ["01/02/2026", "13/02/2026", "01.02.26", "1767225600", "9999-01-01", ""] {
        assert!(unclear.parse::<Time>().unwrap_err().to_string().starts_with(&format!("{unclear:?} is ")));
    }
    assert!(Time { nanoseconds: i64::MIN, offset: Some(i32::MIN) }.to_string().starts_with("1609-"));
}

#[test]
fn a_count_shows_its_unit_and_passes_through_no_float() {
    let read = |json, unit| Time::from_json(json, unit).map(|time| time.to_string());
    for json in ["1767225600", "\"1767225600000\"", "1767225600000000.0", "1.7672256e18"] {
        assert_eq!(read(json, None).unwrap(), "2026-01-01T00:00:00Z");
    }
    assert_eq!(read("1.767225600000000001e9", None).unwrap(), "2026-01-01T00:00:00.000000001Z");
    assert_eq!(read("315532800", None).unwrap(), "1980-01-01T00:00:00Z");
    assert_eq!(read("-1500", Some(TimeUnit::Milliseconds)).unwrap(), "1969-12-31T23:59:58.5Z");
    for json in ["315532799", "4102444800", "1e999"] {
        assert!(read(json, None).unwrap_err().contains("time_unit"));
    }
    assert!(read("1e999", Some(TimeUnit::Seconds)).unwrap_err().contains("outside the years"));
    assert!(read("[1]", None).unwrap_err().contains("is not a time"));
}

#[test]
fn the_most_telling_name_is_the_time() {
    let pick = |names: &[&str]| time_field(names.iter().copied());
    assert_eq!(pick(&["date", "ts", "Time"]), Some(2));
    assert_eq!(pick(&["_time", "datetime"]), Some(1));
    assert_eq!(pick(&["date", "@timestamp", "epoch"]), Some(1));
    assert_eq!(pick(&["uptime", "t", "time2"]), None);
}

#[test]
fn a_number_alone_has_a_decimal_point_and_no_groups() {
    let read = |text: &str| Numeral::alone(text.as_bytes())?.float(&mut Vec::new());
    assert_eq!(["1.234", "+5", "\u{2212}2e3", ".5"].map(read), [1.234, 5.0, -2000.0, 0.5].map(Some));
    assert_eq!(["1,234", "21,5", "23 100", "nan", ""].map(read), [None; 5]);
    assert!(["#N/A", "NaT", "-Infinity", "Unavailable"].iter().all(|word| is_placeholder(word.as_bytes())));
    assert!(!is_placeholder(b"open"));
}
