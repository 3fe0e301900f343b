//! A client for the queries of Prometheus's HTTP API.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Read;
use std::time::Duration;

use serde::Deserialize;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::Address;
use crate::formats::prometheus::Series;
use crate::model::display::printable;

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_MIB: u64 = 256;
/// In seconds. A range leaves out its start, and times are rounded to milliseconds.
const MARGIN: f64 = 0.005;
const MAX_WARNINGS: usize = 16;

pub struct Server {
    agent: Agent,
    pub address: Address,
    /// All so far, and those of them that have not been passed on.
    warnings: RefCell<(BTreeSet<String>, Vec<String>)>,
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
    warnings: Option<Vec<String>>,
    /// How a cluster of VictoriaMetrics warns.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

impl Server {
    pub fn new(address: Address) -> Self {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, as the manual says")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
            .root_certs(RootCerts::PlatformVerifier)
            .build();
        let config = Agent::config_builder()
            .timeout_global(Some(QUERY_TIMEOUT))
            .http_status_as_error(false)
            .proxy(address.proxy.clone())
            .tls_config(tls);
        Self { agent: config.build().into(), address, warnings: RefCell::default() }
    }

    pub fn instant(&self, query: &str) -> Result<Vec<Series>, QueryError> {
        self.query(&[("query", query)])
    }

    /// Every sample in the `span` up to `end`, both in seconds.
    pub fn raw(&self, selector: &str, span: f64, end: f64) -> Result<Vec<Series>, QueryError> {
        let query = format!("{selector}[{}ms]", ((span + 2.0 * MARGIN) * 1e3).ceil() as u64);
        self.query(&[("query", &query), ("time", &format!("{:.3}", end + MARGIN))])
    }

    /// Each is given only once.
    pub fn new_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.borrow_mut().1)
    }

    fn query(&self, parameters: &[(&str, &str)]) -> Result<Vec<Series>, QueryError> {
        let failed = |cause: &dyn Display| QueryError {
            server: self.address.name.clone(),
            cause: printable(&cause.to_string()).into(),
        };
        let endpoint = format!("{}/api/v1/query", self.address.url);
        let mut request = self.agent.get(endpoint).query_pairs(parameters.iter().copied());
        for (name, value) in &self.address.headers {
            request = request.header(name, value);
        }
        let mut response = request.call().map_err(|error| failed(&error))?;
        let status = response.status();
        let (mut body, mut bytes) =
            (response.body_mut().as_reader().take(MAX_ANSWER_MIB << 20), Vec::new());
        body.read_to_end(&mut bytes).map_err(|error| failed(&error))?;
        match serde_json::from_slice(&bytes) {
            Ok(Answer { data: Some(data), warnings, is_partial, .. }) => {
                let partial = is_partial.then(|| "some of its nodes did not answer".into());
                warnings.into_iter().flatten().chain(partial).for_each(|it| self.warn(&it));
                Ok(data.result)
            }
            Ok(Answer { error: Some(error), .. }) => Err(failed(&error)),
            _ if !status.is_success() => Err(failed(&status)),
            _ if body.limit() == 0 => {
                Err(failed(&format!("an answer is past the limit of {MAX_ANSWER_MIB} MiB")))
            }
            _ => Err(failed(&"the answer is not that of its API")),
        }
    }

    fn warn(&self, text: &str) {
        let text = format!("Prometheus at {} warns: {:.200}", self.address.name, printable(text));
        let (all, new) = &mut *self.warnings.borrow_mut();
        if all.len() < MAX_WARNINGS && all.insert(text.clone()) {
            new.push(text);
        }
    }
}
