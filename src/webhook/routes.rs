//! `/mutate` and `/validate`. Most requests are answered on the spot; a hard one moves aside so as to delay no other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::http::{ConnectionType, StatusCode, header};
use actix_web::web::{self, Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use futures::FutureExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};

use super::bodies::{Body, Refusal};
use super::review::{self, Outcome, Route};
use super::state::State;
use super::wire::Request;
use crate::assessment::Context;
use crate::cluster::scope::Scope;
use crate::cluster::{Cluster, Kind};
use crate::findings::Action;
use crate::findings::finding::printable;
use crate::scheduler::WorkLimit;

/// How long a hard request waits for its turn, before it is answered with what is known.
const TURN_PATIENCE: Duration = Duration::from_secs(1);
/// From a request's arrival. The shipped webhooks time out after 3 s.
const CONFIRMATION_PATIENCE: Duration = Duration::from_millis(2500);

pub fn configure(routes: &mut web::ServiceConfig) {
    for route in [Route::Mutate, Route::Validate] {
        let handler = move |state, request, payload| handle(route, state, request, payload);
        routes.service(web::resource(format!("/{}", route.name())).post(handler));
    }
}

async fn handle(route: Route, state: Data<State>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let answer = async { respond(route, &state, state.bodies.read(&request, payload).await?).await };
    let mut response = match answer.await {
        Ok(json) => HttpResponse::Ok().insert_header(header::ContentType::json()).body(json),
        Err((status, why)) => {
            state.metrics.count_refusal(route);
            let why = printable(&why[..why.floor_char_boundary(500)]);
            HttpResponse::build(status).insert_header(header::ContentType::plaintext()).body(why + "\n")
        }
    };
    // The API server then opens its next connection to a replica that is ready.
    if state.is_draining() || state.is_cut_off() {
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    response
}

struct Attempt {
    json: Vec<u8>,
    outcome: Outcome,
    ran_out_of_steps: bool,
    uid: String,
    subject: Option<String>,
}

/// One request, which may be judged several times.
#[derive(Clone)]
struct Case {
    route: Route,
    state: Data<State>,
    body: Arc<Body>,
    arrived: Instant,
    /// False once a confirmation for this request has failed.
    trusts_cache: bool,
}

impl Case {
    /// An answer stands once all that it rests on has been read since the request came. What a read brings may change
    /// the answer, and its grounds too.
    async fn decide(mut self) -> Result<Attempt, Refusal> {
        let mut confirmed = Vec::new();
        loop {
            let mut attempt = self.judge().await?;
            let mut unconfirmed = std::mem::take(&mut attempt.outcome.grounds);
            unconfirmed.retain(|scope| !confirmed.contains(scope));
            let confirmer = match &self.state.confirmer {
                Some(confirmer) if !unconfirmed.is_empty() => confirmer,
                _ => return Ok(attempt),
            };
            confirmed.extend_from_slice(&unconfirmed);
            self.trusts_cache =
                confirmer.confirm(unconfirmed, self.arrived, self.arrived + CONFIRMATION_PATIENCE).await;
        }
    }

    async fn judge(&self) -> Result<Attempt, Refusal> {
        let quick = if self.body.is_large() {
            let turn = self.state.large_requests.clone().acquire_owned().await.map_err(internal)?;
            self.attempt_aside(turn, WorkLimit::QUICK).await?
        } else {
            self.state.cache.read_briefly(|cluster| self.attempt(cluster, WorkLimit::QUICK))?
        };
        if quick.ran_out_of_steps
            && let Ok(Ok(turn)) = timeout(TURN_PATIENCE, self.state.hard_requests.clone().acquire_owned()).await
        {
            return self.attempt_aside(turn, WorkLimit::FULL).await;
        }
        Ok(quick)
    }

    async fn attempt_aside(&self, turn: OwnedSemaphorePermit, steps: u64) -> Result<Attempt, Refusal> {
        let began = Instant::now();
        let case = self.clone();
        let attempt = web::block(move || case.state.cache.read_at_length(|cluster| case.attempt(cluster, steps))).await;
        // Watch events wait while it reads the cache, so they get a gap before the next one.
        actix_web::rt::spawn(sleep(began.elapsed() / 2).map(|()| drop(turn)));
        attempt.map_err(internal)?
    }

    fn attempt(&self, cluster: &Cluster, steps: u64) -> Result<Attempt, Refusal> {
        let State { cache, settings, .. } = &**self.state;
        let request = Request::parse(&self.body.bytes).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        let work = WorkLimit::new(steps);
        let is_fresh = self.trusts_cache && cache.is_fresh();
        // The API server has the namespace, so a cache without it is behind, and its labels might change the mode.
        let lacks_namespace = cache.is_live
            && is_fresh
            && !request.namespace.is_empty()
            && cluster.namespaces.named(&request.namespace).is_none();
        let fresh = is_fresh && !lacks_namespace;
        let (json, mut outcome) =
            review::answer(Context { cluster, settings, fresh, work: &work }, self.route, &request);
        outcome.grounds.extend(lacks_namespace.then(|| Scope::named(Kind::Namespace, &request.namespace)));
        let is_logged = outcome.action != Action::Allow || tracing::enabled!(tracing::Level::DEBUG);
        let subject = is_logged.then(|| format!("{} {}/{}", request.kind.kind, request.namespace, request.name));
        Ok(Attempt { json, outcome, ran_out_of_steps: work.is_exhausted(), uid: request.uid.into_owned(), subject })
    }
}

fn internal(error: impl ToString) -> Refusal {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

async fn respond(route: Route, state: &Data<State>, body: Body) -> Result<Vec<u8>, Refusal> {
    let started = Instant::now();
    let case = Case { route, state: state.clone(), body: body.into(), arrived: started, trusts_cache: true };
    let Attempt { json, outcome, uid, subject, .. } = case.decide().await?;
    state.metrics.count(route, &outcome, started.elapsed());
    let route = route.name();
    let action = outcome.action.name();
    let findings = || outcome.codes.iter().map(|code| code.name()).collect::<Vec<_>>().join(",");
    match outcome.action {
        _ if outcome.panicked => tracing::error!(uid, route, subject, "allowed a request after a panic"),
        Action::Allow => tracing::debug!(uid, route, subject, action, findings = findings(), "reviewed"),
        _ => tracing::info!(uid, route, subject, action, findings = findings(), "reviewed"),
    }
    if let Some(repaired) = outcome.repaired {
        // With the queue full, or no cluster to tell, the Event is dropped.
        _ = state.repairs.try_send(repaired);
    }
    Ok(json)
}
