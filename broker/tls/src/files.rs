//! From PEM files to a server configuration.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{InconsistentKeys, RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::LoginFrom;

#[derive(Clone, Debug)]
pub struct Files {
    /// The server's certificate, then any intermediate ones.
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Without it, clients are not asked for certificates.
    pub clients: Option<Clients>,
}

#[derive(Clone, Debug)]
pub struct Clients {
    pub authorities: PathBuf,
    /// Admits a client that has no certificate. One that has is verified all the same.
    pub is_optional: bool,
    /// Without it, a certificate is no login.
    pub login_from: Option<LoginFrom>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {} for TLS: {reason}", path.display())]
pub struct Error {
    path: PathBuf,
    reason: String,
}

fn fault(path: &Path, reason: impl Display) -> Error {
    Error { path: path.to_owned(), reason: reason.to_string() }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Contents {
    certificate: String,
    key: String,
    authorities: String,
}

impl Files {
    pub(crate) fn read(&self) -> Result<Contents, Error> {
        let authorities = self.clients.as_ref().map(|clients| read(&clients.authorities)).transpose()?;
        let authorities = authorities.unwrap_or_default();
        Ok(Contents { certificate: read(&self.certificate)?, key: read(&self.key)?, authorities })
    }

    pub(crate) fn acceptor(&self, contents: &Contents) -> Result<TlsAcceptor, Error> {
        let verifier = match &self.clients {
            Some(clients) => clients.verifier(&contents.authorities)?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring has cipher suites for the default versions")
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates(&self.certificate, &contents.certificate)?, key(&self.key, &contents.key)?);
        config.map(|config| Arc::new(config).into()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => fault(
                &self.key,
                format_args!("it is not the key of the first certificate in {}", self.certificate.display()),
            ),
            rustls::Error::InvalidCertificate(cause) => fault(&self.certificate, cause),
            other => fault(&self.key, other),
        })
    }
}

impl Clients {
    fn verifier(&self, text: &str) -> Result<Arc<dyn ClientCertVerifier>, Error> {
        let (path, mut roots) = (&self.authorities, RootCertStore::empty());
        for authority in certificates(path, text)? {
            roots.add(authority).map_err(|error| fault(path, error))?;
        }
        let builder = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider());
        let builder = if self.is_optional { builder.allow_unauthenticated() } else { builder };
        builder.build().map_err(|error| fault(path, error))
    }
}

#[expect(deprecated, reason = "it lacks only post-quantum key exchange, and builds with just a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Byte order marks go wherever they are, since a chain is often several files joined.
fn read(path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(|error| fault(path, error))?;
    Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', ""))
}

fn certificates(path: &Path, text: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(chain) if chain.is_empty() => Err(fault(path, "it holds no certificate in PEM form")),
        chain => chain.map_err(|error| fault(path, error)),
    }
}

fn key(path: &Path, text: &str) -> Result<PrivateKeyDer<'static>, Error> {
    PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|error| match error {
        _ if text.contains("ENCRYPTED") => fault(path, "the key has a passphrase; remove it with `openssl pkey`"),
        pem::Error::NoItemsFound => fault(path, "it holds no private key in PEM form"),
        // The parser's own text may quote the file.
        _ => fault(path, "its PEM form is damaged"),
    })
}
