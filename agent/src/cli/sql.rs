use std::io::{self, ErrorKind};
use std::path::PathBuf;

use clap::Args;
use ripplestream_errors::{At, Error, Result};
use ripplestream_postgres::{ServeOptions, Server};
use ripplestream_sql::{Catalog, Options, OutputOptions, Query};
use ripplestream_streams::output::refuse_inside;
use ripplestream_streams::text::count;
use serde_json::json;

use super::flags::Flags;
use super::service::Service;
use super::terminal::{Reply, Terminal};
use crate::sql::open;

#[derive(Args)]
pub(super) struct Sql {
    /// The store's folder, or a replica: a directory or s3://BUCKET/PREFIX
    store: PathBuf,
    /// One statement, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// A .csv, .tsv, .jsonl or .parquet file, or - for CSV on standard output [default: a table on standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    writing: Flags<OutputOptions>,
    #[command(flatten)]
    flags: Flags<Options>,
}

#[derive(Args)]
pub(super) struct Serve {
    /// The store's folder, or a replica: a directory or s3://BUCKET/PREFIX
    store: PathBuf,
    #[command(flatten)]
    flags: Flags<ServeOptions>,
}

impl Sql {
    pub fn run(self, wants_json: bool, terminal: &Terminal) -> Result<Reply> {
        let (mut writing, options) = (self.writing.options()?, self.flags.options()?);
        let text = match self.query.as_str() {
            "-" => io::read_to_string(io::stdin()).at("standard input".as_ref())?,
            _ => self.query,
        };
        let query = Query::new(text.trim_start_matches('\u{feff}'))?;
        let file = self.output.as_deref().filter(|path| *path != "-");
        if let Some(file) = file {
            refuse_inside(&self.store, file)?;
        } else if wants_json {
            writing.format = writing.format.or(Some(ripplestream_series::Format::JsonLines));
        }
        let terminal = terminal.catching_signals()?;
        let answer =
            query.run(&Catalog::of_replica(&mut open(&self.store)?, terminal)?, &options, terminal)?;
        let written = match (file, &self.output, writing.format) {
            (Some(file), ..) => {
                let rows = answer.write(file, &writing, terminal)?;
                let text = format!("wrote {} to {}", count(rows, "row"), file.display());
                return Ok(Reply::new(text, &json!({ "path": file, "items": rows })));
            }
            (None, None, None) => answer.print(&mut io::stdout().lock(), terminal),
            (None, ..) => answer.write("-".as_ref(), &writing, terminal),
        };
        match written {
            // A reader that has seen enough, such as `head`, is no failure.
            Err(Error::Io { source, .. }) if source.kind() == ErrorKind::BrokenPipe => {}
            outcome => _ = outcome?,
        }
        Ok(Reply::new(String::new(), &()))
    }
}

impl Serve {
    pub fn run(self, wants_json: bool, terminal: &Terminal) -> Result<Reply> {
        let server = Server::bind(open(&self.store)?, &self.flags.options()?, terminal)?;
        let service = Service::start(wants_json)?;
        let address = server.address();
        let text = format!("listening on {address}; try: psql -h {} -p {}", address.ip(), address.port());
        terminal.report(&Reply::new(text, &json!({ "address": address })));
        server.run(&service).map(|()| Reply::new(String::new(), &()))
    }
}
