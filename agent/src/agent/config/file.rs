//! Reading a configuration from TOML, so that every fault names its key and line.

use std::path::Path;

use ripplestream_brokers::{Broker, Protocol, Secret};
use ripplestream_engine::Engine;
use ripplestream_errors::{At, Spelling};
use ripplestream_settings::{Document, Options, Result, Section, resolve, utf8};
use ripplestream_streams::items;

use super::setup::{Misfit, check_options};
use super::{Config, Origin, Source};
use crate::credentials::Credentials;

const ORIGINS: [&str; 4] = ["url", "folder", "camera", "embedded"];
/// The options that apply to messages. The others are about files.
const FOR_MESSAGES: [&str; 14] = [
    "error",
    "min_error",
    "max_error",
    "missing",
    "summary",
    "pointwise",
    "effort",
    "keep_exact",
    "time_field",
    "time_unit",
    "kind",
    "tolerance",
    "item_field",
    "item_memory",
];

impl Config {
    /// Reads a TOML file. Relative paths in it start at its folder.
    pub fn load(path: impl AsRef<Path>) -> ripplestream_errors::Result<Self> {
        Self::load_with(path, Engine::default())
    }

    /// As [`load`](Self::load), for a file whose sources may have kinds of the program's own.
    pub fn load_with(path: impl AsRef<Path>, engine: Engine) -> ripplestream_errors::Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let text = utf8(std::fs::read(path).at(path)?, &name)?;
        let whole = std::path::absolute(path).at(path)?;
        Ok(read(&text, &name, whole.parent().unwrap_or(&whole), engine)?)
    }

    /// Reads TOML. Relative paths in it start at the current folder.
    pub fn parse(text: &str) -> ripplestream_errors::Result<Self> {
        let folder = std::env::current_dir().at(Path::new("."))?;
        Ok(read(text, "the configuration", &folder, Engine::default())?)
    }
}

fn keys_of(options: &dyn Options) -> Vec<&'static str> {
    options.declarations().iter().map(|option| option.key).collect()
}

fn read(text: &str, name: &str, folder: &Path, engine: Engine) -> Result<Config> {
    let mut config = Config { engine, ..Config::default() };
    let top_keys = keys_of(&config);
    let mut top = Document { text, name, folder, top_keys: &top_keys }.root()?;
    top.read(&mut config, |_| true)?;
    let mut sections = top.sections("source")?;
    top.finish("at the top")?;

    // For each source, the place of its section.
    let mut places = Vec::new();
    for (place, section) in sections.iter_mut().enumerate() {
        config.sources.extend(sources(section, &config.engine)?);
        places.resize(config.sources.len(), place);
    }
    let locate = |Misfit { source, key, fault }| {
        source.map_or(&top, |source| &sections[places[source]]).fault(key, fault)
    };
    config.checked().map_err(locate)?;
    Ok(config)
}

/// What a section describes: one source, or one for each of its topics.
fn sources(section: &mut Section, engine: &Engine) -> Result<Vec<Source>> {
    let given: Vec<&str> = ORIGINS.into_iter().filter(|key| section.has(key)).collect();
    let origin = match given[..] {
        [origin] => origin,
        [] => {
            return Err(section.fault("url", "it is missing; a source has a `url`, a `folder` or a `camera`"));
        }
        [first, second, ..] => {
            return Err(
                section.fault(second, format!("this source has `{first}` already; start another [[source]]"))
            );
        }
    };
    let mut source = Source::default();
    for key in keys_for(origin) {
        section.read(&mut source, |other| other == key)?;
        if section.has(key) {
            check_options(&source.options, engine).map_err(|fault| section.fault(key, fault))?;
        }
    }
    if section.has("cluster") && !cfg!(feature = "cluster") {
        return Err(section.fault("cluster", "this build lacks the cargo feature `cluster`"));
    }
    let origins = match origin {
        "url" => subscriptions(section)?,
        "folder" => vec![Origin::Folder(section.path(origin)?.unwrap_or_default())],
        "camera" => vec![Origin::Camera(section.text(origin)?.unwrap_or_default().trim().to_owned().into())],
        _ if section.flag(origin)? == Some(true) => vec![Origin::Embedded],
        _ => return Err(section.fault(origin, "give true, or leave the source out")),
    };
    section.finish(&format!("in a source with `{origin}`"))?;
    if origins.is_empty() {
        return Err(section.fault("topic", "it is missing; say which topics to read"));
    }
    Ok(origins.into_iter().map(|origin| Source { origin, ..source.clone() }).collect())
}

/// The keys of the options that apply to a source with this origin.
fn keys_for(origin: &str) -> Vec<&'static str> {
    let source = Source::default();
    let of_other_kinds =
        [keys_of(&source.options.series), keys_of(&items::IngestOptions::default())].concat();
    let applies = |key: &&str| match origin {
        "folder" => *key != "time_field",
        "camera" => {
            ["keep_exact", "effort"].contains(key)
                || !(*key == "include" || FOR_MESSAGES.contains(key) || of_other_kinds.contains(key))
        }
        _ => FOR_MESSAGES.contains(key),
    };
    keys_of(&source).into_iter().filter(applies).collect()
}

fn subscriptions(section: &mut Section) -> Result<Vec<Origin>> {
    let parse = |url: &str| {
        let hint = if Protocol::of(url).is_none() { "; a camera's URL goes under `camera`" } else { "" };
        url.parse::<Broker>().map_err(|fault| format!("{fault}{hint}"))
    };
    let mut broker = section.parsed("url", parse)?.ok_or_else(|| section.fault("url", "it is missing"))?;
    let filters = section.texts("topic")?;
    let client = section.text("client_id")?;
    if client.is_some() && filters.len() > 1 {
        return Err(section.fault("client_id", "it names one subscription, so give only one `topic`"));
    }
    read_login(section, &mut broker)?;
    let mut credentials = Credentials::default();
    section.read(&mut credentials, |key| key != "sasl_mechanism" || broker.protocol() == Protocol::Kafka)?;
    credentials.apply(&mut broker).map_err(|(key, fault)| section.fault(key, Spelling::Key.of(&fault)))?;
    let origin = |filter| Origin::Broker { broker: Box::new(broker.clone()), filter, client: client.clone() };
    Ok(filters.into_iter().map(origin).collect())
}

fn read_login(section: &mut Section, broker: &mut Broker) -> Result<()> {
    let folder = section.folder();
    let from_file = |path: &str| {
        let path = resolve(folder, path)?;
        let text = std::fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        Ok::<_, String>(text.trim_end_matches(['\r', '\n']).into())
    };
    // The variable is not named, in case the password itself was put there.
    let from_environment =
        |name: &str| std::env::var(name).map_err(|_| "the environment has no such variable");
    let passwords = [
        ("password", section.text("password")?),
        ("password_file", section.parsed("password_file", from_file)?),
        ("password_env", section.parsed("password_env", from_environment)?),
    ];
    for (key, password) in passwords.into_iter().filter_map(|(key, password)| Some((key, password?))) {
        if broker.password.replace(password.into()).is_some() {
            return Err(section.fault(key, "the source has a password already"));
        }
    }
    if section.text("username")?.and_then(|name| broker.username.replace(Secret::from(name))).is_some() {
        return Err(section.fault("username", "the URL has one already"));
    }
    Ok(())
}
