//! Which request goes where.
//!
//! Each route begins with `any`, for the methods that it does not take. Otherwise axum would add
//! an `Allow` header to every refusal of such a method, even a guard's.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::middleware::map_request_with_state;
use axum::response::IntoResponse;
use axum::routing::any;
use axum::{Extension, Router};
use hyper::header::{ALLOW, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode, Uri};

use super::customers::Caller;
use super::guard::Guard;
use super::listener::Progress;
use super::overview::Overview;
use super::publish::PublishHandler;
use super::reader::Wire;
use super::reply::{self, Refusal, Reply};
use super::sources::Sources;
use super::stream::{self, Streams};
use super::tls::Tls;
use super::trimmer::Trimmer;
use super::{Role, Subject, TIMEOUT, gateway, metrics};
use crate::client::Client;
use crate::sys::budget::Budget;

const PLAIN: &str = "text/plain; charset=utf-8";
pub(super) const SCRIPT: &str = "text/javascript; charset=utf-8";

const PAGE: [(&str, &str, &str); 8] = [
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("page/index.html"),
    ),
    (
        "/style.css",
        "text/css; charset=utf-8",
        include_str!("page/style.css"),
    ),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/system.js", SCRIPT, include_str!("page/system.js")),
    ("/wire.js", SCRIPT, include_str!("page/wire.js")),
];

pub(super) struct Service {
    guard: Guard,
    pub(super) overview: Overview,
    pub(super) streams: Streams,
    publisher: PublishHandler,
}

pub(super) type Shared = State<Arc<Service>>;

impl Service {
    pub(super) fn new(
        subject: Subject,
        guard: Guard,
        tls: Option<Arc<Tls>>,
        max_streams: usize,
    ) -> Self {
        let client = Client::on(subject.sites[..1].to_vec(), TIMEOUT);
        let (trimmer, gateway) = (Trimmer::start(), subject.gateway.as_deref());
        let deliveries = gateway.map(|gateway| Arc::clone(&gateway.deliveries));
        let wire = Wire::new(
            client.clone(),
            Budget::new(stream::BUDGET_BYTES),
            matches!(subject.role, Role::Gateway),
            deliveries,
        );
        let sources = Sources::new(client, gateway.and_then(|gateway| gateway.key.clone()));
        Self {
            overview: Overview::new(subject, guard.customers.clone(), tls),
            guard,
            streams: Streams::new(wire, max_streams, trimmer.clone()),
            publisher: PublishHandler::new(sources, trimmer),
        }
    }
}

/// Each request must carry its connection's [`Progress`] as an extension.
pub(super) fn router(service: &Arc<Service>) -> Router {
    let origin = map_request_with_state(Arc::clone(service), check_origin);
    let token = map_request_with_state(Arc::clone(service), check_token);
    let reads_only = async || only("GET, HEAD");
    let news = any(async || only("GET, HEAD, POST"));
    // A layer guards all that stands above it, refusals included, and the last layer runs first.
    let gateway = service.overview.gateway.as_ref();
    let mut router = gateway
        .map_or_else(Router::new, gateway::routes)
        .route("/api/news", news.get(subscribe).post(publish))
        .route("/api/status", any(reads_only).get(status))
        .route("/api/dashboard", any(reads_only).get(dashboard))
        .route("/metrics", any(reads_only).get(scrape))
        // A wildcard matches no empty path.
        .route("/api/demo/", any(press))
        .route("/api/demo/{*button}", any(press))
        .fallback(async || not_found())
        .layer(token.clone())
        .route("/healthz", any(reads_only.layer(token)).get(health))
        .layer(origin);
    let desk = gateway.iter().flat_map(|_| gateway::FILES);
    for (path, media_type, text) in PAGE.into_iter().chain(desk) {
        let file = move || async move { reply::whole(StatusCode::OK, media_type, text) };
        router = router.route(path, any(reads_only).get(file));
    }
    router.with_state(Arc::clone(service))
}

