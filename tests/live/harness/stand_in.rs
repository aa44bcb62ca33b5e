//! An HTTP server on loopback, to stand in for a collector or a webhook.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;

use super::Certificate;
use super::client::RUNTIME;

/// An older API server calls its webhooks with nothing else.
const HTTP1: &[u8] = b"http/1.1";

pub struct StandIn {
    pub address: SocketAddr,
    _accepting: AbortOnDropHandle<()>,
}

impl StandIn {
    /// Answers each request's body with 200, in the request's content type, and with gRPC's trailer for success.
    pub fn start(certificate: Option<&Certificate>, answer: impl Fn(Bytes) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let tls = certificate.map(|certificate| {
            let mut config = certificate.server();
            config.alpn_protocols = vec![b"h2".to_vec(), HTTP1.to_vec()];
            TlsAcceptor::from(Arc::new(config))
        });
        let answer = Arc::new(answer);
        let service = service_fn(move |request: Request<Incoming>| {
            let answer = answer.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = Full::new(Bytes::from(answer(body.collect().await?.to_bytes())));
                let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), HeaderValue::from(0))]);
                let response = Response::builder().header(header::CONTENT_TYPE, &head.headers[header::CONTENT_TYPE]);
                Ok::<_, hyper::Error>(
                    response.body(body.with_trailers(std::future::ready(Some(Ok(trailers))))).unwrap(),
                )
            }
        });
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let accepting = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let stream = match &tls {
                    None => Either::Left(stream),
                    Some(tls) => match tls.accept(stream).await {
                        Ok(stream) if stream.get_ref().1.alpn_protocol() == Some(HTTP1) => {
                            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
                            continue;
                        }
                        Ok(stream) => Either::Right(stream),
                        Err(_) => continue,
                    },
                };
                let builder = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(builder.serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Self { address, _accepting: AbortOnDropHandle::new(accepting) }
    }
}
