//! From rows to payloads again.

use std::collections::HashMap;

use prost::Message;
use ripplestream_errors::{Error, Result};
use ripplestream_streams::messages::Restored;

use super::wire::{Datum, Metric, Payload, range};
use super::{SENT, SEQUENCE, TYPE, topic_of};
use crate::message::payload::Value;

/// Spells the rows of one stream, in order.
pub(in crate::message) struct Speller<'a> {
    stream: &'a str,
    /// The place of the last message, and its sequence number.
    last: Option<(usize, Option<u64>)>,
}

impl<'a> Speller<'a> {
    pub fn new(stream: &'a str) -> Self {
        Self { stream, last: None }
    }

    /// Adds a row's message. If it `continues` the last, that gets its metrics instead.
    pub fn add(
        &mut self,
        messages: &mut Vec<Option<Restored>>,
        skeleton: &str,
        values: &[Value],
        time: Option<i64>,
        continues: bool,
    ) -> Result<()> {
        let payload = hex::decode(skeleton).ok().and_then(|bytes| Payload::decode(&bytes[..]).ok());
        let mut payload = payload.ok_or_else(|| Error::Data("a message's form is invalid".into()))?;
        let (envelope, of_metrics): (Vec<&Value>, Vec<&Value>) =
            values.iter().partition(|it| is_of_message(it));
        let milliseconds = time.map(|nanoseconds| (nanoseconds / 1_000_000) as u64);
        let of_metrics = of_metrics.into_iter().map(|value| (value.pointer, value)).collect();
        payload.metrics.iter_mut().for_each(|metric| fill(metric, &of_metrics, milliseconds));

        let find = |pointer| envelope.iter().find(|value| value.pointer == pointer);
        let [seq, sent] = [SEQUENCE, SENT].map(|pointer| find(pointer).map(|value| value.whole() as u64));
        // The rows that began this message may have been deleted.
        let begun = self.last.filter(|&(_, last)| continues && last == seq);
        if let Some(begun) = begun.and_then(|(place, _)| messages[place].as_mut()) {
            // Payloads that lie end to end are one.
            begun.payload.extend(Payload { metrics: payload.metrics, ..Payload::default() }.encode_to_vec());
            messages.push(None);
            return Ok(());
        }
        (payload.seq, payload.timestamp) = (seq, payload.timestamp.and(sent.or(milliseconds)));
        // Receivers expect a node's messages in the order in which it sent them, whatever the times of their metrics.
        let sent = sent.and_then(|count| (count as i64).checked_mul(1_000_000));
        let topic = find(TYPE).and_then(|message_type| topic_of(self.stream, &message_type.text));
        self.last = Some((messages.len(), seq));
        messages.push(Some(Restored {
            time: time.max(sent),
            topic,
            key: None,
            payload: payload.encode_to_vec(),
        }));
        Ok(())
    }
}

/// Whether a value is of the message as a whole. A metric may have the same name.
fn is_of_message(value: &Value) -> bool {
    let own: &[&str] = if value.is_text() { &[TYPE] } else { &[SEQUENCE, SENT] };
    value.is_envelope() && own.contains(&value.pointer)
}

fn fill(metric: &mut Metric, values: &HashMap<&str, &Value>, milliseconds: Option<u64>) {
    let Some(place) = metric.place.take() else { return };
    if place.has_row_time {
        metric.timestamp = milliseconds;
    }
    match (&mut metric.value, values.get(&*place.pointer)) {
        (None, _) => {}
        (Some(Datum::Template(template)), _) if template.is_definition == Some(true) => {}
        (Some(Datum::Template(template)), _) => {
            template.metrics.iter_mut().for_each(|member| fill(member, values, milliseconds));
        }
        (Some(datum), Some(value)) => set(datum, value, place.datatype),
        // The value has been deleted.
        (Some(_), None) => (metric.value, metric.is_null) = (None, Some(true)),
    }
}

fn set(datum: &mut Datum, value: &Value, datatype: u32) {
    // A bound may have moved an integer past the end of its type.
    let whole = || value.whole().clamp(*range(datatype).start(), *range(datatype).end());
    match datum {
        Datum::Int(bits) => *bits = whole() as u32,
        Datum::Long(bits) => *bits = whole() as u64,
        Datum::Float(float) => *float = value.text.parse().unwrap_or(f32::NAN),
        Datum::Double(float) => *float = value.text.parse().unwrap_or(f64::NAN),
        Datum::Boolean(flag) => *flag = value.text == "true",
        Datum::Text(text) => text.clone_from(&value.text),
        Datum::Bytes(bytes) | Datum::DataSet(bytes) | Datum::Extension(bytes) => {
            *bytes = hex::decode(&value.text).unwrap_or_default();
        }
        Datum::Template(_) => {}
    }
}
