//! Responses, and refusals.

use axum::body::Body;
use axum::response::IntoResponse;
use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use serde::Serialize;

use crate::formats::json;

pub(super) type Reply = Response<Body>;

/// The page runs our one script, talks to us alone, and cannot be framed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A status, and the cause and next step in words.
#[derive(Debug)]
pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl Refusal {
    pub(super) fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self(status, cause.to_string())
    }

    pub(super) fn bad_request(cause: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub(super) fn unavailable(cause: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Reply {
        let mut reply = json(self.0, &serde_json::json!({ "error": self.1 }));
        let (name, value) = match self.0 {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return reply,
        };
        reply
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
        reply
    }
}

pub(super) fn json(status: StatusCode, value: &impl Serialize) -> Reply {
    let mut line = Vec::new();
    json::write_line(&mut line, value).expect("our replies have a JSON form");
    whole(status, "application/json", line)
}

pub(super) fn whole(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Reply {
    with_body(status, media_type, Body::from(body.into()))
}

pub(super) fn with_body(status: StatusCode, media_type: &'static str, body: Body) -> Reply {
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    for (name, value) in [
        ("content-type", media_type),
        ("cache-control", "no-store"),
        ("content-security-policy", POLICY),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        // Asks a proxy not to hold events back.
        ("x-accel-buffering", "no"),
    ] {
        reply
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    reply
}
