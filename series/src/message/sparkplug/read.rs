//! From a payload to rows: one for a birth or a death, and otherwise one for each time that its metrics have.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use prost::Message;
use ripplestream_cells::{Time, TimeUnit};

use super::wire::{DATE_TIME, Datum, Metric, Payload, Place, integer};
use super::{Address, Birth, SENT, SEQUENCE, TYPE};
use crate::message::reading::{Cell, MAX_NAME_BYTES, Reading, check_fields, check_name};
use crate::message::{dotted, pointer};

/// The metric by which a death names its birth.
const SESSION: &str = "/bdSeq";

#[derive(Default)]
struct Row {
    milliseconds: Option<u64>,
    /// Without their values, which are the cells.
    metrics: Vec<Metric>,
    cells: Vec<(String, Cell)>,
    pointers: HashSet<String>,
}

/// Takes the values out of a message's metrics.
struct Reader<'a> {
    birth: &'a mut Birth,
    is_birth: bool,
    /// A metric that no birth has described.
    unborn: Option<String>,
}

/// `birth` is the sender's last, which a new one replaces. The error says why the message is of no use.
pub(in crate::message) fn read(
    address: &Address,
    bytes: &[u8],
    birth: &mut Birth,
) -> Result<Vec<Reading>, String> {
    let is_birth = address.message_type.ends_with("BIRTH");
    if is_birth {
        *birth = Birth::default();
    }
    let mut payload = Payload::decode(bytes).map_err(|error| format!("it is not Sparkplug B: {error}"))?;
    let mut reader = Reader { birth, is_birth, unborn: None };
    let rows = reader.rows(address, &mut payload)?;
    let doubt = reader.unborn.map(|pointer| {
        format!(
            "has the metric {:?}, which no birth has described; ask its node for a rebirth",
            dotted(&pointer)
        )
    });

    let mut readings = Vec::new();
    for Row { milliseconds, metrics, cells, .. } in rows {
        let sent = payload.timestamp.filter(|_| payload.timestamp != milliseconds);
        let counts = [(SEQUENCE, payload.seq), (SENT, sent)].into_iter();
        let counts = counts.filter_map(|(name, count)| Some((name.into(), Cell::Count(count? as i64))));
        let message_type = (TYPE.into(), Cell::Tag(address.message_type.into()));
        let mut reading = Reading {
            time: milliseconds.map(|count| Time { nanoseconds: count as i64 * 1_000_000, offset: Some(0) }),
            cells: [message_type].into_iter().chain(counts).chain(cells).collect(),
            doubt: doubt.clone(),
            ..Reading::default()
        };
        let (timestamp, uuid, body) =
            (payload.timestamp.and(Some(0)), payload.uuid.take(), payload.body.take());
        let skeleton = Payload { timestamp, metrics, seq: None, uuid, body };
        reading.form.sparkplug = Some(hex::encode(skeleton.encode_to_vec()));
        reading.form.continues = !readings.is_empty();
        readings.push(reading);
    }
    Ok(readings)
}

/// A clock that has not been set gives no time.
fn plausible(milliseconds: Option<u64>) -> Option<u64> {
    milliseconds.filter(|&count| TimeUnit::of_count(count.into()).is_some_and(|unit| unit.digits() == 3))
}

