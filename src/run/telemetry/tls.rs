//! The server's certificate, and what it lets clients negotiate.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{self, ServerConfig, SupportedCipherSuite};

use crate::cluster::text::printable;

const MAX_PEM_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, std::io::Error),
    #[error("{0} holds no {1} in PEM form")]
    Parse(PathBuf, &'static str),
    #[error("cannot serve {} with the key {}: {}", .0.certificate.display(), .0.key.display(), .1)]
    Pair(Files, rustls::Error),
    #[error("--tls-curve-preferences names no supported curve; there are 23 (P-256), 24 (P-384) and 29 (X25519)")]
    Curves,
    #[error("cannot make a certificate: {0}")]
    Generate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Configure(#[from] rustls::Error),
}

pub(crate) struct Settings {
    /// Without them, a self-signed certificate that exists only in memory.
    pub files: Option<Files>,
    pub requires_tls13: bool,
    /// By IANA name; empty for all. As in Go, they do not narrow TLS 1.3.
    pub cipher_suites: Vec<String>,
    /// By IANA number; empty for all.
    pub curves: Vec<u16>,
}

#[derive(Clone, Debug)]
pub(crate) struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[allow(deprecated, reason = "ring is kube's provider, and one is enough; this can go when kube changes it")]
pub(crate) fn provider() -> CryptoProvider {
    let mut provider = rustls::crypto::ring::default_provider();
    // A handshake with it takes milliseconds, and each eviction waits for one with the guard.
    provider.kx_groups.sort_by_key(|group| group.name() == rustls::NamedGroup::secp384r1);
    provider
}

impl Settings {
    pub(crate) fn configure(&self) -> Result<ServerConfig, Error> {
        let mut provider = provider();
        provider.cipher_suites.retain(|suite| self.allows(suite));
        provider.kx_groups.retain(|group| self.curves.is_empty() || self.curves.contains(&group.name().into()));
        if provider.kx_groups.is_empty() {
            return Err(Error::Curves);
        }
        let has_tls12 = provider.cipher_suites.iter().any(|suite| suite.tls13().is_none());
        let provider = Arc::new(provider);
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(if has_tls12 { rustls::ALL_VERSIONS } else { ONLY_TLS13 })?
            .with_no_client_auth();
        let Some(files) = self.files.clone() else {
            let identity = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
            let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
            return Ok(builder.with_single_cert(vec![identity.cert.der().clone()], key.into())?);
        };
        let last_good = Mutex::new((files.load(&provider)?, false));
        Ok(builder.with_cert_resolver(Arc::new(Rotating { files, provider, last_good })))
    }

    fn allows(&self, suite: &SupportedCipherSuite) -> bool {
        let name = suite.suite().as_str().unwrap_or_default();
        // Go also knows the ChaCha20 suites without the name of their hash.
        let is_named = |given: &String| given == name || format!("{given}_SHA256") == name;
        let is_listed = self.cipher_suites.is_empty() || self.cipher_suites.iter().any(is_named);
        suite.tls13().is_some() || (!self.requires_tls13 && is_listed)
    }
}

static ONLY_TLS13: &[&rustls::SupportedProtocolVersion] = &[&TLS13];

impl Files {
    fn load(&self, provider: &CryptoProvider) -> Result<Arc<CertifiedKey>, Error> {
        let chain = certificates(&self.certificate, &read(&self.certificate)?)?;
        // The parser's own error could quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?)
            .map_err(|_| Error::Parse(self.key.clone(), "unencrypted private key"))?;
        CertifiedKey::from_der(chain, key, provider).map(Arc::new).map_err(|error| Error::Pair(self.clone(), error))
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut pem = Vec::new();
    let reading = File::open(path).and_then(|file| file.take(MAX_PEM_BYTES).read_to_end(&mut pem));
    reading.map(|_| pem).map_err(|error| Error::Read(path.to_owned(), error))
}

/// Fails unless the file has at least one certificate.
pub(super) fn certificates(path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| Error::Parse(path.to_owned(), "certificate"))
}

/// Reads the files for each connection, of which there are a few a minute, so that a renewed certificate is served.
#[derive(Debug)]
struct Rotating {
    files: Files,
    provider: Arc<CryptoProvider>,
    /// The last pair that could be loaded, and whether a warning about the files has been given since.
    last_good: Mutex<(Arc<CertifiedKey>, bool)>,
}

impl ResolvesServerCert for Rotating {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let loaded = self.files.load(&self.provider);
        let (pair, has_warned) = &mut *self.last_good.lock().unwrap_or_else(PoisonError::into_inner);
        match loaded {
            Ok(new) => {
                *pair = new;
                *has_warned = false;
            }
            Err(_) if *has_warned => {}
            Err(error) => {
                tracing::warn!("{}; the last good certificate stays in use", printable(&error));
                *has_warned = true;
            }
        }
        Some(pair.clone())
    }
}
