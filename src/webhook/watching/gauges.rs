//! The audit's metrics. Only a workload in trouble has a series of its own.

use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::board::{Board, in_trouble};

pub fn register(board: &Board, registry: &mut Registry) {
    let troubles = Family::<[(&str, String); 4], Gauge>::default();
    let notices = if board.has_gauges { board.notices() } else { Default::default() };
    for (subject, notice) in in_trouble(&notices) {
        for code in &notice.trouble.codes {
            let labels = [
                ("kind", subject.kind.as_str()),
                ("namespace", &subject.namespace),
                ("name", &subject.name),
                ("code", code.name()),
            ];
            // The names in a snapshot have passed no API server.
            troubles.get_or_create(&labels.map(|(key, value)| (key, value.replace(['"', '\\', '\n'], "_")))).set(1);
        }
    }
    let active = ConstGauge::new(i64::from(board.is_judging.load(Relaxed)));
    let current = ConstGauge::new(board.current_at.load(Relaxed));
    let passes = ConstCounter::new(board.passes.load(Relaxed));
    let busy = ConstCounter::new(board.busy_microseconds.load(Relaxed) as f64 / 1e6);
    registry.register("workload_trouble", "1 for each finding of a workload in trouble", troubles);
    registry.register("audit_active", "1 on the replica that audits", active);
    registry.register(
        "audit_current_timestamp_seconds",
        "When the audit's verdicts were last known to be current",
        current,
    );
    registry.register("audit_passes", "Whole passes over the workloads", passes);
    registry.register("audit_busy_seconds", "Time spent judging stored workloads", busy);
}
