//! What links, shared blocks and the coder save, and what reading costs.

use std::fmt::Write;
use std::fs;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int32Array, RecordBatch, TimestampSecondArray};
use ripplestream::Store;
use ripplestream::series::{self, Form, Selection};
use ripplestream_datasets::series::{recurring, walk};
use ripplestream_timeseries::block::MAX_NEEDS;

use crate::support::{Desk, column, floats, numbers, round_trip, through, within, worst_error};

#[test]
fn a_pattern_that_recurs_is_stored_as_links() {
    let (values, mut options) = (recurring(1, &walk(1, 1440, 0.3), 100, 0.02), within("0.1"));
    let (read, linked) = round_trip(&floats(&values), &options);
    assert!(worst_error(&values, read.column(0)) <= 0.1);
    assert!(linked.linked * 100 >= linked.decided * 98, "{linked:?}");
    options.form = Form::Coded;
    let coded = round_trip(&floats(&values), &options).1;
    assert!(coded.linked == 0 && coded.bytes_stored > 20 * linked.bytes_stored, "{coded:?} {linked:?}");
}

#[test]
fn tomorrows_rows_link_to_todays_after_a_restart() {
    let (desk, values) = (Desk::new(), recurring(2, &walk(2, 1440, 0.3), 30, 0.02));
    let days: Vec<_> =
        values.chunks(1440).map(|day| desk.append("pump", &floats(day), &within("0.1"))).collect();
    // The first day is coded with the whole bound. The second shows that it recurs, and is kept finely.
    assert!(days[2..].iter().all(|day| day.linked * 10 >= day.decided * 9), "{days:?}");
    assert!(worst_error(&values, desk.read("pump").column(0)) <= 0.1);
}

#[test]
fn a_column_that_repeats_another_is_a_link() {
    let values: ArrayRef = Arc::new(Float64Array::from(walk(3, 5000, 1.0)));
    let alone = round_trip(&RecordBatch::try_from_iter([("a", values.clone())]).unwrap(), &within("a=0.1")).1;
    let (read, both) = round_trip(
        &RecordBatch::try_from_iter([("a", values.clone()), ("b", values.clone())]).unwrap(),
        &within("a=0.1 b=1"),
    );
    assert!(both.bytes_stored < alone.bytes_stored + 60 && 2 * both.linked == both.decided, "{both:?}");
    assert!(worst_error(&numbers(&values), &read["b"]) <= 0.1);
}

#[test]
fn signature_storage_meets_the_bound_with_few_coefficients() {
    let (values, mut options) = (walk(4, 20_000, 0.02), within("0.5"));
    options.form = Form::Signature;
    let (read, figures) = round_trip(&floats(&values), &options);
    assert!(worst_error(&values, read.column(0)) <= 0.5);
    assert!(figures.bytes_stored < 1000, "{figures:?}");
}

#[test]
fn small_appends_from_many_sensors_share_one_block() {
    let (desk, walks) = (Desk::new(), (0..200).map(|sensor| walk(sensor, 12 * 40, 1.5)).collect::<Vec<_>>());
    let mut costs = Vec::new();
    for hour in 0..40 {
        let mut table = "time,sensor,count\n".to_owned();
        for (step, (sensor, walk)) in
            (12 * hour..).take(12).flat_map(|step| walks.iter().enumerate().map(move |each| (step, each)))
        {
            writeln!(table, "{},{sensor},{:.0}", 1_700_000_000 + 300 * step, 100.0 + walk[step]).unwrap();
        }
        desk.save("hour.csv", table);
        costs
            .push(desk.run("ingest store hour.csv --key sensor --error 1")["bytes_stored"].as_u64().unwrap());
    }
    assert_eq!(desk.files().len(), 2 * 40 + 1, "a pack and a commit each time, and the start file");
    // 12 rows of three columns, with their share of the commit.
    assert!(costs[1..].iter().sum::<u64>() < 39 * 200 * 7, "{costs:?}");
    for sensor in [0, 77, 199] {
        let rows = desk.read(&format!("hour/{sensor}"));
        assert_eq!(numbers(&rows["sensor"]), [sensor as f64; 480]);
        assert!(
            worst_error(
                &walks[sensor].iter().map(|value| (100.0 + value).round()).collect::<Vec<_>>(),
                &rows["count"]
            ) <= 1.0
        );
    }
    let stream = Store::open(desk.path("store")).unwrap().stream("hour/0").unwrap();
    assert!(
        stream.segments().map(Result::unwrap).all(|segment| stream
            .chain()
            .record(segment.record)
            .unwrap()
            .needs
            .len()
            <= 1 + MAX_NEEDS)
    );
}

