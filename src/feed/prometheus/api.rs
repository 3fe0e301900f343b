//! A client for the queries of Prometheus's HTTP API.

use std::fmt::Display;
use std::io::{BufReader, Read};
use std::time::Duration;

use serde::Deserialize;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::formats::prometheus::Series;
use crate::model::InputError;
use crate::model::display::printable;

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct Server {
    agent: Agent,
    url: String,
    /// Its host and port, without any password.
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("Prometheus at {server}: {cause:.200}")]
pub struct QueryError {
    server: String,
    cause: String,
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

impl Server {
    pub fn new(url: &str) -> Result<Self, InputError> {
        let url = url.trim().trim_end_matches('/');
        let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let name = host_and_port(&url);
        let name = name.ok_or("--prometheus: expected a URL such as http://localhost:9090")?;
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let config = Agent::config_builder()
            .timeout_global(Some(QUERY_TIMEOUT))
            .http_status_as_error(false)
            .tls_config(tls);
        Ok(Self { agent: config.build().into(), url, name })
    }

    pub fn instant(&self, query: &str) -> Result<Vec<Series>, QueryError> {
        self.query(&[("query", query)])
    }

    /// Every sample in the `span` before `end`, both in seconds.
    pub fn raw(&self, selector: &str, span: f64, end: f64) -> Result<Vec<Series>, QueryError> {
        let query = format!("{selector}[{}ms]", (span * 1e3).ceil() as u64);
        self.query(&[("query", &query), ("time", &format!("{end:.3}"))])
    }

    fn query(&self, parameters: &[(&str, &str)]) -> Result<Vec<Series>, QueryError> {
        let failed = |cause: &dyn Display| QueryError {
            server: self.name.clone(),
            cause: printable(&cause.to_string()).into(),
        };
        let endpoint = format!("{}/api/v1/query", self.url);
        let request = self.agent.get(endpoint).query_pairs(parameters.iter().copied());
        let mut response = request.call().map_err(|error| failed(&error))?;
        let status = response.status();
        let body = BufReader::new(response.body_mut().as_reader().take(MAX_ANSWER_BYTES));
        match serde_json::from_reader(body) {
            Ok(Answer { data: Some(data), .. }) => Ok(data.result),
            Ok(Answer { error: Some(error), .. }) => Err(failed(&error)),
            _ if !status.is_success() => Err(failed(&status)),
            Err(error) if error.is_io() => Err(failed(&error)),
            _ => Err(failed(&"the answer is not that of its API")),
        }
    }
}

/// `None` unless `url` is an HTTP or HTTPS address without a query.
fn host_and_port(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let name = uri.authority()?.as_str().rsplit('@').next()?;
    let is_http = matches!(uri.scheme_str(), Some("http" | "https"));
    (is_http && uri.query().is_none() && !name.is_empty()).then(|| name.into())
}
