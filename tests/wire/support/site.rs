//! A web server on loopback, whose answers a test decides.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// Far more than any test asks.
const MAX_REQUESTS: usize = 100_000;

pub struct Site {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// `answer` gets the target of a request and its whole head, with any body after an empty line, and gives a [`response`].
    pub fn start(answer: impl Fn(&str, &str) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::behind(Some, answer)
    }

    /// Each connection goes through `accept` first, such as a handshake.
    pub fn behind<S: Read + Write>(
        accept: impl Fn(std::net::TcpStream) -> Option<S> + Send + Sync + 'static,
        answer: impl Fn(&str, &str) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self {
            port: listener.local_addr().unwrap().port(),
            requests: Arc::default(),
        };
        let requests = site.requests.clone();
        let converse = Arc::new(move |stream| {
            let mut stream = accept(stream)?;
            let mut reader = BufReader::new(&mut stream);
            let lines = reader.by_ref().lines().map_while(Result::ok);
            let mut head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            if let Some(length) = head
                .lines()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
            {
                head += "\n\n";
                reader.take(length).read_to_string(&mut head).ok()?;
            }
            let target = head.split(' ').nth(1)?;
            requests.lock().unwrap().push(head.clone());
            stream.write_all(&answer(target, &head)).ok()
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take(MAX_REQUESTS) {
                let converse = converse.clone();
                std::thread::spawn(move || converse(stream));
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// The head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    /// A lone follower asks again only when the wire has answered all of its last reading.
    #[track_caller]
    pub fn await_reading(&self) {
        let before = self.requests().len();
        super::eventually("two polls", || {
            (self.requests().len() >= before + 2)
                .then_some(())
                .ok_or(before)
        });
    }
}

/// `head` is the status, and any headers.
pub fn response(head: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let (head, body) = (head.replace('\n', "\r\n"), body.as_ref());
    let head = format!(
        "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}
