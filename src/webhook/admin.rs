//! Probes and metrics, over plain HTTP.

use actix_web::HttpResponse;
use actix_web::web::{self, Data};

use super::state::State;

pub fn configure(routes: &mut web::ServiceConfig) {
    routes.route("/healthz", web::get().to(async || "ok\n"));
    routes.route("/readyz", web::get().to(ready));
    routes.route("/metrics", web::get().to(metrics));
}

/// A replica whose cache goes stale stays ready, so that users are told rather than silently waved through.
async fn ready(state: Data<State>) -> HttpResponse {
    let obstacles = [
        (state.is_draining(), "shutting down\n"),
        (!state.cache.was_synced(), "still listing the cluster\n"),
        (state.certificate.expiry().is_none(), "no certificate yet\n"),
    ];
    match obstacles.into_iter().find(|(holds, _)| *holds) {
        Some((_, why)) => HttpResponse::ServiceUnavailable().body(why),
        None => HttpResponse::Ok().body("ok\n"),
    }
}

async fn metrics(state: Data<State>) -> HttpResponse {
    let text = state.metrics.render(&state.cache, state.certificate.expiry(), state.audit.as_ref());
    HttpResponse::Ok().content_type("application/openmetrics-text; version=1.0.0; charset=utf-8").body(text)
}
