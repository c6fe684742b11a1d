//! HTTP, from a plain client and from a real browser.

mod api;
mod browser;
mod contract;
mod dashboard;
mod gateway;
mod limits;
mod reconnecting;
mod stories;

use std::io::{self, BufRead, BufReader, Lines, Read};

use bytes::{Buf, Bytes};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::support::{Process, TIMEOUT, eventually};

type Headers<'a> = &'a [(&'a str, &'a str)];

/// A response, whose body is read as it comes.
struct Response {
    inner: reqwest::Response,
    unread: Bytes,
    runtime: Runtime,
}

impl Response {
    fn status(&self) -> u16 {
        self.inner.status().as_u16()
    }

    fn headers(&self) -> &reqwest::header::HeaderMap {
        self.inner.headers()
    }

    fn text(&mut self) -> String {
        io::read_to_string(self).unwrap()
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self
                .runtime
                .block_on(self.inner.chunk())
                .map_err(io::Error::other)?
            {
                Some(chunk) => self.unread = chunk,
                None => break,
            }
        }
        (&mut self.unread).reader().read(buffer)
    }
}

/// A server on loopback.
#[derive(Clone)]
pub struct Web(String);

impl Web {
    /// Waits until the process has said where it serves.
    pub fn of(process: &Process) -> Self {
        eventually("an address", || {
            let said = format!("{}\n{}", process.errors(), process.lines().join("\n"));
            let (_, rest) = said.split_once("is at http://").ok_or(said.clone())?;
            let port = rest.split([':', '/']).nth(1).unwrap();
            Ok::<_, String>(Self(format!("http://127.0.0.1:{port}")))
        })
    }

    fn send(&self, method: &str, path: &str, headers: Headers, body: &str) -> Response {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is quick to build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(TIMEOUT * 5);
        let mut request =
            (client.build().unwrap()).request(method.parse().unwrap(), format!("{}{path}", self.0));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        if method == "POST" {
            request = request.body(body.to_owned());
        }
        Response {
            inner: runtime.block_on(async { request.send().await }).unwrap(),
            unread: Bytes::new(),
            runtime,
        }
    }

    pub fn ask(&self, method: &str, path: &str, headers: Headers, body: &str) -> (u16, String) {
        let mut response = self.send(method, path, headers, body);
        (response.status(), response.text())
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.ask("GET", path, &[], "")
    }

    #[track_caller]
    fn publish(&self, headers: Headers, items: impl IntoIterator<Item = Value>) -> Value {
        let lines: String = items.into_iter().map(|item| format!("{item}\n")).collect();
        let (status, answer) = self.ask("POST", "/api/news", headers, &lines);
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str(&answer).unwrap()
    }

    #[track_caller]
    pub fn await_answer(&self, path: &str, status: u16, text: &str) {
        eventually(text, || match self.get(path) {
            answer if answer.0 == status && answer.1.contains(text) => Ok(()),
            other => Err(other),
        });
    }

    /// Returns once the stream is listening.
    fn stream(&self, query: &str, last_id: &str) -> Events {
        self.stream_with(query, &[("Last-Event-ID", last_id)])
    }

    fn stream_with(&self, query: &str, headers: Headers) -> Events {
        let path = format!("/api/news?{query}");
        let response = self.send("GET", &path, headers, "");
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let lines = BufReader::new(response).lines();
        let mut events = Events {
            lines,
            id: String::new(),
        };
        assert_eq!(events.read().0, "listening");
        events
    }
}

struct Events {
    lines: Lines<BufReader<Response>>,
    id: String,
}

impl Events {
    /// The type of the next event, which is empty for an item, and its data.
    fn read(&mut self) -> (String, Value) {
        self.try_read().unwrap()
    }

    /// `None` once the stream has ended. The id is that of the last whole event.
    fn try_read(&mut self) -> Option<(String, Value)> {
        let (mut event, mut data, mut id) = (String::new(), None, None);
        loop {
            let line = self.lines.next()?.ok()?;
            match line.split_once(": ") {
                Some(("event", value)) => event = value.to_owned(),
                Some(("data", value)) => data = Some(value.to_owned()),
                Some(("id", value)) => id = Some(value.to_owned()),
                None if line.is_empty()
                    && let Some(data) = &data =>
                {
                    self.id = id.unwrap_or(self.id.clone());
                    return Some((event, serde_json::from_str(data).unwrap()));
                }
                _ => {}
            }
        }
    }

    fn headlines(&mut self, count: usize) -> Vec<String> {
        let items = std::iter::repeat_with(|| self.read()).filter(|(event, _)| event.is_empty());
        items
            .take(count)
            .map(|(_, item)| item["headline"].as_str().unwrap().to_owned())
            .collect()
    }
}