/// For a connection beyond the limit, which must not stay.
pub(super) fn overflow_router(service: &Arc<Service>, limit: usize) -> Router {
    let cause = move || {
        format!(
            "{limit} connections are open, which is the limit; try again, or try another replica"
        )
    };
    let refuse = move || async move { Refusal::unavailable(cause()) };
    let put_off = move |State(service): Shared, headers: HeaderMap| async move {
        service.guard.check_token(&headers)?;
        stream::put_off(&headers, cause())
    };
    Router::new()
        .route("/healthz", any(refuse).get(health))
        .route("/api/news", any(refuse).get(put_off))
        .fallback(refuse)
        .layer(map_request_with_state(Arc::clone(service), check_origin))
        .with_state(Arc::clone(service))
}

async fn check_origin(State(service): Shared, request: Request) -> Result<Request, Refusal> {
    service.guard.check_origin(request.headers())?;
    Ok(request)
}

async fn check_token(State(service): Shared, mut request: Request) -> Result<Request, Refusal> {
    let mut caller = service.guard.check_token(request.headers())?;
    caller.gets_body = request.method() != Method::HEAD;
    request.extensions_mut().insert(caller);
    Ok(request)
}

async fn subscribe(
    State(service): Shared,
    Extension(progress): Extension<Progress>,
    Extension(caller): Extension<Caller>,
    head: Parts,
) -> Result<Reply, Refusal> {
    service.streams.open(&head, caller, progress).await
}

async fn publish(
    State(service): Shared,
    Extension(progress): Extension<Progress>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Reply, Refusal> {
    let (head, body) = request.into_parts();
    service
        .publisher
        .publish(&head, body, caller, &progress)
        .await
}

async fn status(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
) -> Result<Reply, Refusal> {
    caller.check_monitor()?;
    Ok(reply::json(StatusCode::OK, &service.overview.status()))
}

async fn dashboard(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
) -> Result<Reply, Refusal> {
    caller.check_monitor()?;
    Ok(reply::json(StatusCode::OK, &service.overview.dashboard()))
}

async fn scrape(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
) -> Result<Reply, Refusal> {
    caller.check_monitor()?;
    let text = metrics::render(&service.overview, &service.streams, &service.publisher);
    Ok(reply::whole(StatusCode::OK, metrics::MEDIA_TYPE, text))
}

/// A probe needs no token, and without it learns no cause.
async fn health(State(service): Shared, headers: HeaderMap) -> Reply {
    let text = match service.overview.ailment() {
        None => return reply::whole(StatusCode::OK, PLAIN, "ok\n"),
        Some(cause)
            if service
                .guard
                .check_token(&headers)
                .is_ok_and(|caller| caller.account.may_monitor()) =>
        {
            format!("unhealthy: {cause}\n")
        }
        Some(_) => "unhealthy\n".to_owned(),
    };
    reply::whole(StatusCode::SERVICE_UNAVAILABLE, PLAIN, text)
}

/// Outside the demo these paths do not exist, whatever the method.
async fn press(State(service): Shared, method: Method, uri: Uri) -> Result<Reply, Refusal> {
    let button = uri.path().strip_prefix("/api/demo/");
    let (Some(button), Role::Demo(controls)) = (button, &service.overview.role) else {
        return Err(not_found());
    };
    if method != Method::POST {
        return Ok(only("POST"));
    }
    let pressed = controls.press(button).ok_or_else(not_found)?;
    pressed.map_err(Refusal::unavailable)?;
    Ok(reply::json(StatusCode::OK, &controls.state()))
}

fn not_found() -> Refusal {
    let cause = "there is no such path; try /, /healthz, /metrics, /api/status or /api/news";
    Refusal::new(StatusCode::NOT_FOUND, cause)
}

pub(super) fn only(methods: &'static str) -> Reply {
    let cause = format!("this path takes only {methods}");
    let mut reply = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, cause).into_response();
    reply
        .headers_mut()
        .insert(ALLOW, HeaderValue::from_static(methods));
    reply
}
