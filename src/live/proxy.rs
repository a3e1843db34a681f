//! Which proxy leads to the API server, where kubectl's rules differ from kube's.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;

/// `written` is the kubeconfig's `proxy-url`, which `NO_PROXY` does not undo.
pub fn choose(written: Option<&str>, config: &Config) -> Result<Option<Uri>> {
    let no_proxy = ["NO_PROXY", "no_proxy"].into_iter().flat_map(std::env::var).find(|list| !list.is_empty());
    let proxy = match written.filter(|url| !url.is_empty()) {
        Some(url) => Some(url.to_owned()),
        None => config
            .proxy_url
            .as_ref()
            .filter(|proxy| applies(proxy, &no_proxy.unwrap_or_default(), &config.cluster_url))
            .map(Uri::to_string),
    };
    let with_scheme = proxy.map(|url| if url.contains("://") { url } else { format!("http://{url}") });
    with_scheme.map(|url| url.parse()).transpose().context("the proxy's URL is invalid")
}

/// kube would also send plain HTTP, loopback, and the subdomains of a name in `NO_PROXY` through `HTTPS_PROXY`.
fn applies(https_proxy: &Uri, no_proxy: &str, server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    !is_loopback && Matcher::builder().https(https_proxy.to_string()).no(no_proxy).build().intercept(server).is_some()
}

/// A URL without its user and password.
pub fn public(url: &Uri) -> String {
    let address = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    format!("{}://{}", url.scheme_str().unwrap_or("https"), address.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn https_proxy_spares_what_kubectl_spares() {
        for (server, no_proxy, is_proxied) in [
            ("https://api.corp.test:6443", "", true),
            ("https://api.corp.test:6443", "other.test, corp.test", false),
            ("https://api.corp.test", ".corp.test", false),
            ("https://api.megacorp.test", "corp.test", true),
            ("https://192.0.2.7", "192.0.2.0/24", false),
            ("https://192.0.2.7", "198.51.100.0/24", true),
            ("https://localhost:6443", "", false),
            ("https://127.0.0.2:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("http://api.corp.test", "", false),
        ] {
            let proxy = Uri::from_static("proxy.test:3128");
            assert_eq!(applies(&proxy, no_proxy, &Uri::from_static(server)), is_proxied, "{server} {no_proxy}");
        }
    }
}
