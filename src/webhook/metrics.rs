//! Prometheus metrics. Every label takes its values from a fixed list, but for the audit's.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::review::{Outcome, Route};
use super::watching::board::Board;
use super::watching::gauges;
use crate::cluster::Kind;
use crate::findings::Code;
use crate::live::cache::Cache;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    requests: Family<Labels<2>, Counter>,
    findings: Family<Labels<1>, Counter>,
    verdicts: Family<Labels<2>, Counter>,
    duration: Family<Labels<1>, Histogram, fn() -> Histogram>,
    panics: Counter,
    cost_writes: Family<Labels<1>, Counter>,
    pub cost_backlog: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self {
            requests: Family::default(),
            findings: Family::default(),
            verdicts: Family::default(),
            duration: Family::new_with_constructor(|| Histogram::new(exponential_buckets(25e-6, 4.0, 9))),
            panics: Counter::default(),
            cost_writes: Family::default(),
            cost_backlog: Gauge::default(),
        };
        // A series that starts at 0 lets `increase` see its first event.
        for route in [Route::Mutate, Route::Validate] {
            for action in ["allow", "warn", "patch", "deny", "refuse"] {
                metrics.requests.get_or_create(&[("route", route.name()), ("action", action)]).inc_by(0);
            }
        }
        for result in ["written", "failed"] {
            metrics.cost_writes.get_or_create(&[("result", result)]).inc_by(0);
        }
        Code::ALL.iter().for_each(|code| _ = metrics.findings.get_or_create(&[("code", code.name())]).inc_by(0));
        metrics
    }
}

impl Metrics {
    pub fn count(&self, route: Route, outcome: &Outcome, took: Duration) {
        self.requests.get_or_create(&[("route", route.name()), ("action", outcome.action.name())]).inc();
        self.duration.get_or_create(&[("route", route.name())]).observe(took.as_secs_f64());
        for code in &outcome.codes {
            self.findings.get_or_create(&[("code", code.name())]).inc();
        }
        if let Some((apply, next_rollout)) = outcome.verdicts {
            self.verdicts.get_or_create(&[("phase", "apply"), ("verdict", apply.name())]).inc();
            if let Some(verdict) = next_rollout {
                self.verdicts.get_or_create(&[("phase", "next-rollout"), ("verdict", verdict.name())]).inc();
            }
        }
        self.panics.inc_by(outcome.panicked.into());
    }

    pub fn count_refusal(&self, route: Route) {
        self.requests.get_or_create(&[("route", route.name()), ("action", "refuse")]).inc();
    }

    pub fn count_cost_write(&self, result: &'static str) {
        self.cost_writes.get_or_create(&[("result", result)]).inc();
    }

    pub fn render(&self, cache: &Cache, certificate_expiry: Option<i64>, audit: Option<&Board>) -> String {
        let objects = Family::<Labels<1>, Gauge>::default();
        let missing_rights = Family::<[(&str, String); 1], Gauge>::default();
        for kind in Kind::watched() {
            let count = cache.read_briefly(|cluster| cluster.count(kind));
            objects.get_or_create(&[("kind", kind.endpoint().kind)]).set(count as i64);
            let is_missing = cache.read_briefly(|cluster| cluster.gaps.forbidden().contains(&kind));
            missing_rights.get_or_create(&[("resource", kind.endpoint().resource())]).set(is_missing.into());
        }
        let fresh = ConstGauge::new(i64::from(cache.is_fresh()));
        let age = ConstGauge::new(cache.stale_for().as_secs() as i64);
        let undecodable = ConstCounter::new(cache.undecodable.load(Relaxed));
        let oversized = ConstCounter::new(cache.oversized.load(Relaxed));

        let mut registry = Registry::with_prefix("elbowroom");
        registry.register("requests", "Admission requests, by route and action", self.requests.clone());
        registry.register("findings", "Findings, by code", self.findings.clone());
        registry.register("verdicts", "Verdicts of /validate, by phase", self.verdicts.clone());
        registry.register("request_duration_seconds", "Time from a whole body to its answer", self.duration.clone());
        registry.register("panics", "Requests that were allowed after an internal error", self.panics.clone());
        registry.register(
            "deletion_cost_writes",
            "Writes of a pod's deletion cost, by result",
            self.cost_writes.clone(),
        );
        registry.register(
            "deletion_cost_backlog",
            "Deployments whose costs wait to be looked at",
            self.cost_backlog.clone(),
        );
        registry.register("cache_objects", "Objects in the cache, by kind", objects);
        registry.register("missing_rights", "1 for each resource that the server may not list", missing_rights);
        registry.register("cache_fresh", "1 while the cache is in step with the cluster", fresh);
        registry.register("cache_age_seconds", "Time since the cache was last in step", age);
        registry.register("undecodable_objects", "Watched objects that were skipped", undecodable);
        registry.register("oversized_objects", "Watched objects that were cut down", oversized);
        if let Some(expiry) = certificate_expiry.map(ConstGauge::new) {
            registry.register("certificate_expiry_timestamp_seconds", "When the serving certificate expires", expiry);
        }
        if let Some(board) = audit {
            gauges::register(board, &mut registry);
        }
        let mut text = String::new();
        _ = encode(&mut text, &registry);
        text
    }
}
