//! Carries `object_store`'s requests. Its own client takes a body whole, so it could keep to a bandwidth limit
//! only on average.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use ureq::http::{Request, Response, StatusCode, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, SendBody};

use super::Meter;

const TIMEOUT: Duration = Duration::from_secs(30);
/// A body that moves slower than this, in bytes a second, is taken to have stalled.
const SLOWEST: u64 = 4 << 10;
/// The size of the usual largest file.
const LARGEST_ANSWER: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub(super) struct Wire {
    agent: Agent,
    meter: Arc<Meter>,
}

/// A failure of the line or of the server, which may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Outage(String);

/// What a server such as Backblaze's says to `If-None-Match`.
#[derive(Debug, thiserror::Error)]
#[error("the server has no conditional writes")]
pub(super) struct Unconditional;

impl Wire {
    pub fn new(meter: &Arc<Meter>) -> Self {
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent("ripplestream")
            .max_idle_age(Duration::from_secs(300))
            .timeout_resolve(Some(TIMEOUT))
            .timeout_connect(Some(TIMEOUT));
        Self { agent: config.build().into(), meter: meter.clone() }
    }

    fn exchange(&self, request: Request<()>, body: &[u8]) -> Result<Response<Vec<u8>>, ureq::Error> {
        let slowest = match self.meter.limit.load(Relaxed) {
            0 => SLOWEST,
            limit => SLOWEST.min(limit.div_ceil(2)),
        };
        let allowing = |bytes: u64| Some(TIMEOUT + Duration::from_secs(bytes / slowest));
        let headers = |headers: &header::HeaderMap| {
            headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum::<usize>()
        };
        self.meter.pass(headers(request.headers()))?;

        let (mut paced, mut nothing) = (Paced(body, &self.meter), ());
        let has_body = request.headers().contains_key(header::CONTENT_LENGTH);
        let sent = if has_body { SendBody::from_reader(&mut paced) } else { nothing.as_body() };
        let request = request.map(|()| sent);
        let request = self
            .agent
            .configure_request(request)
            .timeout_send_body(allowing(body.len() as u64))
            // What has been sent may still be on its way.
            .timeout_recv_response(allowing(body.len() as u64))
            .timeout_recv_body(allowing(LARGEST_ANSWER));
        let (head, answer) = self.agent.run(request.build())?.into_parts();
        let mut bytes = Vec::new();
        Paced(answer.into_reader(), &self.meter).read_to_end(&mut bytes)?;
        self.meter.pass(headers(&head.headers))?;
        Ok(Response::from_parts(head, bytes))
    }
}

struct Paced<'a, R>(R, &'a Meter);

impl<R: Read> Read for Paced<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.1.stride());
        let count = self.0.read(&mut buffer[..most])?;
        self.1.pass(count).map(|()| count)
    }
}

#[async_trait::async_trait]
impl HttpService for Wire {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let outage = |reason: String| HttpError::new(HttpErrorKind::Request, Outage(reason));
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        if !body.is_empty() || head.method == "PUT" {
            head.headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        let is_conditional = head.headers.contains_key(header::IF_NONE_MATCH);
        match self.exchange(Request::from_parts(head, ()), &body) {
            Ok(answer) if is_conditional && answer.status() == StatusCode::NOT_IMPLEMENTED => {
                Err(HttpError::new(HttpErrorKind::Unknown, Unconditional))
            }
            Ok(answer) if may_pass(&answer) => Err(outage(format!("the server answers {}", answer.status()))),
            Ok(answer) => Ok(answer.map(Into::into)),
            Err(error @ (ureq::Error::Tls(_) | ureq::Error::Rustls(_) | ureq::Error::BadUri(_))) => {
                Err(HttpError::new(HttpErrorKind::Unknown, error))
            }
            Err(ureq::Error::Io(error)) if error.to_string().contains("invalid peer certificate") => {
                Err(HttpError::new(HttpErrorKind::Unknown, error))
            }
            Err(error) => Err(outage(error.to_string())),
        }
    }
}

/// A conflict is another write under way, which may yet fail. `object_store` would take it for a file that exists.
fn may_pass(answer: &Response<Vec<u8>>) -> bool {
    match answer.status().as_u16() {
        400 => String::from_utf8_lossy(answer.body()).contains("<Code>RequestTimeout</Code>"),
        status => matches!(status, 408 | 409 | 429 | 500 | 502..=504),
    }
}

impl HttpConnector for Wire {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
