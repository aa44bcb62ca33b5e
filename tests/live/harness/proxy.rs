//! A proxy in front of the real API server, which breaks what a test tells it to.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{future, io};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::client::{Client, RUNTIME};
use super::{Certificate, User};

/// A request as it reached the proxy.
#[derive(Clone)]
pub struct Call {
    /// The path and the query.
    pub target: String,
    pub token: String,
    pub time: Instant,
}

impl Call {
    pub fn is_eviction(&self) -> bool {
        self.target.ends_with("/eviction")
    }

    pub fn watches(&self, resource: &str) -> bool {
        self.reads_all(resource) && self.target.contains("watch=true")
    }

    pub fn lists(&self, resource: &str) -> bool {
        self.reads_all(resource) && !self.target.contains("watch=true")
    }

    fn reads_all(&self, resource: &str) -> bool {
        self.target.starts_with(&format!("/api/v1/{resource}?")) && !self.target.contains("Selector=")
    }
}

pub enum Fault {
    /// Closes the connection, and passes nothing on.
    Drop,
    /// Never answers.
    Stall,
    /// Answers with this status itself, and with `Retry-After: 3` if that is 429.
    Refuse(u16),
    /// Passes the request on, and closes the connection in place of the reply.
    LoseReply,
    /// Ends the reply, in good order, after half of its body.
    CutOff,
    /// Answers a watch as the server does when its version is too old.
    ExpireWatch,
    /// Passes on a request for this path and query instead.
    Redirect(String),
}

type Rule = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;
type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

pub struct Proxy {
    /// The same credential, for this server.
    pub user: User,
    state: Arc<State>,
    _accepting: AbortOnDropHandle<()>,
}

struct State {
    server: Client,
    rule: Mutex<Rule>,
    calls: Mutex<Vec<Call>>,
    watches_are_frozen: AtomicBool,
    connections: Mutex<JoinSet<()>>,
}

impl Proxy {
    pub fn start(user: &User) -> Self {
        let state = Arc::new(State {
            server: Client::new(user.server(), None),
            rule: Mutex::new(Box::new(|_| None)),
            calls: Mutex::default(),
            watches_are_frozen: AtomicBool::new(false),
            connections: Mutex::default(),
        });
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let user = User::new(&format!("https://{}", listener.local_addr().unwrap()), None, user.token());
        Self { user, _accepting: AbortOnDropHandle::new(RUNTIME.spawn(accept(listener, state.clone()))), state }
    }

    /// Replaces the rule. It may block, and so change the cluster just before a request arrives.
    pub fn inject(&self, rule: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.state.rule.lock().unwrap() = Box::new(rule);
    }

    /// Each watch, new ones too, goes silent for good at its next event or its end.
    pub fn freeze_watches(&self) {
        self.state.watches_are_frozen.store(true, Ordering::SeqCst);
    }

    pub fn drop_connections(&self) {
        self.state.connections.lock().unwrap().abort_all();
    }

    /// New requests pass unharmed.
    pub fn heal(&self) {
        self.inject(|_| None);
        self.state.watches_are_frozen.store(false, Ordering::SeqCst);
    }

    pub fn calls(&self, filter: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.state.calls.lock().unwrap().iter().filter(|call| filter(call)).cloned().collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.drop_connections();
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    let tls = TlsAcceptor::from(Arc::new(Certificate::generate().server()));
    while let Ok((stream, _)) = listener.accept().await {
        let (handshake, shared) = (tls.accept(stream), state.clone());
        state.connections.lock().unwrap().spawn(async move {
            let Ok(stream) = handshake.await else { return };
            let service = service_fn(|request| answer(request, shared.clone()));
            // Most faults end their connection with an error.
            http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok();
        });
    }
}

async fn answer(request: Request<Incoming>, state: Arc<State>) -> io::Result<Reply> {
    let (mut head, body) = request.into_parts();
    let credential = head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let call = Call {
        target: head.uri.to_string(),
        token: credential.unwrap_or_default().trim_start_matches("Bearer ").to_owned(),
        time: Instant::now(),
    };
    state.calls.lock().unwrap().push(call.clone());
    let (is_watch, shared) = (call.target.contains("watch=true"), state.clone());
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let fault = tokio::task::spawn_blocking(move || shared.rule.lock().unwrap()(&call)).await?;
    let status = |code: u16| json!({"kind": "Status", "status": "Failure", "code": code, "message": "injected"});
    match &fault {
        Some(Fault::Drop) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::Stall) => future::pending().await,
        Some(Fault::Refuse(code)) => return Ok(own_reply(*code, status(*code).to_string())),
        Some(Fault::ExpireWatch) => {
            return Ok(own_reply(200, format!("{}\n", json!({"type": "ERROR", "object": status(410)}))));
        }
        Some(Fault::Redirect(target)) => head.uri = target.parse().unwrap(),
        _ => {}
    }
    head.headers.remove(header::HOST);
    let response = state.server.kube().send(Request::from_parts(head, body.into())).await.map_err(io::Error::other)?;
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::TRANSFER_ENCODING);
    match fault {
        Some(Fault::LoseReply) => Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::CutOff) => {
            let whole = body.collect_bytes().await.map_err(io::Error::other)?;
            Ok(Response::from_parts(head, full(whole.slice(..whole.len() / 2))))
        }
        _ => {
            let frames = body.into_data_stream().map_ok(Frame::data).map_err(io::Error::other).boxed();
            let frames = futures::stream::unfold((frames, state), move |(mut frames, state)| async move {
                let frame = frames.next().await;
                if is_watch && state.watches_are_frozen.load(Ordering::SeqCst) {
                    future::pending::<()>().await;
                }
                Some((frame?, (frames, state)))
            });
            Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
        }
    }
}

fn own_reply(code: u16, body: String) -> Reply {
    let reply = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    let reply = if code == 429 { reply.header(header::RETRY_AFTER, 3) } else { reply };
    reply.body(full(body.into())).unwrap()
}

fn full(body: Bytes) -> UnsyncBoxBody<Bytes, io::Error> {
    Full::new(body).map_err(io::Error::other).boxed_unsync()
}
