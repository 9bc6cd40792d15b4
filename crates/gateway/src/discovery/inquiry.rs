//! Asking a HiveServer2 port where its server's Flight SQL port is.
//!
//! The question carries no credentials and the answer is only a number. The host, and whether there is TLS, stay as
//! the user gave them, so a forged answer gains nothing.

use std::time::Duration;

use axum::body::Body;
use http::{HeaderValue, Response};
use skep_auth::ClientTls;

use super::{DiscoveryError, FlightEndpoint};

pub(crate) const PATH: &str = "/flight-port";
const HEADER: &str = "x-skep-flight-port";
const CLOSED: &str = "closed";
const DEFAULT_HIVE_PORT: u16 = 10000;
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) fn answer(flight_port: Option<u16>) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    response
        .headers_mut()
        .insert(HEADER, flight_port.map_or(HeaderValue::from_static(CLOSED), HeaderValue::from));
    response
}

/// `address` is `host[:port]`.
pub(super) async fn ask(address: &str, tls: Option<ClientTls>) -> Result<FlightEndpoint, DiscoveryError> {
    let authority: http::uri::Authority = address.parse().map_err(|_| DiscoveryError::BadUrl)?;
    let port = match address.strip_prefix(authority.host()).ok_or(DiscoveryError::BadUrl)? {
        "" => DEFAULT_HIVE_PORT,
        _ => authority.port_u16().ok_or(DiscoveryError::BadUrl)?,
    };
    let server = format!("{}:{port}", authority.host());
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let builder = builder.timeout(PATIENCE).tls_built_in_root_certs(false);
    let (builder, scheme) = match &tls {
        Some(tls) => (builder.use_preconfigured_tls(tls.config()), "https"),
        None => (builder, "http"),
    };
    let reply = async { builder.build()?.get(format!("{scheme}://{server}{PATH}")).send().await }.await;
    let failed = |cause| DiscoveryError::NoAnswer { server: server.clone(), cause };
    let reply = reply.map_err(|error| failed(crate::root_cause(&error)))?;
    let port = match reply.headers().get(HEADER).and_then(|value| value.to_str().ok()) {
        Some(CLOSED) => return Err(DiscoveryError::FlightClosed(server)),
        port => port.and_then(|port| port.parse().ok()),
    };
    let port = port.ok_or_else(|| failed(format!("it names no Flight SQL port ({})", reply.status())))?;
    Ok(FlightEndpoint {
        host: authority.host().trim_matches(['[', ']']).to_owned(),
        port,
        tls: tls.is_some(),
    })
}
