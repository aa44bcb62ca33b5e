//! `/metrics`, `/healthz` and `/readyz` over HTTPS.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{self, ServerConfig};

use super::Metrics;

const MOST_CONNECTIONS: usize = 256;
/// Each connection serves one request, within this time.
const CONNECTION_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ServeError {
    #[error("cannot listen on {0}: {1}; choose another --bind-address or --secure-port, or 0 for no server")]
    Bind(SocketAddr, std::io::Error),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

/// Whether the view of the cluster is current. Unset until the cluster has been read.
pub(crate) type Readiness = Arc<OnceLock<Box<dyn Fn() -> bool + Send + Sync>>>;

/// Serves in the background, with a self-signed certificate that exists only in memory.
pub(crate) async fn serve(address: SocketAddr, metrics: Arc<Metrics>, readiness: Readiness) -> Result<(), ServeError> {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[allow(deprecated, reason = "ring is kube's provider, and one is enough; this can go when kube changes it")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())?;
    let tls = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind(address).await.map_err(|error| ServeError::Bind(address, error))?;
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    tokio::spawn(async move {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let answering = answer(stream, tls.clone(), metrics.clone(), readiness.clone());
            tokio::spawn(async move {
                tokio::time::timeout(CONNECTION_TIME, answering).await.ok();
                drop(slot);
            });
        }
    });
    Ok(())
}

async fn answer(stream: TcpStream, tls: TlsAcceptor, metrics: Arc<Metrics>, readiness: Readiness) {
    let Ok(stream) = tls.accept(stream).await else { return };
    let service = service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(route(request.uri().path(), &metrics, &readiness)))
    });
    if let Err(error) = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("a metrics client failed: {error}");
    }
}

fn route(path: &str, metrics: &Metrics, readiness: &Readiness) -> Response<Full<Bytes>> {
    let (status, body) = match (path, readiness.get().map(|is_current| is_current())) {
        ("/metrics", _) => (StatusCode::OK, metrics.render()),
        ("/healthz", _) | ("/readyz", Some(true)) => (StatusCode::OK, "ok".to_owned()),
        ("/readyz", Some(false)) => (StatusCode::SERVICE_UNAVAILABLE, "waiting to read the cluster again".to_owned()),
        ("/readyz", None) => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the first read of the cluster".to_owned()),
        _ => (StatusCode::NOT_FOUND, "there are /metrics, /healthz and /readyz".to_owned()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
