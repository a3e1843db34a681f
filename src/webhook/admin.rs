//! Probes and metrics, over plain HTTP.

use actix_web::HttpResponse;
use actix_web::web::{self, Data};

use super::state::State;

pub fn configure(routes: &mut web::ServiceConfig) {
    routes.route("/healthz", web::get().to(async || "ok\n"));
    routes.route("/readyz", web::get().to(ready));
    routes.route("/metrics", web::get().to(metrics));
}

async fn ready(state: Data<State>) -> HttpResponse {
    let obstacles = [
        (state.is_draining(), "shutting down"),
        (!state.cache.was_synced(), "still listing the cluster"),
        (state.is_cut_off(), "out of step with the API server"),
        (state.certificate.expiry().is_none(), "no certificate yet"),
    ];
    let Some((_, why)) = obstacles.into_iter().find(|(holds, _)| *holds) else {
        return HttpResponse::Ok().body("ok\n");
    };
    let forbidden = state.cache.read_briefly(|cluster| cluster.gaps.forbidden().to_vec());
    let needed = forbidden.iter().filter(|kind| !kind.is_optional());
    let rights: String = needed.map(|kind| format!("; may not list {}", kind.endpoint().resource())).collect();
    HttpResponse::ServiceUnavailable().body(format!("{why}{rights}\n"))
}

async fn metrics(state: Data<State>) -> HttpResponse {
    let text = state.metrics.render(&state.cache, state.certificate.expiry(), state.audit.as_ref());
    HttpResponse::Ok().content_type("application/openmetrics-text; version=1.0.0; charset=utf-8").body(text)
}
