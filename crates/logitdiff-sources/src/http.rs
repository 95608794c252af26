//! The HTTP settings that the model hub and inference servers share.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Settings for `url` that trust the system's certificates, keep error bodies and never send loopback to a proxy.
pub fn settings(url: &Uri, timeout: Duration) -> ConfigBuilder<AgentScope> {
    let roots = rustls_native_certs::load_native_certs().certs;
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but aws-lc-rs adds minutes to every build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(RootCerts::from(
            roots.iter().map(|root| Certificate::from_der(root).to_owned()),
        ))
        .build();
    let settings = ureq::Agent::config_builder()
        .tls_config(tls)
        .user_agent(concat!("logitdiff/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(timeout));
    if is_loopback(url) {
        settings.proxy(None)
    } else {
        settings
    }
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    // Servers print 0.0.0.0 as their address, and people paste it.
    host.eq_ignore_ascii_case("localhost")
        || host
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

/// An environment variable without the space around it, unless that leaves nothing.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}
