//! Reading while commits are folded.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use ripplestream::series::pieces::{Piece, Pieces, Reader};
use ripplestream::series::{self, Scan, Selection};
use ripplestream::sql::{Catalog, Options, Query};
use ripplestream::{Follower, Mode};

use super::{STREAMS, assert_minutes, commit_minutes, concat, readings, scanned};
use crate::support::Desk;

#[test]
fn readers_followers_and_planned_partitions_go_on_through_a_compaction() {
    let desk = Desk::new();
    commit_minutes(&mut desk.edge(), 0..21);
    let mut follower = Follower::new(desk.path("edge"), "a");
    assert_eq!(follower.poll().unwrap().unwrap().0, 0..21);
    for end in [70, 140] {
        let start = desk.open("edge").stream("a").unwrap().items() as i64;
        commit_minutes(&mut desk.edge(), start..end);
        let store = desk.open("edge");
        let mut rows = series::read(&store, "a", &Selection::default()).unwrap();
        let given = rows.next().unwrap().unwrap().num_rows() as i64;
        let planned = Scan::default().partitions(&[store.stream("b").unwrap()], 1..=u64::MAX, &()).unwrap();
        desk.run("compact edge");

        assert_eq!(concat(rows).unwrap().columns(), readings("a", given..end, 0).columns());
        assert_minutes(&store, 0..end);
        let streams = Vec::from_iter(desk.open("edge").streams());
        let batches = planned.into_iter().flat_map(|partition| partition.read(&streams).unwrap());
        assert_eq!(batches.map(|rows| rows.unwrap().num_rows() as i64).sum::<i64>(), end);
        let (offsets, new) = follower.poll().unwrap().unwrap();
        assert_eq!(offsets, start as u64..end as u64);
        let new = concat(series::read_stream(new, &Selection::default()).unwrap()).unwrap();
        assert_eq!(new.columns(), readings("a", start..end, 0).columns());
    }
    // As a streaming query asks from its checkpoint.
    assert_eq!(scanned(&desk.open("edge"), "c", 38..=101), Vec::from_iter(37..101));
}

#[test]
fn partitions_of_any_size_and_time_range_give_each_row_once_though_they_are_folded_while_they_are_read() {
    for (rows, from) in [(1, 0), (700, 0), (700, 25), (500_000, 40)] {
        let desk = Desk::new();
        commit_minutes(&mut desk.edge(), 0..20);
        desk.run("compact edge");
        commit_minutes(&mut desk.edge(), 20..70);
        let streams = Vec::from_iter(desk.open("edge").streams());
        let mut scan = Scan::default();
        let time = ripplestream_timeseries::table::spell(&readings("a", from..from + 1, 0), 0, 0).unwrap();
        (scan.rows, scan.from) = (rows, Some(time));
        let planned = scan.partitions(&streams, 1..=u64::MAX, &()).unwrap();
        desk.run("compact edge");

        // These know only the files that have gone.
        let mut found = Vec::new();
        for batch in planned.into_iter().flat_map(|partition| partition.read(&streams).unwrap()) {
            let batch = batch.unwrap();
            for (row, &offset) in batch["offset"].as_primitive::<Int64Type>().values().iter().enumerate() {
                let stream = batch["stream"].as_string::<i32>().value(row).to_owned();
                let expected = readings(&stream, offset..offset + 1, 0);
                assert_eq!(&batch.slice(row, 1).columns()[..expected.num_columns()], expected.columns());
                found.push((stream, offset));
            }
        }
        found.sort();
        let all = STREAMS.iter().flat_map(|stream| (from..70).map(|offset| (stream.to_string(), offset)));
        assert_eq!(found, Vec::from_iter(all), "{rows} rows from {from}");
    }
}

#[test]
fn pieces_that_were_listed_before_a_compaction_are_found_again() {
    let desk = Desk::new();
    commit_minutes(&mut desk.edge(), 0..20);
    desk.run("compact edge");
    commit_minutes(&mut desk.edge(), 20..40);
    let stream = desk.open("edge").stream("b").unwrap();
    let listed = Vec::from_iter(Pieces::new([(0, &stream, None)], false).unwrap().map(Result::unwrap));
    commit_minutes(&mut desk.edge(), 40..70);
    desk.run("compact edge");

    let expected = readings("b", 0..40, 0);
    let name = expected.schema().field(1).name().clone();
    let mut reader = Reader::new(vec![name.clone()], false);
    assert!(reader.decode(&listed[..1]).is_err());
    let column = |piece| reader.decode(&[piece]).unwrap().unwrap().column(&name).unwrap().unwrap();
    let columns = Vec::from_iter(Piece::find_again(&listed).unwrap().into_iter().map(column));
    let all = arrow_select::concat::concat(&Vec::from_iter(columns.iter().map(|column| &**column)));
    assert_eq!(&all.unwrap(), expected.column(1));
}

#[test]
fn a_query_that_is_answering_goes_on_through_a_compaction() {
    const ROWS: i64 = 4000;
    let desk = Desk::new();
    let mut edge = desk.edge();
    for first in (0..130).map(|commit| commit * ROWS) {
        let numbers = arrow_array::Int64Array::from_iter_values(first..first + ROWS);
        let rows = RecordBatch::try_from_iter([("number", std::sync::Arc::new(numbers) as _)]).unwrap();
        series::write(&mut edge, "a", &rows.schema(), [Ok(rows)], Mode::Append, &Default::default(), &())
            .unwrap();
    }
    drop(edge);
    let (query, catalog) = (Query::new("SELECT number FROM a").unwrap(), Catalog::of(&desk.open("edge")));
    let mut answer = query.run(&catalog, &Options::default(), &()).unwrap();
    let first = answer.next();
    desk.run("compact edge");
    assert!(!desk.folds("edge").is_empty());

    let numbers = |rows: RecordBatch| rows["number"].as_primitive::<Int64Type>().values().to_vec();
    assert!(first.into_iter().chain(answer).flat_map(|rows| numbers(rows.unwrap())).eq(0..130 * ROWS));
}

#[test]
fn a_file_that_is_missing_for_good_ends_a_read_with_an_error() {
    let desk = Desk::new();
    commit_minutes(&mut desk.edge(), 0..20);
    desk.run("delete edge --stream a --to 1970-01-01T00:05:00");
    commit_minutes(&mut desk.edge(), 20..70);
    desk.run("compact edge");
    let scanned = |streams: &[ripplestream::Stream]| -> ripplestream::Result<usize> {
        let mut rows = 0;
        for partition in Scan::default().partitions(streams, 1..=u64::MAX, &())? {
            for batch in partition.read(streams)? {
                rows += batch?.num_rows();
            }
        }
        Ok(rows)
    };
    let queried = |catalog: &Catalog| -> ripplestream::Result<usize> {
        let answer = Query::new("SELECT level FROM series('*')")?.run(catalog, &Options::default(), &())?;
        answer.map(|batch| Ok(batch?.num_rows())).sum()
    };

    let mut failures = 0;
    for file in desk.files("edge").into_keys().map(|file| desk.path("edge").join(file)) {
        let store = desk.open("edge");
        let (streams, catalog) = (Vec::from_iter(store.streams()), Catalog::of(&store));
        std::fs::rename(&file, desk.path("aside")).unwrap();
        for rows in [scanned(&streams), queried(&catalog)] {
            failures += usize::from(rows.is_err());
            assert!(rows.is_err() || rows.is_ok_and(|rows| rows == 3 * 70 - 5), "{}", file.display());
        }
        std::fs::rename(desk.path("aside"), &file).unwrap();
    }
    assert!(failures > 0);
}
