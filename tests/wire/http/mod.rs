//! HTTP, from a plain client and from a real browser.

mod api;
mod browser;
mod contract;
mod dashboard;
mod limits;
mod reconnecting;
mod stories;

use std::io::{BufRead, BufReader, Lines};

use serde_json::Value;
use ureq::http::{Request, Response};
use ureq::{Agent, Body, BodyReader};

use crate::support::{Process, TIMEOUT, eventually};

type Headers<'a> = &'a [(&'a str, &'a str)];

/// A server on loopback.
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

    fn send(&self, method: &str, path: &str, headers: Headers, body: &str) -> Response<Body> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.0));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false);
        let agent = Agent::from(config.timeout_global(Some(TIMEOUT * 5)).build());
        match method {
            "POST" => agent.run(request.body(body).unwrap()),
            _ => agent.run(request.body(()).unwrap()),
        }
        .unwrap()
    }

    pub fn ask(&self, method: &str, path: &str, headers: Headers, body: &str) -> (u16, String) {
        let mut response = self.send(method, path, headers, body);
        (
            response.status().as_u16(),
            response.body_mut().read_to_string().unwrap(),
        )
    }

    fn get(&self, path: &str) -> (u16, String) {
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
    fn await_answer(&self, path: &str, status: u16, text: &str) {
        eventually(text, || match self.get(path) {
            answer if answer.0 == status && answer.1.contains(text) => Ok(()),
            other => Err(other),
        });
    }

    /// Returns once the stream is listening.
    fn stream(&self, query: &str, last_id: &str) -> Events {
        let path = format!("/api/news?{query}");
        let response = self.send("GET", &path, &[("Last-Event-ID", last_id)], "");
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        let mut events = Events {
            lines,
            id: String::new(),
        };
        assert_eq!(events.read().0, "listening");
        events
    }
}

struct Events {
    lines: Lines<BufReader<BodyReader<'static>>>,
    id: String,
}

impl Events {
    /// The type of the next event, which is empty for an item, and its data.
    fn read(&mut self) -> (String, Value) {
        let (mut event, mut data) = (String::new(), Value::Null);
        loop {
            match self.lines.next().unwrap().unwrap().split_once(": ") {
                Some(("event", value)) => event = value.to_owned(),
                Some(("data", value)) => data = serde_json::from_str(value).unwrap(),
                Some(("id", value)) => self.id = value.to_owned(),
                None if !data.is_null() => return (event, data),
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
