//! The settings that concern clients: their limits, and TLS.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use rustix::process::{Resource, getrlimit};
use warren_amqp::Options;
use warren_tls::{Clients, Files, LoginFrom, Tls};

use crate::settings::{address, size};

const CONNECTIONS_MAX_DEFAULT: u64 = 100_000;
/// File descriptors that AMQP clients leave to the store, the peers and HTTP, or half of them if that is fewer.
const RESERVED_FILES: u64 = 2048;

#[derive(Args)]
pub struct ClientSettings {
    /// The largest message body, up to 128MiB; set it on all nodes alike
    #[arg(long, env = "WARREN_MAX_MESSAGE_SIZE", value_name = "SIZE", default_value = "16MiB")]
    #[arg(value_parser = message_size)]
    pub max_message_size: u64,

    /// AMQP connections to this node [default: 100000, or what the limit on open files allows]
    #[arg(long, env = "WARREN_MAX_CONNECTIONS", value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub max_connections: Option<u64>,

    /// How long a new client has to log in and open a virtual host
    #[arg(long, env = "WARREN_HANDSHAKE_TIMEOUT_MS", value_name = "MS", default_value_t = 10_000)]
    #[arg(value_parser = value_parser!(u64).range(100..=600_000))]
    pub handshake_timeout_ms: u64,

    /// The heartbeat interval that is proposed to clients; 0 proposes none
    #[arg(long, env = "WARREN_HEARTBEAT", value_name = "SECONDS", default_value_t = 60)]
    pub heartbeat: u16,

    /// Admit guest from other hosts too; its password is public, so this is for demonstrations only
    #[arg(long, env = "WARREN_GUEST_FROM_ANYWHERE")]
    pub guest_from_anywhere: bool,
}

#[derive(Args)]
pub struct TlsSettings {
    /// Where AMQP clients connect with TLS, usually on port 5671
    #[arg(long, env = "WARREN_AMQPS_LISTEN", value_name = "ADDR", value_delimiter = ',', value_parser = address)]
    pub amqps_listen: Vec<String>,

    /// Where the management API and the web UI are served with TLS, usually on port 15671
    #[arg(long, env = "WARREN_HTTPS_LISTEN", value_name = "ADDR", value_delimiter = ',', value_parser = address)]
    pub https_listen: Vec<String>,

    /// This node's certificate and any intermediate ones, as PEM; read again when it changes
    #[arg(long, env = "WARREN_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's private key, as PEM
    #[arg(long, env = "WARREN_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,

    /// Require of AMQP clients a certificate from one of these authorities, as PEM
    #[arg(long, env = "WARREN_TLS_CLIENT_CA", value_name = "FILE")]
    pub tls_client_ca: Option<PathBuf>,

    /// Also admit AMQP clients that have no certificate
    #[arg(long, env = "WARREN_TLS_CLIENT_OPTIONAL")]
    pub tls_client_optional: bool,

    /// Let a client certificate log in (EXTERNAL) as the user that this part of its subject names
    #[arg(long, env = "WARREN_TLS_LOGIN_FROM", value_name = "PART")]
    pub tls_login_from: Option<SubjectPart>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SubjectPart {
    CommonName,
    DistinguishedName,
}

fn message_size(text: &str) -> Result<u64, String> {
    match size(text)? {
        bytes @ 1..=Options::MESSAGE_BYTES_CEILING => Ok(bytes),
        _ => Err(format!("{text:?} is not between 1 byte and {}MiB", Options::MESSAGE_BYTES_CEILING >> 20)),
    }
}

impl ClientSettings {
    pub fn amqp_options(&self) -> anyhow::Result<Options> {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let possible = (files - RESERVED_FILES.min(files / 2)).saturating_sub(Options::SPARE_SOCKETS as u64).max(1);
        let connections_max = self.max_connections.unwrap_or(CONNECTIONS_MAX_DEFAULT.min(possible));
        ensure!(
            connections_max <= possible,
            "--max-connections is {connections_max}, but the limit of {files} open files allows {possible}: raise it \
             with `ulimit -n` or LimitNOFILE"
        );
        Ok(Options {
            message_bytes_max: self.max_message_size,
            connections_max: usize::try_from(connections_max)?,
            handshake_time: Duration::from_millis(self.handshake_timeout_ms),
            heartbeat_seconds: self.heartbeat,
            guest_from_anywhere: self.guest_from_anywhere,
        })
    }
}

impl TlsSettings {
    /// For AMQP and for HTTP, which asks for no client certificate. `None` if no port has TLS.
    pub fn load(&self) -> anyhow::Result<Option<(Tls, Tls)>> {
        ensure!(
            self.tls_client_ca.is_some() || (!self.tls_client_optional && self.tls_login_from.is_none()),
            "--tls-client-optional and --tls-login-from need --tls-client-ca"
        );
        ensure!(self.tls_client_ca.is_none() || !self.amqps_listen.is_empty(), "--tls-client-ca needs --amqps-listen");
        let has_port = !self.amqps_listen.is_empty() || !self.https_listen.is_empty();
        let files = match (has_port, self.tls_cert.clone(), self.tls_key.clone()) {
            (true, Some(certificate), Some(key)) => Files { certificate, key, clients: None },
            (true, ..) => bail!("--amqps-listen and --https-listen need --tls-cert and --tls-key"),
            (false, None, None) => return Ok(None),
            (false, ..) => bail!("--tls-cert and --tls-key need --amqps-listen or --https-listen"),
        };
        let login_from = self.tls_login_from.map(|part| match part {
            SubjectPart::CommonName => LoginFrom::CommonName,
            SubjectPart::DistinguishedName => LoginFrom::DistinguishedName,
        });
        let is_optional = self.tls_client_optional;
        let clients = self.tls_client_ca.clone().map(|authorities| Clients { authorities, is_optional, login_from });
        Ok(Some((Tls::load(Files { clients, ..files.clone() })?, Tls::load(files)?)))
    }
}
