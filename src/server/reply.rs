//! Responses, and refusals.

use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use serde::Serialize;

use crate::formats::json;
use crate::query::QueryError;

pub(super) type Reply = Response<Body>;

pub(super) const JSON: &str = "application/json";

/// The page runs our one script, talks to us alone, and cannot be framed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A status, and the cause and next step in words.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) cause: String,
    /// Where a query is wrong, in characters from 1.
    position: Option<usize>,
    retry_after: Duration,
}

impl From<QueryError> for Refusal {
    fn from(error: QueryError) -> Self {
        Self {
            position: Some(error.position),
            ..Self::bad_request(error)
        }
    }
}

impl Refusal {
    pub(super) fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self {
            status,
            cause: cause.to_string(),
            position: None,
            retry_after: Duration::ZERO,
        }
    }

    pub(super) fn forbidden(cause: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, cause)
    }

    pub(super) fn too_many(cause: impl ToString, retry_after: Duration) -> Self {
        Self {
            retry_after,
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, cause)
        }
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
        let mut fields = serde_json::json!({ "error": self.cause });
        if let Some(position) = self.position {
            fields["position"] = position.into();
        }
        let mut reply = json(self.status, &fields);
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => {
                (header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => (
                header::RETRY_AFTER,
                (self.retry_after.as_millis().div_ceil(1000).max(1) as u64).into(),
            ),
            _ => return reply,
        };
        reply.headers_mut().insert(name, value);
        reply
    }
}

pub(super) fn json(status: StatusCode, value: &impl Serialize) -> Reply {
    whole(status, JSON, json_line(value))
}

pub(super) fn json_line(value: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::new();
    json::write_line(&mut line, value).expect("our replies have a JSON form");
    line
}

/// Bytes that keep something until hyper has written them.
pub(super) fn holding(bytes: Vec<u8>, held: impl Send + 'static) -> Bytes {
    struct Holding<T>(Box<[u8]>, T);

    impl<T> AsRef<[u8]> for Holding<T> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    Bytes::from_owner(Holding(bytes.into(), held))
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
