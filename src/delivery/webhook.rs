//! `sub --to URL`, signed as Standard Webhooks specifies.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::CONTENT_TYPE;
use ring::hmac;
use url::Url;

use super::Problem;
use crate::formats::output::Format;
use crate::http_client;

const MIN_SECRET_BYTES: usize = 16;

pub(crate) struct Webhook {
    url: Url,
    client: reqwest::Client,
    keys: Vec<hmac::Key>,
}

impl Webhook {
    /// While a secret is being changed, there are two, with a space between them.
    pub(crate) fn new(url: Url, secrets: &str, timeout: Duration) -> Result<Self, String> {
        let keys = secrets
            .split_whitespace()
            .map(key)
            .collect::<Option<Vec<_>>>()
            .filter(|keys| !keys.is_empty());
        let keys = keys.ok_or("a webhook needs REVENGE_WEBHOOK_SECRET: `whsec_` and 16 or more random bytes in base64, as `echo whsec_$(head -c 32 /dev/urandom | base64)` makes")?;
        Ok(Self {
            client: http_client::build_for(&url, timeout)?,
            url,
            keys,
        })
    }

    pub(super) async fn call(&self, format: Format, body: Vec<u8>) -> Result<(), Problem> {
        // A repeat has the same id, also after a restart.
        let id = format!("msg_{}", &blake3::hash(&body).to_hex()[..32]);
        let time = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs();
        let signatures = Vec::from_iter(self.keys.iter().map(|key| sign(key, &id, time, &body)));
        let request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, format.media_type());
        let request = request
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header("webhook-signature", signatures.join(" "));
        // The address may hold a secret.
        let response = request
            .body(body)
            .send()
            .await
            .map_err(|error| Problem::passing(http_client::describe(&error.without_url())))?;
        let cause = format!("the webhook answered {}", response.status());
        match response.status().as_u16() {
            200..300 => Ok(()),
            300..400 => Err(Problem::passing(cause + ", and no redirect is followed")),
            400 | 413 | 415 | 422 => Err(Problem::Refused(cause)),
            410 => Err(Problem::Fatal(cause + ", so it wants no more news")),
            _ => Err(Problem::Passing(
                cause,
                http_client::retry_after(response.headers()).unwrap_or_default(),
            )),
        }
    }
}

fn key(secret: &str) -> Option<hmac::Key> {
    let bytes = BASE64_STANDARD
        .decode(secret.strip_prefix("whsec_").unwrap_or(secret))
        .ok()?;
    (bytes.len() >= MIN_SECRET_BYTES).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

fn sign(key: &hmac::Key, id: &str, time: u64, body: &[u8]) -> String {
    let mut signing = hmac::Context::with_key(key);
    signing.update(format!("{id}.{time}.").as_bytes());
    signing.update(body);
    format!("v1,{}", BASE64_STANDARD.encode(signing.sign()))
}
