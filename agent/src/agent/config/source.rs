//! One `[[source]]`.

use std::path::PathBuf;

use ripplestream_brokers::{Broker, Protocol, Secret};
use ripplestream_settings::{Result, Section, items, resolve, spelled};
use ripplestream_store::check_stream;

use super::bounds;
use crate::IngestOptions;
use crate::agent::limits::{Limits, Measurement};
use crate::cli::settings::{self, Group};
use crate::message::Clock;

const KINDS: [&str; 4] = ["url", "folder", "camera", "embedded"];
/// The flags of `ingest` that describe one input, or that a source says in its own way.
const UNSUITED: [&str; 4] = ["error", "start", "annotations", "share_with"];
const FOR_MESSAGES: [&str; 2] = ["missing", "summary"];

#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// What logs, metrics and the agent's own files call it. It has no secrets.
    pub name: String,
    pub origin: Origin,
    pub limits: Limits,
    pub clock: Clock,
    pub options: IngestOptions,
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Broker {
        broker: Box<Broker>,
        filter: String,
        /// Its `client_id`.
        client: Option<String>,
    },
    Folder(PathBuf),
    /// Its stream is in the options.
    #[cfg(feature = "video")]
    Camera(Secret),
    Embedded,
}

impl Source {
    /// Adds what a section describes: one source, or one for each of its topics.
    pub(super) fn read(mut section: Section, sources: &mut Vec<Self>) -> Result<()> {
        let kinds: Vec<&str> = KINDS.into_iter().filter(|key| section.has(key)).collect();
        let kind = match kinds[..] {
            [kind] => kind,
            [] => {
                return Err(
                    section.fault("url", "it is missing; a source has a `url`, a `folder` or a `camera`")
                );
            }
            [first, second, ..] => {
                return Err(section
                    .fault(second, format!("this source has `{first}` already; start another [[source]]")));
            }
        };
        let mut options = ingest_options(&mut section, kind)?;
        let (mut limits, mut clock) = (Limits::default(), Clock::default());
        if kind != "camera" {
            limits = read_limits(&mut section)?;
        }
        if kind == "folder" || kind == "camera" {
            options.stream = section.parsed("stream", |name| check_stream(name).map(|()| name.into()))?;
            read_cluster(&mut section, &mut options)?;
        } else {
            clock =
                Clock { field: section.text("time_field")?, unit: section.parsed("time_unit", str::parse)? };
        }
        let origins = match kind {
            "url" => subscriptions(&mut section)?,
            "folder" => {
                let check = |glob: &str| globset::Glob::new(glob).map(drop);
                options.include = section.texts("include")?;
                options
                    .include
                    .iter()
                    .try_for_each(|glob| check(glob))
                    .map_err(|it| section.fault("include", it))?;
                let folder = section.path("folder")?.unwrap_or_default();
                vec![(format!("folder {}", folder.display()), Origin::Folder(folder))]
            }
            "camera" => vec![camera(&mut section, &options)?],
            _ if section.flag("embedded")? == Some(true) => vec![("embedded".into(), Origin::Embedded)],
            _ => return Err(section.fault(kind, "give true, or leave the source out")),
        };
        section.finish(&format!("in a source with `{kind}`"))?;
        if origins.is_empty() {
            return Err(section.fault("topic", "it is missing; say which topics to read"));
        }
        for (mut name, origin) in origins {
            if !options.include.is_empty() {
                name = format!("{name} {}", options.include.join(" "));
            }
            if sources.iter().any(|other| other.name == name || other.is_same_client(&origin)) {
                return Err(
                    section.fault(kind, "an earlier source reads the same, or has the same `client_id`")
                );
            }
            sources.push(Self {
                name,
                origin,
                limits: limits.clone(),
                clock: clock.clone(),
                options: options.clone(),
            });
        }
        Ok(())
    }

    fn is_same_client(&self, other: &Origin) -> bool {
        match (&self.origin, other) {
            (Origin::Broker { broker, client, .. }, Origin::Broker { broker: theirs, client: name, .. }) => {
                client.is_some() && client == name && broker.to_string() == theirs.to_string()
            }
            _ => false,
        }
    }
}

fn read_limits(section: &mut Section) -> Result<Limits> {
    let (error, least, most) = (
        bounds::read(section, "error")?,
        bounds::read(section, "min_error")?,
        bounds::read(section, "max_error")?,
    );
    for (key, limit) in [("min_error", &least), ("max_error", &most)] {
        let named = limit.named.iter().map(|(name, bound)| (Measurement::among(name, &[""; 0]), *bound));
        for (field, bound) in
            named.chain(limit.bare.map(|bound| (Measurement { name: "value", is_main: true }, bound)))
        {
            let own = error.of(field).or(error.bare).unwrap_or_default();
            let (tight, loose, side) =
                if key == "min_error" { (bound, own, "most") } else { (own, bound, "least") };
            if !tight.is_within(loose) && (field.name != "*" || error.names("*").is_some()) {
                let fault = format!(
                    "{bound} must be at {side} the `error`, {own}, and a percentage only if that is one"
                );
                return Err(section.fault(key, fault));
            }
        }
    }
    Ok(Limits { error, least, most })
}

