//! A blocking HTTP client that trusts one CA.

use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub fn agent(ca_pem: &str) -> Agent {
    #[allow(deprecated, reason = "ring is the only provider in this build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let roots: Vec<_> = Certificate::from_pem(ca_pem.as_bytes()).into_iter().collect();
    let tls =
        TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).unversioned_rustls_crypto_provider(provider);
    let config = Agent::config_builder().tls_config(tls.build()).proxy(None).http_status_as_error(false);
    config.timeout_recv_response(Some(Duration::from_secs(60))).max_idle_connections_per_host(8).build().into()
}

#[derive(Debug)]
pub struct Reply {
    /// 0 if no answer came.
    pub status: u16,
    pub body: String,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

pub fn send(agent: &Agent, method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    match agent.run(request.body(body).unwrap()) {
        Ok(mut response) => Reply {
            status: response.status().as_u16(),
            warnings: response
                .headers()
                .get_all("warning")
                .iter()
                .map(|it| String::from_utf8_lossy(it.as_bytes()).into())
                .collect(),
            body: response.body_mut().with_config().limit(u64::MAX).read_to_string().unwrap_or_default(),
        },
        Err(error) => Reply { status: 0, body: error.to_string(), warnings: Vec::new() },
    }
}
