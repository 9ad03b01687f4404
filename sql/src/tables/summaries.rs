//! The table `summaries`: the exact figures of each period.

use std::collections::HashMap;
use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_series::{Scan, Selection, summary_of};
use ripplestream_streams::text::count;

use super::listed::Listed;
use super::{Notices, Table};
use crate::catalog::Named;
use crate::series::{Aspect, Content, Filter, Fleet, widen};

/// The track of a series that has its summaries.
const SUMMARIES: u8 = 1;

pub(super) fn summaries(all: Vec<Named>, notices: Arc<Notices>) -> Result<Table> {
    let mut scan = Scan::default();
    scan.summary = true;
    let (streams, others): (Vec<Named>, Vec<Named>) =
        all.into_iter().partition(|(_, it)| it.has_track(SUMMARIES));
    if let Some((name, stream)) = others.first() {
        if streams.is_empty() {
            summary_of(stream.clone(), &Selection::default())?;
        }
        notices.add(format!(
            "{} without summaries, such as {name:?}, left out",
            count(others.len() as u64, "stream")
        ));
    }
    let (mut known, mut schemas) = (HashMap::new(), Vec::new());
    for (_, stream) in &streams {
        let key = (stream.chain().writer(), stream.pinned(SUMMARIES));
        let schema =
            known.get(&key).filter(|_| key.1.is_some()).cloned().map_or_else(|| scan.schema(stream), Ok)?;
        known.insert(key, schema.clone());
        schemas.push(schema);
    }
    let fleet = Arc::new(Fleet::new(streams.clone(), &schemas, true));
    let members: HashMap<String, usize> = streams.iter().map(|(name, _)| name.clone()).zip(0..).collect();
    let columns =
        Vec::from_iter(fleet.columns.iter().map(|column| (column.name.to_lowercase(), column.kind.clone())));

    let own = fleet.clone();
    let table = Listed::new(streams, columns, move |request, sink| {
        let wanted = Vec::from_iter(request.columns.iter().filter_map(|name| own.place_of(name)));
        let contents = Vec::from_iter(wanted.iter().map(|&column| Content::Of(column, Aspect::Value)));
        let filter = Filter::of(
            &own,
            request.streams.iter().map(|(name, _)| members[name]).collect(),
            &request.conditions,
        );
        own.check(&filter.members, &contents, &notices)?;
        for (place, &member) in filter.members.iter().enumerate() {
            let (shape, mut selection) = (own.shape(member), Selection::default());
            let figures = wanted.iter().filter_map(|&column| shape.name_of(column)?.rsplit_once('_'));
            selection.columns = figures.map(|(summarised, _)| summarised.into()).collect();
            (selection.from, selection.to) =
                filter.window(&own, member).map_or((None, None), |it| it.days_around());
            let rows = summary_of(own.members[member].stream.clone(), &selection)?;
            let columns = own.columns.iter().enumerate().map(|(column, described)| {
                let stored = shape.name_of(column).filter(|_| wanted.contains(&column));
                let stored = stored.and_then(|name| rows.column_by_name(name)).cloned();
                widen(stored, &described.name, &described.kind, rows.num_rows())
            });
            sink(place, columns.collect::<Result<_>>()?)?;
        }
        Ok(())
    });
    Ok(Table::of(table.long()).spelled_as(&fleet))
}
