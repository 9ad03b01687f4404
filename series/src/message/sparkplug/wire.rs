//! Sparkplug B's payload in Protocol Buffers. The parts that become no column are left as their bytes.

use std::ops::RangeInclusive;

use prost::{Message, Oneof};

const INT8: u32 = 1;
const INT16: u32 = 2;
const INT32: u32 = 3;
const INT64: u32 = 4;
const UINT8: u32 = 5;
const UINT16: u32 = 6;
const UINT32: u32 = 7;
pub(super) const DATE_TIME: u32 = 13;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Payload {
    #[prost(uint64, optional, tag = "1")]
    pub timestamp: Option<u64>,
    #[prost(message, repeated, tag = "2")]
    pub metrics: Vec<Metric>,
    #[prost(uint64, optional, tag = "3")]
    pub seq: Option<u64>,
    #[prost(string, optional, tag = "4")]
    pub uuid: Option<String>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub body: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Metric {
    #[prost(string, optional, tag = "1")]
    pub name: Option<String>,
    #[prost(uint64, optional, tag = "2")]
    pub alias: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub timestamp: Option<u64>,
    #[prost(uint32, optional, tag = "4")]
    pub datatype: Option<u32>,
    #[prost(bool, optional, tag = "5")]
    pub is_historical: Option<bool>,
    #[prost(bool, optional, tag = "6")]
    pub is_transient: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    pub is_null: Option<bool>,
    #[prost(bytes = "vec", optional, tag = "8")]
    pub metadata: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "9")]
    pub properties: Option<Vec<u8>>,
    #[prost(oneof = "Datum", tags = "10, 11, 12, 13, 14, 15, 16, 17, 18, 19")]
    pub value: Option<Datum>,
    /// Only skeletons have this.
    #[prost(message, optional, tag = "100")]
    pub place: Option<Place>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Datum {
    #[prost(uint32, tag = "10")]
    Int(u32),
    #[prost(uint64, tag = "11")]
    Long(u64),
    #[prost(float, tag = "12")]
    Float(f32),
    #[prost(double, tag = "13")]
    Double(f64),
    #[prost(bool, tag = "14")]
    Boolean(bool),
    #[prost(string, tag = "15")]
    Text(String),
    #[prost(bytes = "vec", tag = "16")]
    Bytes(Vec<u8>),
    #[prost(bytes = "vec", tag = "17")]
    DataSet(Vec<u8>),
    #[prost(message, tag = "18")]
    Template(Template),
    #[prost(bytes = "vec", tag = "19")]
    Extension(Vec<u8>),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Template {
    #[prost(string, optional, tag = "1")]
    pub version: Option<String>,
    #[prost(message, repeated, tag = "2")]
    pub metrics: Vec<Metric>,
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub parameters: Vec<Vec<u8>>,
    #[prost(string, optional, tag = "4")]
    pub template_ref: Option<String>,
    #[prost(bool, optional, tag = "5")]
    pub is_definition: Option<bool>,
}

/// Where a row has what was taken out of a metric.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Place {
    /// That of its value. It is empty if it has none.
    #[prost(string, tag = "1")]
    pub pointer: String,
    /// The data type, which most messages leave to the birth, or 0 if it is not known.
    #[prost(uint32, tag = "2")]
    pub datatype: u32,
    /// Its timestamp is the row's time.
    #[prost(bool, tag = "3")]
    pub has_row_time: bool,
}

/// The integer that these bits stand for. Senders differ in how far they extend a sign.
pub(super) fn integer(bits: u64, datatype: u32) -> i128 {
    match datatype {
        INT8 => (bits as i8).into(),
        INT16 => (bits as i16).into(),
        INT32 => (bits as i32).into(),
        INT64 => (bits as i64).into(),
        _ => bits.into(),
    }
}

/// The integers that a data type has.
pub(super) fn range(datatype: u32) -> RangeInclusive<i128> {
    match datatype {
        INT8 => i8::MIN.into()..=i8::MAX.into(),
        INT16 => i16::MIN.into()..=i16::MAX.into(),
        INT32 => i32::MIN.into()..=i32::MAX.into(),
        INT64 => i64::MIN.into()..=i64::MAX.into(),
        UINT8 => 0..=u8::MAX.into(),
        UINT16 => 0..=u16::MAX.into(),
        UINT32 => 0..=u32::MAX.into(),
        _ => 0..=u64::MAX.into(),
    }
}
