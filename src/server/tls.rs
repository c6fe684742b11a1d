//! The gateway's certificate, which is read again when its files change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::task::spawn_blocking;
use tokio_rustls::TlsAcceptor;

use crate::item::time::format_time;
use crate::keys::files;
use crate::sys::lock;

const PERIOD: Duration = Duration::from_millis(500);
/// Certificates that renew themselves do so well before this.
const WARNING_TIME: Duration = Duration::from_secs(2 * 86_400);

type Texts = Result<[String; 2], String>;

pub(crate) struct Tls {
    /// The chain of certificates, and the key.
    files: [PathBuf; 2],
    state: Mutex<State>,
}

struct State {
    config: Arc<ServerConfig>,
    expires: SystemTime,
    trouble: Option<String>,
}

impl Tls {
    pub(crate) fn watch(certificate: &Path, key: &Path) -> Result<Arc<Self>, String> {
        let files = [certificate.to_owned(), key.to_owned()];
        let mut seen = read(&files);
        let tls = Arc::new(Self {
            state: Mutex::new(parse(&files, &seen)?),
            files,
        });
        let watched = Arc::clone(&tls);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(PERIOD).await;
                let files = watched.files.clone();
                let Ok(texts) = spawn_blocking(move || read(&files)).await else {
                    return;
                };
                if texts != seen {
                    watched.renew(&texts);
                    seen = texts;
                }
            }
        });
        Ok(tls)
    }

    fn renew(&self, texts: &Texts) {
        match parse(&self.files, texts) {
            Ok(state) => {
                log::info!(
                    "read {}, which lasts until {}",
                    self.files[0].display(),
                    format_time(state.expires)
                );
                *lock(&self.state) = state;
            }
            Err(cause) => {
                lock(&self.state).trouble =
                    Some(format!("it keeps its last good certificate: {cause}"))
            }
        }
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        Arc::clone(&lock(&self.state).config).into()
    }

    pub(super) fn trouble(&self) -> Option<String> {
        let state = lock(&self.state);
        let ends = || {
            format!(
                "the certificate {} lasts only until {}; renew it",
                self.files[0].display(),
                format_time(state.expires)
            )
        };
        state
            .trouble
            .clone()
            .or_else(|| (state.expires < SystemTime::now() + WARNING_TIME).then(ends))
    }
}

fn read([certificate, key]: &[PathBuf; 2]) -> Texts {
    let text =
        |path| files::read_up_to(path, files::MAX_FILE_BYTES).map_err(|error| error.to_string());
    Ok([text(certificate)?, text(key)?])
}

fn parse(files: &[PathBuf; 2], texts: &Texts) -> Result<State, String> {
    let ([chain, key], [chain_file, key_file]) =
        (texts.as_ref()?, files.each_ref().map(|file| file.display()));
    let no_certificate = || format!("{chain_file} holds no certificate in PEM");
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| no_certificate())?;
    let (_, own) = chain
        .first()
        .and_then(|own| x509_parser::parse_x509_certificate(own).ok())
        .ok_or_else(no_certificate)?;
    let expires = own.validity().not_after.to_datetime().into();
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| format!("{key_file} holds no unencrypted private key in PEM"))?;
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is quick to build"
    )]
    let builder =
        ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions();
    let config =
        builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let config = config
        .map_err(|error| format!("{key_file} is not a usable key for {chain_file}: {error}"))?;
    Ok(State {
        config: Arc::new(config),
        expires,
        trouble: None,
    })
}