impl Reader<'_> {
    fn rows(&mut self, address: &Address, payload: &mut Payload) -> Result<Vec<Row>, String> {
        // A node leaves its death with the broker when it connects, so that time says nothing.
        let sent = plausible(payload.timestamp).filter(|_| address.message_type != "NDEATH");
        let is_at_once = self.is_birth || address.message_type.ends_with("DEATH");
        let (mut rows, mut latest) = (Vec::<Row>::new(), HashMap::<Option<u64>, usize>::new());
        for mut metric in take(&mut payload.metrics) {
            let milliseconds = plausible(metric.timestamp).filter(|_| !is_at_once).or(sent);
            let mut cells = Vec::new();
            self.hollow(&mut metric, "", milliseconds, &mut cells)?;
            check_fields(cells.iter().map(|(pointer, _)| pointer))?;
            let has_room =
                |row: &usize| cells.iter().all(|(pointer, _)| !rows[*row].pointers.contains(pointer));
            let place = latest.get(&milliseconds).copied().filter(has_room).unwrap_or(rows.len());
            if place == rows.len() {
                latest.insert(milliseconds, place);
                rows.push(Row { milliseconds, ..Row::default() });
            }
            rows[place].pointers.extend(cells.iter().map(|(pointer, _)| pointer.clone()));
            rows[place].cells.extend(cells);
            rows[place].metrics.push(metric);
        }
        if rows.is_empty() {
            rows.push(Row { milliseconds: sent, ..Row::default() });
        }
        Ok(rows)
    }

    /// Moves the value of a metric, or those of a template's members, to the cells of a row at this time.
    fn hollow(
        &mut self,
        metric: &mut Metric,
        parent: &str,
        milliseconds: Option<u64>,
        cells: &mut Vec<(String, Cell)>,
    ) -> Result<(), String> {
        let (mut own, datatype) = self.identify(metric, parent)?;
        let has_row_time = metric.timestamp.take_if(|own| Some(*own) == milliseconds).is_some();
        let mut place = Place { has_row_time, ..Place::default() };
        match &mut metric.value {
            Some(Datum::Template(template)) if template.is_definition != Some(true) => {
                for member in &mut template.metrics {
                    self.hollow(member, &own, milliseconds, cells)?;
                }
            }
            Some(datum) => {
                // Without its type, a negative number cannot be told from a great one.
                if datatype == 0 && matches!(datum, Datum::Int(_) | Datum::Long(_)) {
                    self.unborn.get_or_insert_with(|| own.clone());
                    own += " (untyped)";
                }
                if let Some(cell) = take_cell(datum, datatype, &own) {
                    cells.push((own.clone(), cell));
                    (place.pointer, place.datatype) = (own, datatype);
                }
            }
            None => {}
        }
        metric.place = Some(place);
        Ok(())
    }

    /// A metric's pointer and its data type, or 0.
    fn identify(&mut self, metric: &Metric, parent: &str) -> Result<(String, u32), String> {
        let own = match (metric.name.as_deref().filter(|name| !name.is_empty()), metric.alias) {
            (Some(name), _) => check_name(name).map(|()| pointer(parent, name))?,
            (None, Some(alias)) => self.birth.aliases.get(&alias).cloned().unwrap_or_else(|| {
                let unnamed = pointer(parent, &format!("alias {alias}"));
                self.unborn.get_or_insert_with(|| unnamed.clone());
                unnamed
            }),
            (None, None) => return Err("one of its metrics has neither a name nor an alias".into()),
        };
        if parent.len() > 4 * MAX_NAME_BYTES {
            return Err("its templates are nested too deeply".into());
        }
        let datatype = metric.datatype.or_else(|| self.birth.types.get(&own).copied()).unwrap_or(0);
        if self.is_birth {
            self.birth.aliases.extend(metric.alias.map(|alias| (alias, own.clone())));
            self.birth.types.insert(own.clone(), datatype);
        }
        Ok((own, datatype))
    }
}

fn take_cell(datum: &mut Datum, datatype: u32, pointer: &str) -> Option<Cell> {
    let whole = |bits: u64| {
        let is_measured = datatype != DATE_TIME && datatype != 0 && pointer != SESSION;
        match i64::try_from(integer(bits, datatype)) {
            Ok(count) if !is_measured && ![SEQUENCE, SENT].contains(&pointer) => Cell::Count(count),
            _ => Cell::whole(integer(bits, datatype)),
        }
    };
    Some(match datum {
        Datum::Int(bits) => whole(take(bits).into()),
        Datum::Long(bits) => whole(take(bits)),
        // By its shortest decimals, so that 21.3 stays so.
        Datum::Float(float) => Cell::Float(take(float).to_string().parse().ok()?),
        Datum::Double(float) => Cell::Float(take(float)),
        Datum::Boolean(flag) => Cell::Boolean(take(flag)),
        Datum::Text(text) => Cell::Text(take(text)),
        Datum::Bytes(bytes) | Datum::DataSet(bytes) | Datum::Extension(bytes) => {
            Cell::Text(hex::encode(take(bytes)))
        }
        Datum::Template(_) => return None,
    })
}
