//! Which request goes where.

use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, Request, StatusCode};

use super::guard::Guard;
use super::overview::Overview;
use super::publish::Desk;
use super::reply::{self, Refusal, Reply};
use super::server::Pulse;
use super::stream::{self, Streams};
use super::trimmer::Trimmer;
use super::{Role, Subject, metrics};
use crate::Client;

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
    desk: Desk,
}

impl Service {
    pub(super) fn new(subject: Subject, guard: Guard, max_streams: usize) -> Self {
        let client = Client::on(subject.sites[..1].to_vec(), TIMEOUT);
        let trimmer = Trimmer::start();
        Self {
            guard,
            overview: Overview::new(subject),
            streams: Streams::new(client.clone(), max_streams, trimmer.clone()),
            desk: Desk::new(client, trimmer),
        }
    }

    pub(super) async fn answer(&self, request: Request<Incoming>, pulse: Pulse) -> Reply {
        pulse.beat();
        let reply = self.route(request, pulse).await;
        reply.unwrap_or_else(Refusal::into_reply)
    }

    /// For a connection beyond the limit, which must not stay.
    pub(super) fn answer_briefly(&self, request: &Request<Incoming>, limit: usize) -> Reply {
        let (headers, path) = (request.headers(), request.uri().path());
        let reads = request.method() == Method::GET || request.method() == Method::HEAD;
        let admitted = self.guard.check_token(headers);
        let cause = format!(
            "{limit} connections are open, which is the limit; try again, or try another replica"
        );
        let reply = self.guard.check_origin(headers).and_then(|()| match path {
            "/healthz" if reads => Ok(self.health(admitted.is_ok())),
            "/api/news" if reads => admitted.and_then(|()| stream::put_off(headers, cause)),
            _ => Err(Refusal::unavailable(cause)),
        });
        reply.unwrap_or_else(Refusal::into_reply)
    }

    async fn route(&self, request: Request<Incoming>, pulse: Pulse) -> Result<Reply, Refusal> {
        let (head, body) = request.into_parts();
        let (path, ok) = (head.uri.path(), StatusCode::OK);
        let reads = head.method == Method::GET || head.method == Method::HEAD;
        let posts = head.method == Method::POST;
        if let Some(&(_, media_type, text)) = PAGE.iter().find(|file| file.0 == path) {
            return Ok(match reads {
                true => reply::whole(ok, media_type, text),
                false => only("GET, HEAD"),
            });
        }
        self.guard.check_origin(&head.headers)?;
        let admitted = self.guard.check_token(&head.headers);
        if path == "/healthz" && reads {
            return Ok(self.health(admitted.is_ok()));
        }
        admitted?;
        Ok(match path {
            "/api/news" if reads => self.streams.open(&head, pulse).await?,
            "/api/news" if posts => self.desk.publish(&head, body, &pulse).await?,
            "/api/news" => only("GET, HEAD, POST"),
            "/api/status" if reads => reply::json(ok, &self.overview.status()),
            "/api/dashboard" if reads => reply::json(ok, &self.overview.dashboard()),
            "/metrics" if reads => {
                let text = metrics::render(&self.overview, &self.streams, &self.desk);
                reply::whole(ok, metrics::MEDIA_TYPE, text)
            }
            "/healthz" | "/metrics" | "/api/status" | "/api/dashboard" => only("GET, HEAD"),
            _ => match (path.strip_prefix("/api/demo/"), &self.overview.role) {
                (Some(button), Role::Demo(controls)) if posts => {
                    let pressed = controls.press(button).ok_or_else(not_found)?;
                    pressed.map_err(Refusal::unavailable)?;
                    reply::json(ok, &controls.state())
                }
                (Some(_), Role::Demo(_)) => only("POST"),
                _ => return Err(not_found()),
            },
        })
    }

    /// A probe needs no token, and without it learns no cause.
    fn health(&self, explain: bool) -> Reply {
        let text = match self.overview.ailment() {
            None => return reply::whole(StatusCode::OK, PLAIN, "ok\n"),
            Some(cause) if explain => format!("unhealthy: {cause}\n"),
            Some(_) => "unhealthy\n".to_owned(),
        };
        reply::whole(StatusCode::SERVICE_UNAVAILABLE, PLAIN, text)
    }
}

fn not_found() -> Refusal {
    let cause = "there is no such path; try /, /healthz, /metrics, /api/status or /api/news";
    Refusal::new(StatusCode::NOT_FOUND, cause)
}

fn only(methods: &'static str) -> Reply {
    let cause = format!("this path takes only {methods}");
    let mut reply = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, cause).into_reply();
    reply
        .headers_mut()
        .insert(ALLOW, HeaderValue::from_static(methods));
    reply
}
