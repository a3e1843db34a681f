//! `/mutate` and `/validate`. Most requests are answered on the spot; a hard one moves aside so as to delay no other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::http::{ConnectionType, StatusCode, header};
use actix_web::web::{self, Bytes, Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::review::{self, Outcome, Route};
use super::server::State;
use super::wire::{LARGEST_BODY, Request};
use crate::placement::budget::Budget;
use crate::policy::Context;
use crate::policy::check::Action;
use crate::policy::finding::printable;

/// Merely reading a larger body would hold up an HTTP worker.
const QUICK_BODY: usize = 128 << 10;
/// How long a hard request waits for its turn, before it is answered with what is known.
const TURN_PATIENCE: Duration = Duration::from_secs(1);
const BODY_PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait for a namespace that was created a moment ago to reach the cache.
const NAMESPACE_PATIENCE: Duration = Duration::from_millis(250);

pub fn configure(routes: &mut web::ServiceConfig) {
    for route in [Route::Mutate, Route::Validate] {
        let handler = move |state, request, payload| handle(route, state, request, payload);
        routes.service(web::resource(format!("/{}", route.name())).post(handler));
    }
}

type Refusal = (StatusCode, String);

async fn handle(route: Route, state: Data<State>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let answer = async { respond(route, &state, read(&request, payload).await?).await };
    let mut response = match answer.await {
        Ok(json) => HttpResponse::Ok().insert_header(header::ContentType::json()).body(json),
        Err((status, why)) => {
            state.metrics.count_refusal(route);
            let why = printable(&why[..why.floor_char_boundary(500)]);
            HttpResponse::build(status).insert_header(header::ContentType::plaintext()).body(why + "\n")
        }
    };
    // The API server then opens its next connection to a replica that stays.
    if state.is_draining() {
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    response
}

async fn read(request: &HttpRequest, payload: Payload) -> Result<Bytes, Refusal> {
    let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {} MiB", LARGEST_BODY >> 20));
    let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
    if declared.is_some_and(|length| length > LARGEST_BODY) {
        return Err(too_large());
    }
    match timeout(BODY_PATIENCE, payload.to_bytes_limited(LARGEST_BODY)).await {
        Ok(Ok(body)) => body.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string())),
        Ok(Err(_)) => Err(too_large()),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the body came too slowly".into())),
    }
}

struct Attempt {
    json: Vec<u8>,
    outcome: Outcome,
    ran_out_of_steps: bool,
    lacks_namespace: bool,
    uid: String,
    subject: Option<String>,
}

async fn respond(route: Route, state: &Data<State>, body: Bytes) -> Result<Vec<u8>, Refusal> {
    let started = Instant::now();
    let aside = async |steps: u64| {
        let (state, body) = (Arc::clone(state), body.clone());
        let attempt = web::block(move || attempt(route, &state, &body, steps));
        attempt.await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
    };
    let mut done = loop {
        let done = match body.len() {
            ..=QUICK_BODY => attempt(route, state, &body, Budget::QUICK)?,
            _ => aside(Budget::QUICK).await?,
        };
        if !done.lacks_namespace || started.elapsed() > NAMESPACE_PATIENCE {
            break done;
        }
        sleep(Duration::from_millis(10)).await;
    };
    if done.ran_out_of_steps
        && let Ok(turn) = timeout(TURN_PATIENCE, state.hard_requests.clone().acquire_owned()).await
    {
        let began = Instant::now();
        done = aside(Budget::FULL).await?;
        // Watch events wait while it reads the cache, so they get a gap before the next one.
        actix_web::rt::spawn(sleep(began.elapsed() / 2).map(|()| drop(turn)));
    }

    let Attempt { json, mut outcome, uid, subject, .. } = done;
    state.metrics.count(route, &outcome, started.elapsed());
    let (route, action) = (route.name(), outcome.action.name());
    let findings = || outcome.codes.iter().map(|code| code.name()).collect::<Vec<_>>().join(",");
    match outcome.action {
        _ if outcome.panicked => tracing::error!(uid, route, subject, "allowed a request after a panic"),
        Action::Allow => tracing::debug!(uid, route, subject, action, findings = findings(), "reviewed"),
        _ => tracing::info!(uid, route, subject, action, findings = findings(), "reviewed"),
    }
    if let Some(repaired) = outcome.repaired.take() {
        // With the queue full, or no cluster to tell, the Event is dropped.
        _ = state.repairs.try_send(repaired);
    }
    Ok(json)
}

fn attempt(route: Route, state: &State, body: &[u8], steps: u64) -> Result<Attempt, Refusal> {
    let request = Request::parse(body).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
    let (budget, cluster, is_fresh) = (Budget::new(steps), state.cache.cluster.read(), state.cache.is_fresh());
    // The API server has the namespace, so a cache without it is behind, and its labels might change the mode.
    let lacks_namespace = state.cache.is_live && is_fresh && cluster.namespaces.named(&request.namespace).is_none();
    let context =
        Context { cluster: &cluster, settings: &state.settings, fresh: is_fresh && !lacks_namespace, budget: &budget };
    let (json, outcome) = review::answer(context, route, &request);
    let is_logged = outcome.action != Action::Allow || tracing::enabled!(tracing::Level::DEBUG);
    let subject = is_logged.then(|| format!("{} {}/{}", request.kind.kind, request.namespace, request.name));
    Ok(Attempt {
        json,
        outcome,
        ran_out_of_steps: budget.is_exhausted(),
        lacks_namespace,
        uid: request.uid.into_owned(),
        subject,
    })
}
