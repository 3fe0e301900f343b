//! The HTTP endpoint that Prometheus scrapes. A request reads only the latest frame.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::analysis::RunningTotals;
use crate::formats::prometheus::{MetricNames, exposition};
use crate::model::{Frame, InputError};

/// One more closes the oldest, so that idle connections cannot keep a scraper out.
const MAX_CONNECTIONS: usize = 128;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// How much later than due a frame may be.
const MAX_DELAY: Duration = Duration::from_secs(5);

/// A frame, ready to be scraped.
pub struct Latest {
    frame: Frame,
    totals: RunningTotals,
    names: MetricNames,
    fresh_until: Instant,
    /// Made by the first scrape that wants it.
    page: OnceLock<Bytes>,
}

type Subscription = watch::Receiver<Option<Arc<Latest>>>;

/// Makes each frame the one that is served.
pub struct Publisher {
    latest: watch::Sender<Option<Arc<Latest>>>,
    totals: RunningTotals,
    interval: Duration,
    names: MetricNames,
}

impl Publisher {
    pub fn new(interval: Duration, names: MetricNames) -> Self {
        Self { latest: watch::Sender::new(None), totals: RunningTotals::default(), interval, names }
    }

    pub fn subscribe(&self) -> Subscription {
        self.latest.subscribe()
    }

    pub fn publish(&mut self, frame: Frame) {
        self.totals.add(&frame);
        let latest = Latest {
            frame,
            totals: self.totals.clone(),
            names: self.names,
            fresh_until: Instant::now() + 2 * self.interval + MAX_DELAY,
            page: OnceLock::new(),
        };
        self.latest.send_replace(Some(Arc::new(latest)));
    }
}

/// Reads `HOST:PORT`, `:PORT` for every interface, or a port alone for loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, InputError> {
    let address = match text.trim() {
        port if !port.contains(':') => format!("127.0.0.1:{port}"),
        rest if rest.starts_with(':') => format!("0.0.0.0{rest}"),
        whole => whole.into(),
    };
    let first = address.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or_else(|| "expected an address such as 127.0.0.1:9942, [::]:9942 or :9942".into())
}

/// Never returns, unless the listener cannot be used at all.
pub async fn serve(listener: std::net::TcpListener, latest: Subscription) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Descriptors have run out, or the client has gone already.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(tokio::time::timeout(
            CONNECTION_TIMEOUT,
            serve_connection(stream, latest.clone()),
        )));
        // A request that is already here is answered before a flood can push it out.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection(stream: TcpStream, latest: Subscription) {
    let service = service_fn(|request| {
        let latest = latest.borrow().clone();
        std::future::ready(Ok::<_, Infallible>(respond(&request, latest.as_deref())))
    });
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
    let _ = server.serve_connection(TokioIo::new(stream), service).await;
}

fn respond<B>(request: &Request<B>, latest: Option<&Latest>) -> Response<Full<Bytes>> {
    let fresh = latest.filter(|latest| Instant::now() < latest.fresh_until);
    let (status, body) = match (request.uri().path(), fresh) {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, "only GET\n".into())
        }
        ("/metrics" | "/health", None) => {
            (StatusCode::SERVICE_UNAVAILABLE, "there is no fresh frame\n".into())
        }
        ("/metrics", Some(Latest { frame, totals, names, page, .. })) => (
            StatusCode::OK,
            page.get_or_init(|| exposition(frame, Some(totals), *names).into()).clone(),
        ),
        ("/health", Some(_)) => (StatusCode::OK, "ok\n".into()),
        ("/", _) => (StatusCode::OK, "rocount-top: see /metrics and /health\n".into()),
        _ => (StatusCode::NOT_FOUND, "see /metrics and /health\n".into()),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_frame_that_is_overdue_is_not_served() {
        let frame = Frame::new(SystemTime::now(), Duration::ZERO, "node".into(), Vec::new());
        let (totals, names, page) = Default::default();
        let overdue = Latest { frame, totals, names, page, fresh_until: Instant::now() };
        for path in ["/metrics", "/health"] {
            let request = Request::get(path).body(()).unwrap();
            assert_eq!(respond(&request, Some(&overdue)).status(), StatusCode::SERVICE_UNAVAILABLE);
        }
    }
}