/// The keys that are flags of `ingest`, read by the code that reads those.
fn ingest_options(section: &mut Section, kind: &str) -> Result<IngestOptions> {
    let keys = match kind {
        "folder" => [settings::keys(Group::Series), settings::keys(Group::Video)].concat(),
        "camera" => settings::keys(Group::Video),
        _ => FOR_MESSAGES.map(String::from).into(),
    };
    let (folder, mut flags) = (section.folder(), Vec::new());
    for key in keys.iter().filter(|key| !UNSUITED.contains(&key.as_str())) {
        section.get(key, |value| {
            let flag = format!("--{}", key.replace('_', "-"));
            for item in items(value) {
                match item.as_bool() {
                    Some(is_set) => flags.extend(is_set.then(|| flag.clone())),
                    None if key == "detector" => {
                        let model = resolve(folder, &spelled(item)?)?;
                        model.metadata().map_err(|error| format!("{}: {error}", model.display()))?;
                        flags.push(format!("{flag}={}", model.display()));
                    }
                    None => flags.push(format!("{flag}={}", spelled(item)?)),
                }
            }
            settings::parse(&flags).map(drop)
        })?;
    }
    let keep_exact = section.flag("keep_exact")?.unwrap_or(false);
    Ok(settings::parse(&flags).map_err(|fault| section.fault(kind, fault))?.keeping_exact(keep_exact))
}

#[cfg(feature = "cluster")]
fn read_cluster(section: &mut Section, options: &mut IngestOptions) -> Result<()> {
    use crate::cluster::{Plan, Policy, Server};
    let (folder, video) = (section.folder(), &mut options.video);
    video.cluster = section.parsed("cluster", |url| Server::parse_in(url, folder))?;
    for path in section.texts("policy")? {
        let path = resolve(folder, &path).map_err(|fault| section.fault("policy", fault))?;
        video.policies.extend(Policy::load(path).map_err(|fault| section.fault("policy", fault))?);
    }
    video.plan = section.path("plan")?.map(Plan::load).transpose().map_err(|it| section.fault("plan", it))?;
    video.trust_workers = section.flag("trust_workers")?.unwrap_or(false);
    match ["policy", "plan", "trust_workers"]
        .into_iter()
        .find(|key| section.has(key) && video.cluster.is_none())
    {
        Some(key) => Err(section.fault(key, "it needs `cluster`")),
        None => Ok(()),
    }
}

#[cfg(not(feature = "cluster"))]
fn read_cluster(section: &mut Section, _: &mut IngestOptions) -> Result<()> {
    match section.has("cluster") {
        true => Err(section.fault("cluster", "this build lacks the cargo feature `cluster`")),
        false => Ok(()),
    }
}

fn subscriptions(section: &mut Section) -> Result<Vec<(String, Origin)>> {
    let parse = |url: &str| {
        let hint = if Protocol::of(url).is_none() { "; a camera's URL goes under `camera`" } else { "" };
        url.parse::<Broker>().map_err(|fault| format!("{fault}{hint}"))
    };
    let mut broker = section.parsed("url", parse)?.ok_or_else(|| section.fault("url", "it is missing"))?;
    let (filters, client) = (section.texts("topic")?, section.text("client_id")?);
    filters
        .iter()
        .try_for_each(|it| broker.protocol().check_filter(it))
        .map_err(|it| section.fault("topic", it))?;
    let is_plain = |name: &String| {
        name.len() <= 128 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    if client.as_ref().is_some_and(|client| !is_plain(client) || filters.len() > 1) {
        return Err(
            section.fault("client_id", "give up to 128 letters, digits, '_' and '-', and only one `topic`")
        );
    }
    read_credentials(section, &mut broker)?;
    let subscription = |filter: String| {
        let name = format!("{broker} {filter}");
        (name, Origin::Broker { broker: Box::new(broker.clone()), filter, client: client.clone() })
    };
    Ok(filters.into_iter().map(subscription).collect())
}

fn read_credentials(section: &mut Section, broker: &mut Broker) -> Result<()> {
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
    if broker.protocol() != Protocol::Nats && broker.password.is_some() && broker.username.is_none() {
        return Err(section.fault("username", "it is missing, and a password needs one"));
    }
    if broker.protocol() == Protocol::Kafka {
        broker.mechanism = section.parsed("sasl_mechanism", settings::mechanism)?;
    }

    let keys = ["ca_file", "cert_file", "key_file"];
    let files = [section.path(keys[0])?, section.path(keys[1])?, section.path(keys[2])?];
    let Some(first) = keys.into_iter().find(|key| section.has(key)) else { return Ok(()) };
    let plain = "the URL asks for no TLS; start it with mqtts://, kafkas:// or natss://";
    let tls = broker.tls.as_mut().ok_or_else(|| section.fault(first, plain))?;
    let [ca, certificate, key] = files;
    if certificate.is_some() != key.is_some() {
        let lone = if key.is_some() { "key_file" } else { "cert_file" };
        return Err(section.fault(lone, "`cert_file` and `key_file` go together"));
    }
    tls.ca = ca;
    tls.check().map_err(|fault| section.fault(first, fault))?;
    tls.identity = certificate.zip(key);
    tls.check().map_err(|fault| section.fault("cert_file", fault))
}

#[cfg(feature = "video")]
fn camera(section: &mut Section, options: &IngestOptions) -> Result<(String, Origin)> {
    let url = section.parsed("camera", |url| match url.trim().split_once("://") {
        Some((scheme, _)) if scheme != "file" && Protocol::of(url).is_none() => Ok(url.trim().to_owned()),
        _ => Err("give the URL of a live stream, such as rtsp://host/path; recordings go in a `folder`"),
    })?;
    let stream = options
        .stream
        .as_ref()
        .ok_or_else(|| section.fault("stream", "it is missing; name the camera's stream"))?;
    Ok((format!("camera {stream}"), Origin::Camera(url.unwrap_or_default().into())))
}

#[cfg(not(feature = "video"))]
fn camera(section: &mut Section, _: &IngestOptions) -> Result<(String, Origin)> {
    Err(section.fault("camera", "this build lacks the cargo feature `video`"))
}
