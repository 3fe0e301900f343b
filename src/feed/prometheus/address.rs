//! Where a Prometheus server is, and how to log in there. Both follow curl.

use std::env;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::Proxy;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::model::InputError;

const BAD_URL: &str = "--prometheus: expected a URL such as http://localhost:9090";
/// It does not quote the header, which may be a secret.
const BAD_HEADER: &str = "--prometheus-header: expected 'Name: value'";

#[derive(Clone)]
pub struct Address {
    /// Without any password.
    pub(super) url: String,
    /// Its host and port.
    pub(super) name: String,
    pub(super) headers: HeaderMap,
    pub(super) proxy: Option<Proxy>,
}

impl Address {
    /// Each of `headers` is `Name: value`.
    pub fn new(url: &str, headers: &[String]) -> Result<Self, InputError> {
        let url = url.trim().trim_end_matches('/');
        let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let uri = url.parse::<Uri>().ok().filter(|uri| uri.query().is_none()).ok_or(BAD_URL)?;
        let scheme =
            uri.scheme_str().filter(|it| matches!(*it, "http" | "https")).ok_or(BAD_URL)?;
        let authority = uri.authority().ok_or(BAD_URL)?.as_str();
        let (login, name) = authority.rsplit_once('@').unwrap_or(("", authority));
        if name.is_empty() {
            return Err(BAD_URL.into());
        }
        let headers = headers.iter().map(|line| header(line).ok_or(BAD_HEADER));
        let mut headers: HeaderMap = headers.collect::<Result<_, _>>()?;
        if !login.is_empty() {
            headers.entry(AUTHORIZATION).or_insert(basic_login(login).ok_or(BAD_URL)?);
        }
        Ok(Self {
            url: format!("{scheme}://{name}{}", uri.path().trim_end_matches('/')),
            name: name.into(),
            headers,
            proxy: proxy_for(&uri)?,
        })
    }
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, secret(value.trim())?))
}

fn basic_login(login: &str) -> Option<HeaderValue> {
    let login = if login.contains(':') { login.into() } else { format!("{login}:") };
    secret(&format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login)))))
}

/// Logs leave such a value out.
fn secret(text: &str) -> Option<HeaderValue> {
    let mut value: HeaderValue = text.parse().ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// ureq would take the first variable that is set, whatever the URL's scheme.
fn proxy_for(uri: &Uri) -> Result<Option<Proxy>, InputError> {
    // It does know `no_proxy`.
    if Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(uri)) {
        return Ok(None);
    }
    let of_scheme: &[_] = match uri.scheme_str() {
        Some("https") => &["https_proxy", "HTTPS_PROXY"],
        _ => &["http_proxy"],
    };
    let mut names = of_scheme.iter().chain(&["all_proxy", "ALL_PROXY"]);
    let set = names.find_map(|name| Some((name, env::var(name).ok().filter(|it| !it.is_empty())?)));
    set.map(|(name, url)| Proxy::new(&url).map_err(|error| format!("{name}: {error}").into()))
        .transpose()
}
