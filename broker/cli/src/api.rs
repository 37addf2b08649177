//! A client of the management API, Warren's or RabbitMQ's, whose errors say what to do next.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::*;
use clap::Args;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{Request, Response, StatusCode};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body};
use url::{Host, Url};

use crate::printable;

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Until an answer begins. A frozen node still accepts connections.
const ANSWER_TIME: Duration = Duration::from_secs(120);
/// Where Debian, Alpine and others keep the system's authorities.
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

#[derive(Args, Clone)]
pub struct Target {
    /// The HTTP address of any node
    #[arg(long, env = "WARREN_URL", default_value = "http://127.0.0.1:15672", global = true, hide_env_values = true)]
    pub url: String,

    /// Who to log in as [default: the user in --url, or WARREN_DEFAULT_USER, or guest]
    #[arg(long, env = "WARREN_USER", value_name = "NAME", global = true)]
    pub user: Option<String>,

    /// Prefer the variable, since other users can see flags
    #[arg(long, env = "WARREN_PASSWORD", global = true, hide_env_values = true)]
    pub password: Option<String>,

    /// The authorities to trust for https, as PEM [default: the system's]
    #[arg(long, env = "WARREN_CA_FILE", value_name = "FILE", global = true)]
    pub ca_file: Option<PathBuf>,
}

/// What errors tell the user to check.
pub struct Flags {
    pub url: &'static str,
    pub login: &'static str,
    pub ca_file: &'static str,
}

pub struct Api {
    agent: Agent,
    flags: Flags,
    /// Without the login.
    pub url: Url,
    pub user: String,
    pub password: String,
    pub ca_file: Option<PathBuf>,
}

/// A path below `/api`, from names that may hold any character.
pub fn path(parts: &[&str]) -> String {
    parts.iter().map(|part| encoded(part)).collect::<Vec<_>>().join("/")
}

pub fn encoded(text: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl Api {
    /// For Warren. On a node, the login may come from the variables that name its first administrator.
    pub fn new(target: Target) -> anyhow::Result<Self> {
        let flags = Flags { url: "--url", login: "--user and WARREN_PASSWORD", ca_file: "--ca-file" };
        let default_login = ["WARREN_DEFAULT_USER", "WARREN_DEFAULT_PASS"].map(|name| std::env::var(name).ok());
        Self::build(target, default_login, flags)
    }

    /// For another broker, which must never be sent Warren's login.
    pub fn foreign(url: String, ca_file: Option<PathBuf>, flags: Flags) -> anyhow::Result<Self> {
        Self::build(Target { url, user: None, password: None, ca_file }, [None, None], flags)
    }

    fn build(target: Target, [user, password]: [Option<String>; 2], flags: Flags) -> anyhow::Result<Self> {
        let url = Url::parse(&target.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.with_context(|| format!("{} must look like http://127.0.0.1:15672", flags.url))?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = Some(url.username()).filter(|user| !user.is_empty()).map(decoded);
        let user = target.user.or(in_url).or(user).unwrap_or("guest".into());
        let password = target.password.or(url.password().map(decoded)).or(password).unwrap_or("guest".into());
        url.set_username("").and_then(|()| url.set_password(None)).ok();

        let mut config = Agent::config_builder().http_status_as_error(false);
        config = config.timeout_connect(Some(CONNECT_TIME)).timeout_recv_response(Some(ANSWER_TIME));
        // Docker puts the host's proxy into every container, where it would fail the health check and see the login.
        if is_loopback(&url) {
            config = config.proxy(None);
        }
        let ca_file = (url.scheme() == "https").then(|| target.ca_file.unwrap_or(SYSTEM_AUTHORITIES.into()));
        if let Some(file) = &ca_file {
            let tls = trusting(file).with_context(|| format!("cannot use {} ({})", file.display(), flags.ca_file))?;
            config = config.tls_config(tls);
        }
        Ok(Self { agent: config.max_redirects(0).build().into(), flags, url, user, password, ca_file })
    }

    fn request(&self, method: &str, path: &str, body: &[u8]) -> anyhow::Result<Response<Body>> {
        let login = BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password));
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/{path}", self.url.as_str().trim_end_matches('/')))
            .header("Authorization", format!("Basic {login}"))
            .header("Content-Type", "application/json");
        let sent =
            if body.is_empty() { self.agent.run(request.body(())?) } else { self.agent.run(request.body(body)?) };
        sent.map_err(|error| {
            anyhow!("cannot reach {}: {error}; is a node running there? {} names another", self.url, self.flags.url)
        })
    }

    /// The body of a successful answer.
    pub fn open(&self, method: &str, path: &str, body: &[u8]) -> anyhow::Result<impl Read + use<>> {
        let mut response = self.request(method, &format!("api/{path}"), body)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body().into_reader());
        }
        let answer: Value = response.body_mut().read_json().unwrap_or_default();
        let reason = printable(answer["reason"].as_str().unwrap_or(status.as_str()));
        match status {
            StatusCode::UNAUTHORIZED => {
                bail!("user {:?} was refused: {reason}; check {}", self.user, self.flags.login)
            }
            StatusCode::NOT_FOUND if reason == "Not Found" => {
                let what = percent_decode_str(path.split('?').next().unwrap_or_default()).decode_utf8_lossy();
                bail!("there is no {what:?}; check the name and --vhost")
            }
            StatusCode::SERVICE_UNAVAILABLE => bail!("{reason}; try another node, or see `warren nodes`"),
            _ => bail!("{reason}"),
        }
    }

    /// Null if the answer is empty.
    pub fn call(&self, method: &str, path: &str, body: &[u8]) -> anyhow::Result<Value> {
        let mut answer = Vec::new();
        self.open(method, path, body)?.read_to_end(&mut answer).context("the answer broke off")?;
        let parse = || serde_json::from_slice(&answer).with_context(|| format!("{} is no management API", self.url));
        if answer.is_empty() { Ok(Value::Null) } else { parse() }
    }

    pub fn get(&self, path: &str) -> anyhow::Result<Value> {
        self.call("GET", path, &[])
    }

    pub fn send(&self, method: &str, path: &str, body: &Value) -> anyhow::Result<Value> {
        self.call(method, path, body.to_string().as_bytes())
    }

    pub(crate) fn check_ready(&self) -> anyhow::Result<()> {
        let mut response = self.request("GET", "readyz", &[])?;
        ensure!(response.status().is_success(), "{}", response.body_mut().read_to_string()?.trim());
        Ok(())
    }
}

fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

#[expect(deprecated, reason = "the whole binary uses ring")]
fn trusting(ca_file: &Path) -> anyhow::Result<TlsConfig> {
    let certificate = |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
    let roots: Vec<_> = parse_pem(&std::fs::read(ca_file)?).filter_map(certificate).collect();
    ensure!(!roots.is_empty(), "it holds no certificate in PEM form");
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    Ok(TlsConfig::builder().root_certs(RootCerts::from(roots)).unversioned_rustls_crypto_provider(provider).build())
}
