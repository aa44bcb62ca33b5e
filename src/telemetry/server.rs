//! `/metrics`, `/healthz` and `/readyz` over HTTPS.

use std::convert::Infallible;
use std::net::{Ipv6Addr, SocketAddr};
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
use tokio_rustls::rustls::ServerConfig;

use super::Metrics;

const MOST_CONNECTIONS: usize = 256;
/// Each connection serves one request, within this time.
const CONNECTION_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {0}: {1}; choose another --bind-address or --secure-port, or 0 for no server")]
pub(crate) struct ServeError(SocketAddr, std::io::Error);

/// Whether the view of the cluster is current. Unset until the cluster has been read.
pub(crate) type Readiness = Arc<OnceLock<Box<dyn Fn() -> bool + Send + Sync>>>;

pub(crate) struct Server {
    pub address: SocketAddr,
    pub tls: Arc<ServerConfig>,
    /// Health is served either way.
    pub has_metrics: bool,
}

impl Server {
    /// The first that works is used. As in Go, 0.0.0.0 means IPv6 too, or a pod without IPv4 would fail its probes.
    fn addresses(&self) -> Vec<SocketAddr> {
        let dual_stack = SocketAddr::from((Ipv6Addr::UNSPECIFIED, self.address.port()));
        self.address.ip().is_unspecified().then_some(dual_stack).into_iter().chain([self.address]).collect()
    }

    /// Serves in the background.
    pub(crate) async fn start(&self, metrics: &Arc<Metrics>, readiness: Readiness) -> Result<(), ServeError> {
        let (tls, metrics) = (TlsAcceptor::from(self.tls.clone()), self.has_metrics.then(|| metrics.clone()));
        let listener = TcpListener::bind(&*self.addresses()).await.map_err(|error| ServeError(self.address, error))?;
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
}

async fn answer(stream: TcpStream, tls: TlsAcceptor, metrics: Option<Arc<Metrics>>, readiness: Readiness) {
    let Ok(stream) = tls.accept(stream).await else { return };
    let service = service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(route(request.uri().path(), metrics.as_deref(), &readiness)))
    });
    if let Err(error) = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("a metrics client failed: {error}");
    }
}

fn route(path: &str, metrics: Option<&Metrics>, readiness: &Readiness) -> Response<Full<Bytes>> {
    let (status, body) = match (path, readiness.get().map(|is_current| is_current())) {
        ("/metrics", _) => match metrics {
            Some(metrics) => (StatusCode::OK, metrics.render()),
            None => (StatusCode::NOT_FOUND, "turned off by --disable-metrics".to_owned()),
        },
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
