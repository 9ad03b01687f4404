//! Series and tables, from the command and the library to the store and back.

#![allow(clippy::unwrap_used)]

mod arrivals;
mod cases;
mod command;
#[path = "../common/mod.rs"]
mod common;
mod corrections;
mod damage;
mod descriptions;
mod exports;
mod histories;
mod items;
mod limits;
mod merging;
mod options;
mod origins;
#[path = "../common/plugin.rs"]
mod plugin;
mod promises;
mod real;
mod related;
mod replacing;
mod report;
mod search;
mod secrets;
mod storage;
mod summaries;
mod support;
mod tables;
mod totals;
mod tune;
