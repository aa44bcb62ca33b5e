//! How the guard and the API server know each other: by a self-signed certificate, and by a secret path.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::ByteString;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;

use crate::run::telemetry::tls;

/// The `data` of a Secret. Another release of this program may meet it: keys may be added, and none may change.
pub(super) type SecretData = BTreeMap<String, ByteString>;

const FORMAT_VERSION: &str = "1";

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("the system gave no random numbers")]
    Random,
}

/// All replicas have the same.
pub(super) struct Credentials {
    /// As PEM.
    pub certificate: ByteString,
    pub key: Arc<CertifiedKey>,
    /// Of the webhook's URL. Whoever knows it is taken for the API server, so it is never logged.
    pub path: String,
}

impl Credentials {
    /// The certificate does not expire. It is trusted for this one webhook, and replaced by emptying the Secret.
    pub(super) fn generate(host: &str) -> Result<SecretData, Error> {
        // rcgen's default curve is much slower to sign with, and each eviction waits for a signature.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = rcgen::CertificateParams::new([host.to_owned()])?.self_signed(&key)?;
        let mut token = [0; 24];
        tls::provider().secure_random.fill(&mut token).map_err(|_| Error::Random)?;
        let entries = [
            ("formatVersion", FORMAT_VERSION.to_owned()),
            ("host", host.to_owned()),
            ("path", format!("/{:02x}", token.iter().format(""))),
            ("tls.crt", certificate.pem()),
            ("tls.key", key.serialize_pem()),
        ];
        Ok(entries.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value.into_bytes()))).collect())
    }

    /// `None` unless they are whole, and for this host.
    pub(super) fn read(data: &SecretData, host: &str) -> Option<Self> {
        let text = |key: &str| std::str::from_utf8(&data.get(key)?.0).ok();
        let certificate = data.get("tls.crt").filter(|_| text("host") == Some(host))?;
        let chain = vec![CertificateDer::from_pem_slice(&certificate.0).ok()?];
        let key = PrivateKeyDer::from_pem_slice(&data.get("tls.key")?.0).ok()?;
        Some(Self {
            certificate: certificate.clone(),
            key: Arc::new(CertifiedKey::from_der(chain, key, &tls::provider()).ok()?),
            path: text("path").filter(|path| path.len() > 1 && path.starts_with('/'))?.to_owned(),
        })
    }

    /// It takes the same time wherever they differ.
    pub(super) fn has_path(&self, path: &str) -> bool {
        let differences = self.path.bytes().zip(path.bytes()).fold(0, |bits, (ours, theirs)| bits | (ours ^ theirs));
        differences == 0 && self.path.len() == path.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "rebalancer-guard.ops.svc";

    #[test]
    fn the_first_format_version_has_these_keys() {
        let keys = Credentials::generate(HOST).unwrap().into_keys().join("\n");
        assert_eq!(keys, include_str!("../../../tests/data/guard-secret-v1.txt").trim_end());
    }

    #[test]
    fn only_whole_credentials_for_this_host_are_used() {
        let data = Credentials::generate(HOST).unwrap();
        assert!(Credentials::read(&data, HOST).is_some());
        assert!(Credentials::read(&data, "rebalancer-guard.other.svc").is_none());
        let another_key = Credentials::generate(HOST).unwrap()["tls.key"].clone();
        for (key, value) in
            [("tls.key", another_key), ("tls.crt", ByteString::default()), ("path", ByteString(b"/".into()))]
        {
            let mut damaged = data.clone();
            damaged.insert(key.to_owned(), value);
            assert!(Credentials::read(&damaged, HOST).is_none(), "{key}");
        }
    }

    #[test]
    fn no_other_path_is_taken_for_the_secret_one() {
        let [ours, other] = [(); 2].map(|()| Credentials::read(&Credentials::generate(HOST).unwrap(), HOST).unwrap());
        let paths = [ours.path.as_str(), &other.path, &ours.path[..9], &format!("{}0", ours.path), ""];
        assert_eq!(paths.map(|path| ours.has_path(path)), [true, false, false, false, false]);
    }
}