#[test]
fn neither_an_append_nor_a_read_of_one_day_touches_old_data() {
    let (desk, options) = (Desk::new(), within("0.1"));
    let append = |day: i64| {
        let times: ArrayRef =
            Arc::new(TimestampSecondArray::from_iter_values((0..5760).map(|row| 86_400 * day + 15 * row)));
        let values: ArrayRef = Arc::new(Float64Array::from_iter_values(
            walk(day as u64, 5760, 1.0).into_iter().map(|value| value + 1e3 * day as f64),
        ));
        desk.append(
            "pump",
            &RecordBatch::try_from_iter([("time", times), ("value", values)]).unwrap(),
            &options,
        )
    };
    (0..30).for_each(|day| drop(append(day)));
    // The first pack has the layout. Any read of the next ten would now fail its checksum.
    for (path, bytes) in
        desk.files().into_iter().filter(|(path, _)| path.extension().unwrap() == "pack").skip(1).take(10)
    {
        fs::write(path, vec![0; bytes.len()]).unwrap();
    }
    append(30);
    let (store, mut selection) = (Store::open(desk.path("store")).unwrap(), Selection::default());
    (selection.from, selection.to) = (Some("1970-01-21".into()), Some("1970-01-22".into()));
    let day: Vec<usize> =
        series::read(&store, "pump", &selection).unwrap().map(|rows| rows.unwrap().num_rows()).collect();
    assert_eq!(day, [5760]);
    assert!(series::read(&store, "pump", &Selection::default()).unwrap().any(|rows| rows.is_err()));
}

#[test]
fn removing_a_stream_spares_those_that_link_to_it() {
    let (desk, table) = (
        Desk::new(),
        walk(5, 5000, 9.0).iter().fold("v\n".to_owned(), |table, value| format!("{table}{value:.0}\n")),
    );
    desk.save("tables/a.csv", &table);
    desk.save("tables/b.csv", &table);
    assert!(desk.run("ingest store tables")["streams"][1]["linked"].as_u64().unwrap() > 150);
    desk.run("remove store --stream a");
    assert_eq!(desk.export("b", "csv"), table.replace("-0\n", "0\n"));
    desk.run("verify store");
}

#[test]
fn a_sentinel_stays_exact_and_nothing_becomes_one() {
    let (values, mut options) = (
        (0..3000).map(|row| [-200, -199, -201, -198, 7][row * row % 11 % 5]).collect::<Vec<i32>>(),
        within("5"),
    );
    options.missing = vec![-200.0];
    let read = numbers(round_trip(&column(Int32Array::from(values.clone())), &options).0.column(0));
    assert!(values.iter().zip(read).all(|(&written, read)| (written == -200) == (read == -200.0)));
}

#[test]
fn types_widen_on_append_and_what_cannot_is_refused() {
    let desk = Desk::new();
    desk.save("1.csv", "time,v\n2024-01-01 00:00,1\n");
    desk.save("2.csv", "Time,V,note\n2024-01-01 00:00:01.5,2.5,late\n");
    desk.save("3.csv", "time,v\n2024-01-01 00:02Z,3\n");
    desk.run("ingest store 1.csv --stream s");
    desk.run("ingest store 2.csv --stream s");
    desk.refuses("ingest store 3.csv --stream s", 1, &["3.csv", "with a zone", "without a zone"]);
    assert_eq!(
        desk.export("s", "csv"),
        "time,v,note\n2024-01-01T00:00:00.000,1.0,\n2024-01-01T00:00:01.500,2.5,late\n"
    );
}

#[test]
fn a_percentage_is_of_each_value() {
    let read = through("v\n0\n1000\n-1000\n10\n100000\n", "--error 5%").0;
    let read: Vec<f64> = read.lines().skip(1).map(|line| line.parse::<i32>().unwrap().into()).collect();
    assert!(
        [0.0, 1e3, -1e3, 10.0, 1e5f64]
            .iter()
            .zip(read)
            .all(|(written, read)| (written - read).abs() <= 0.05 * written.abs())
    );
}
