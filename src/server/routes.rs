//! Which request goes where.
//!
//! Each route begins with `any`, for the methods that it does not take. Otherwise axum would add
//! an `Allow` header to every refusal of such a method, even a guard's.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::middleware::map_request_with_state;
use axum::response::IntoResponse;
use axum::routing::any;
use axum::{Extension, Router};
use hyper::header::{ALLOW, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode, Uri};

use super::guard::Guard;
use super::listener::Progress;
use super::overview::Overview;
use super::publish::PublishHandler;
use super::reply::{self, Refusal, Reply};
use super::stream::{self, Streams};
use super::trimmer::Trimmer;
use super::{Role, Subject, metrics};
use crate::client::Client;

/// How long publishing and subscribing try without progress.
const TIMEOUT: Duration = Duration::from_secs(10);
const PLAIN: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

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
    overview: Overview,
    streams: Streams,
    publisher: PublishHandler,
}

type Shared = State<Arc<Service>>;

impl Service {
    pub(super) fn new(subject: Subject, guard: Guard, max_streams: usize) -> Self {
        let client = Client::on(subject.sites[..1].to_vec(), TIMEOUT);
        let trimmer = Trimmer::start();
        Self {
            guard,
            overview: Overview::new(subject),
            streams: Streams::new(client.clone(), max_streams, trimmer.clone()),
            publisher: PublishHandler::new(client, trimmer),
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
    let mut router = Router::new()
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
    for (path, media_type, text) in PAGE {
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

async fn check_token(State(service): Shared, request: Request) -> Result<Request, Refusal> {
    service.guard.check_token(request.headers())?;
    Ok(request)
}

async fn subscribe(
    State(service): Shared,
    Extension(progress): Extension<Progress>,
    head: Parts,
) -> Result<Reply, Refusal> {
    service.streams.open(&head, progress).await
}

async fn publish(
    State(service): Shared,
    Extension(progress): Extension<Progress>,
    request: Request,
) -> Result<Reply, Refusal> {
    let (head, body) = request.into_parts();
    service.publisher.publish(&head, body, &progress).await
}

async fn status(State(service): Shared) -> Reply {
    reply::json(StatusCode::OK, &service.overview.status())
}

async fn dashboard(State(service): Shared) -> Reply {
    reply::json(StatusCode::OK, &service.overview.dashboard())
}

async fn scrape(State(service): Shared) -> Reply {
    let text = metrics::render(&service.overview, &service.streams, &service.publisher);
    reply::whole(StatusCode::OK, metrics::MEDIA_TYPE, text)
}

/// A probe needs no token, and without it learns no cause.
async fn health(State(service): Shared, headers: HeaderMap) -> Reply {
    let text = match service.overview.ailment() {
        None => return reply::whole(StatusCode::OK, PLAIN, "ok\n"),
        Some(cause) if service.guard.check_token(&headers).is_ok() => {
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

fn only(methods: &'static str) -> Reply {
    let cause = format!("this path takes only {methods}");
    let mut reply = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, cause).into_response();
    reply
        .headers_mut()
        .insert(ALLOW, HeaderValue::from_static(methods));
    reply
}
