//! The largest requests with which a workload would roll, or would leave others their room.

use super::edit::Edit;
use crate::assessment::Assessor;
use crate::assessment::autoscalers::is_autoscaled;
use crate::cluster::Text;
use crate::cluster::fields::quantity::display;
use crate::prove::strategy_search::least_that_works;
use crate::rollout::Simulation;

pub const PRICE: &str = "a pod that needs more is then slowed or evicted";
/// A template with more resources than this has only the first ones tried.
const MOST_RESOURCES: usize = 6;

/// What the container that asks most of a resource asks, and what it is to ask instead.
#[derive(Clone)]
struct Request {
    container: Text,
    resource: Text,
    written: i64,
    amount: i64,
}

impl Request {
    /// The unit in which people write it.
    fn step(&self) -> i64 {
        if matches!(self.resource.as_str(), "memory" | "ephemeral-storage") { 1 << 20 } else { 1 }
    }

    /// The least that is worth suggesting. Pods that run show what they need, so it is no less than half of that.
    fn least(&self, simulation: &Simulation) -> i64 {
        let own = &simulation.model.own;
        let running = own.residents.iter().map(|pod| own.shape(pod.pod_type).requests.amount(&self.resource)).min();
        let of_other_containers = simulation.pod().shape.requests.amount(&self.resource) - self.written;
        let plausible = match self.resource.as_str() {
            // Only whole pages can be asked for.
            name if name.starts_with("hugepages-") => self.written,
            "cpu" | "memory" | "ephemeral-storage" => 10 * self.step(),
            _ => 1,
        };
        let least = plausible.max(running.unwrap_or(0) / 2 - of_other_containers);
        self.written.min((least + self.step() - 1) / self.step() * self.step())
    }
}

fn lowered(requests: &[Request]) -> impl Iterator<Item = &Request> {
    requests.iter().filter(|request| request.amount < request.written)
}

fn edits(requests: &[Request]) -> Vec<Edit> {
    lowered(requests)
        .cloned()
        .map(|Request { container, resource, amount, .. }| Edit::Request { container, resource, amount })
        .collect()
}

fn largest_of_each(assessor: &Assessor) -> Vec<Request> {
    let mut requests = Vec::new();
    for (_, container) in assessor.workload().template.spec.all_containers() {
        // A limit stands for a request that is not written.
        for (resource, written) in container.resources.requests.or(&container.resources.limits).entries() {
            requests.push(Request { container: container.name.clone(), resource, written, amount: written });
        }
    }
    requests.sort_by_key(|request| (request.resource.clone(), std::cmp::Reverse(request.written)));
    requests.dedup_by_key(|request| request.resource.clone());
    requests.truncate(MOST_RESOURCES);
    requests
}

/// The edits and the advice, if some lower requests will do.
pub fn largest_that(assessor: &Assessor, will_do: &dyn Fn(&[Edit]) -> bool) -> Option<(Vec<Edit>, String)> {
    let simulation = assessor.today.simulation()?;
    // An autoscaler measures load against the request, and answers a lower one with more replicas.
    let runs_as_it_is = simulation.has_running_pods() && !simulation.has_old_pods();
    if runs_as_it_is && is_autoscaled(assessor.context.cluster, assessor.workload()) {
        return None;
    }
    let rolls = |requests: &[Request]| will_do(&edits(requests));
    let mut requests = largest_of_each(assessor);
    for request in &mut requests {
        request.amount = request.least(simulation);
    }
    if edits(&requests).is_empty() || !rolls(&requests) {
        return None;
    }
    // Each in turn gets back as much as there is room for.
    for index in 0..requests.len() {
        let (written, least, step) = (requests[index].written, requests[index].amount, requests[index].step());
        let steps = u32::try_from((written - least) / step + 1).unwrap_or(u32::MAX);
        let best = least_that_works(0, steps, |fewer| {
            let mut tried = requests.clone();
            tried[index].amount = written.min(least + step * i64::from(steps - fewer));
            rolls(&tried).then_some(tried)
        });
        requests = best?;
    }
    lowered(&requests).next()?;
    let told: Vec<_> = lowered(&requests)
        .map(|Request { container, resource, amount, .. }| {
            format!("the {resource} request of container {container} to {}", display(resource, *amount))
        })
        .collect();
    Some((edits(&requests), format!("lower {}, the largest that fits", told.join(" and "))))
}
