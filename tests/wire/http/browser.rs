//! Headless Chromium, through WebDriver.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Web;
use crate::support::{Process, eventually, skip};

pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    session: Web,
    _driver: Process,
}

impl Browser {
    /// `None`, after saying so, without Chromium.
    pub fn start() -> Option<Self> {
        if Command::new("chromedriver")
            .arg("--version")
            .output()
            .is_err()
        {
            skip("chromedriver, of the package chromium-driver");
            return None;
        }
        let mut command = Command::new("chromedriver");
        command.arg("--port=0");
        let driver = Process::spawn(command);
        let port = eventually("chromedriver", || {
            let said = driver.lines().join(" ");
            let rest = said
                .split_once("successfully on port ")
                .ok_or(said.clone())?
                .1;
            Ok::<_, String>(rest.split('.').next().unwrap().to_owned())
        });
        let flags = [
            "--headless",
            // Containers have neither the namespaces nor the shared memory that it would want.
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // It then ends with its driver.
            "--remote-debugging-pipe",
        ];
        let wanted =
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}});
        let root = Web(format!("http://127.0.0.1:{port}/session"));
        let session = order(&root, "", wanted).unwrap();
        let session = Web(format!(
            "{}/{}",
            root.0,
            session["sessionId"].as_str().unwrap()
        ));
        Some(Self {
            session,
            _driver: driver,
        })
    }

    pub fn open(&self, web: &Web) {
        order(&self.session, "/url", json!({"url": web.0})).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        order(&self.session, "/execute/sync", script).unwrap()
    }

    /// Waits until the texts of the visible elements that match pass the test.
    #[track_caller]
    pub fn await_texts(&self, selector: &str, test: impl Fn(&[String]) -> bool) {
        let texts = format!(
            "[...document.querySelectorAll({selector:?})].filter(e => e.checkVisibility()).map(e => e.textContent)"
        );
        eventually(selector, || {
            let texts: Vec<String> = serde_json::from_value(self.evaluate(&texts)).unwrap();
            if test(&texts) { Ok(()) } else { Err(texts) }
        });
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, text: &str) {
        self.await_texts(selector, |texts| {
            texts.iter().any(|shown| shown.contains(text))
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", &json!({}));
    }

    #[track_caller]
    pub fn type_in(&self, selector: &str, text: &str) {
        self.act(selector, "value", &json!({"text": text}));
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, arguments: &Value) {
        eventually(selector, || {
            let found = order(
                &self.session,
                "/element",
                json!({"using": "css selector", "value": selector}),
            )?;
            let element = found
                .as_object()
                .unwrap()
                .values()
                .next()
                .unwrap()
                .as_str()
                .unwrap();
            order(
                &self.session,
                &format!("/element/{element}/{action}"),
                arguments.clone(),
            )
        });
    }

    /// Saves a picture in the folder `REVENGE_SCREENSHOTS`, if that is set.
    pub fn photograph(&self, name: &str) {
        if let Some(folder) = std::env::var_os("REVENGE_SCREENSHOTS") {
            let picture = self.devtools("Page.captureScreenshot", &json!({}));
            let picture = BASE64_STANDARD
                .decode(picture["data"].as_str().unwrap())
                .unwrap();
            std::fs::write(
                std::path::Path::new(&folder).join(format!("{name}.png")),
                picture,
            )
            .unwrap();
        }
    }

    pub fn set_dark(&self) {
        self.devtools(
            "Emulation.setEmulatedMedia",
            &json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
        );
    }

    fn devtools(&self, command: &str, parameters: &Value) -> Value {
        order(
            &self.session,
            "/goog/cdp/execute",
            json!({"cmd": command, "params": parameters}),
        )
        .unwrap()
    }

    pub fn set_width(&self, width: u32) {
        let metrics =
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", &metrics);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.session.ask("DELETE", "", &[], "");
        }
    }
}

fn order(web: &Web, path: &str, body: Value) -> Result<Value, String> {
    match web.ask("POST", path, &[], &body.to_string()) {
        (200, answer) => Ok(serde_json::from_str::<Value>(&answer).unwrap()["value"].take()),
        (_, answer) => Err(answer),
    }
}
