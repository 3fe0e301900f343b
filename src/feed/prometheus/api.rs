//! Prometheus's HTTP API, as far as it is used.

use std::io::BufReader;
use std::time::Duration;

use serde::Deserialize;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::formats::prometheus::Series;
use crate::model::display::printable;

const TIME_LIMIT: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: u64 = 256 << 20;

pub struct Server {
    agent: Agent,
    url: String,
    /// Without any password.
    pub name: String,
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
    pub fn at(url: &str) -> Result<Self, String> {
        let url = url.trim().trim_end_matches('/');
        let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let uri = url.parse::<Uri>().ok().filter(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none()
        });
        let place = uri
            .as_ref()
            .and_then(|uri| uri.authority()?.as_str().rsplit('@').next())
            .filter(|place| !place.is_empty());
        let name =
            place.ok_or("--prometheus: expected a URL such as http://localhost:9090")?.into();
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let config = Agent::config_builder()
            .timeout_global(Some(TIME_LIMIT))
            .http_status_as_error(false)
            .tls_config(tls);
        Ok(Self { agent: config.build().into(), url, name })
    }

    pub fn instant(&self, query: &str) -> Result<Vec<Series>, String> {
        self.ask(&[("query", query)])
    }

    /// Every sample in the `span` before `end`, both in seconds.
    pub fn raw(&self, selector: &str, span: f64, end: f64) -> Result<Vec<Series>, String> {
        let query = format!("{selector}[{}ms]", (span * 1e3).ceil() as u64);
        self.ask(&[("query", &query), ("time", &format!("{end:.3}"))])
    }

    fn ask(&self, parameters: &[(&str, &str)]) -> Result<Vec<Series>, String> {
        let fault = |cause: &dyn std::fmt::Display| {
            format!("Prometheus at {}: {:.200}", self.name, printable(&cause.to_string()))
        };
        let request = self
            .agent
            .get(format!("{}/api/v1/query", self.url))
            .query_pairs(parameters.iter().copied());
        let mut response = request.call().map_err(|error| fault(&error))?;
        let status = response.status();
        let body =
            BufReader::new(std::io::Read::take(response.body_mut().as_reader(), LARGEST_ANSWER));
        match serde_json::from_reader(body) {
            Ok(Answer { data: Some(data), .. }) => Ok(data.result),
            Ok(Answer { error: Some(error), .. }) => Err(fault(&error)),
            _ if !status.is_success() => Err(fault(&status)),
            Err(error) if error.is_io() => Err(fault(&error)),
            _ => Err(fault(&"the answer is not that of its API")),
        }
    }
}
