//! Pod templates, and what a pod keeps of the one that it was made from.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::Deserialize;
use xxhash_rust::xxh3::Xxh3Default;

use super::image::ImageId;
use super::labels::Labels;
use super::meta::{Labelled, REPLICA_SET_KEYS};
use super::pod_spec::PodSpec;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    /// Without the label that a ReplicaSet adds.
    pub labels: Labels,
    pub spec: PodSpec,
}

impl Template {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Written {
            metadata: Labelled,
            spec: PodSpec,
        }

        let Written { metadata: Labelled { labels }, spec } = serde_json::from_str(json)?;
        let labels = if REPLICA_SET_KEYS.iter().any(|key| labels.contains(key)) {
            labels.without(&REPLICA_SET_KEYS)
        } else {
            labels
        };
        Ok(Self { labels, spec })
    }
}

/// A stored pod's spec, without what is particular to that one pod.
#[derive(Clone, Debug, Default)]
pub struct MadeFrom {
    template: Arc<Template>,
    /// Of the spec as it came, so that it outlasts [`Self::share`].
    pub fingerprint: u64,
    /// Admission is known to have changed nothing that matters.
    pub is_as_written: bool,
}

impl MadeFrom {
    pub fn pod(mut spec: PodSpec, name: &str) -> Self {
        // Its successor gets the last two from its PriorityClass again, which may have changed.
        (spec.node_name, spec.priority, spec.preemption_policy) = Default::default();
        let is_shared = |claim: &str| !claim.strip_suffix(name).is_some_and(|template| template.ends_with('-'));
        spec.volumes.claims = spec.volumes.claims.iter().filter(|claim| is_shared(claim)).cloned().collect();
        spec.containers.iter_mut().chain(&mut spec.init_containers).for_each(|it| it.image = ImageId::default());
        Self::template(Arc::new(Template { labels: Labels::default(), spec }))
    }

    pub fn template(template: Arc<Template>) -> Self {
        let mut hasher = Xxh3Default::new();
        template.spec.hash(&mut hasher);
        Self { template, fingerprint: hasher.finish(), is_as_written: false }
    }

    pub fn spec(&self) -> &PodSpec {
        &self.template.spec
    }

    /// Gives up its own copy for the template that it equals.
    pub fn share(&mut self, template: &Arc<Template>) {
        (self.template, self.is_as_written) = (template.clone(), true);
    }
}
