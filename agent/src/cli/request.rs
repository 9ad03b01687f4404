use std::path::{Path, PathBuf};

use clap::Args;
use ripplestream_brokers::matches_stars;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, Replica, Store};
use serde_json::json;

use super::terminal::{Reply, Terminal};
use crate::requests::is_requests;
use crate::{Requests, request, series};

#[derive(Args)]
pub(super) struct Request {
    /// Where the edge pushes to: a folder, or s3://BUCKET/PREFIX
    replica: PathBuf,
    /// The edge's writer name [default: in a folder, the only edge]
    #[arg(long, value_name = "NAME")]
    edge: Option<String>,
    /// The streams that --error, --exact or --reset is for, where * stands for any text [default: all]
    #[arg(long, value_name = "PATTERN")]
    stream: Option<String>,
    /// Ask for this bound from now on
    #[arg(long, value_name = "[FIELD=]E", allow_hyphen_values = true)]
    error: Vec<String>,
    /// Ask the edge to steer its bounds toward this many bytes an hour, or none
    #[arg(long, value_name = "SIZE", conflicts_with = "stream")]
    budget: Option<String>,
    /// Ask for the exact layer of a time range
    #[arg(long, requires_all = ["from", "to"])]
    exact: bool,
    /// The start of that range, in ISO 8601
    #[arg(long, value_name = "TIME", requires = "exact")]
    from: Option<String>,
    /// Its end
    #[arg(long, value_name = "TIME", requires = "exact")]
    to: Option<String>,
    /// First withdraw the earlier requests for --stream, or all
    #[arg(long)]
    reset: bool,
}

impl Request {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let mut replica = Replica::open(&self.replica)?;
        let edge = match &self.edge {
            Some(edge) if !Path::new(replica.name()).is_absolute() => edge.clone(),
            None if !Path::new(replica.name()).is_absolute() => {
                return Err(Error::Usage("name the edge with --edge".into()));
            }
            _ => self.edge_in(&Store::open(replica.name())?, terminal)?,
        };
        let requests = request(&mut replica, &edge, |requests| self.change(requests), terminal)?;
        Ok(Reply::new(
            format!("{edge} is asked for: {requests}"),
            &json!({ "edge": edge, "requests": requests }),
        ))
    }

    fn edge_in(&self, core: &Store, terminal: &Terminal) -> Result<String> {
        let edges: Vec<&str> =
            core.chains().map(|chain| chain.writer()).filter(|name| !is_requests(name)).collect();
        let edge = match (self.edge.as_deref(), &edges[..]) {
            (Some(edge), _) if edges.contains(&edge) => edge,
            (None, [only]) => only,
            (_, []) => return Err(Error::Data("no edge has pushed here yet".into())),
            _ => return Err(Error::Usage(format!("name the edge with --edge: one of {}", edges.join(", ")))),
        };
        let mut streams = core.streams().filter(|stream| stream.chain().writer() == edge);
        if let Some(pattern) =
            self.stream.as_ref().filter(|it| !streams.any(|stream| matches_stars(it, stream.name())))
        {
            terminal.tell(&format!("no stream of {edge} matches {pattern:?} so far"));
        }
        Ok(edge.into())
    }

    fn change(&self, requests: &mut Requests) -> Result<()> {
        let streams = self.stream.as_deref().unwrap_or("*");
        if self.reset {
            requests.reset(self.stream.as_deref());
        }
        for text in &self.error {
            let (field, bound) =
                text.rsplit_once('=').map_or((None, &**text), |(field, bound)| (Some(field.trim()), bound));
            requests.set_error(streams, field, bound.parse::<series::Bound>()?)?;
        }
        if let Some(budget) = &self.budget {
            let bytes = (budget != "none").then(|| crate::units::parse_size(budget.trim_end_matches("/h")));
            requests.set_budget(bytes.transpose()?);
        }
        self.from.iter().zip(&self.to).try_for_each(|(from, to)| requests.add_exact(streams, from, to))
    }
}

/// Lists the bounds under which each stretch of a stream was stored.
pub(super) fn bounds(store: &Path, stream: &str, terminal: &Terminal) -> Result<Reply> {
    let stretches = series::stretches(&terminal.open(store)?, stream)?;
    let text = stretches.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    Ok(Reply::new(text, &json!({ "stretches": stretches })))
}
