//! The flags of `ingest` as keys of the agent's configuration, so that both have the same names and rules.

use clap::{Args, Command, Parser};

use super::series::SeriesIn;
#[cfg(feature = "video")]
use super::video::VideoIn;
use crate::IngestOptions;

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Settings {
    #[command(flatten)]
    series: SeriesIn,
    #[cfg(feature = "video")]
    #[command(flatten)]
    video: VideoIn,
}

pub(crate) enum Group {
    Series,
    Video,
}

/// The names of a group's flags, with `_` for `-`.
pub(crate) fn keys(group: Group) -> Vec<String> {
    let flags = match group {
        Group::Series => SeriesIn::augment_args(Command::new("")),
        #[cfg(feature = "video")]
        Group::Video => VideoIn::augment_args(Command::new("")),
        #[cfg(not(feature = "video"))]
        Group::Video => Command::new(""),
    };
    flags.get_arguments().filter_map(|flag| Some(flag.get_long()?.replace('-', "_"))).collect()
}

pub(crate) fn parse(flags: &[String]) -> Result<IngestOptions, String> {
    let settings = Settings::try_parse_from(flags).map_err(|error| {
        let text = error.to_string();
        let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        cause.split_whitespace().collect::<Vec<_>>().join(" ")
    })?;
    let options = IngestOptions {
        series: settings.series.options().map_err(|error| error.to_string())?,
        #[cfg(feature = "video")]
        video: settings.video.into(),
        ..IngestOptions::default()
    };
    #[cfg(feature = "video")]
    options.video.check().map_err(|error| error.to_string())?;
    Ok(options)
}

/// One of the SASL mechanisms that Kafka's client is built with.
pub(crate) fn mechanism(name: &str) -> Result<String, &'static str> {
    let known =
        ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].into_iter().find(|it| it.eq_ignore_ascii_case(name));
    known.map(String::from).ok_or("choose PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
}
