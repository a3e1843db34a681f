//! Changes to a cluster that are tried out, and then taken back.

use super::index::revisions::OwnedRevision;
use super::{Claim, Cluster, History, Kind, Node, Pod, PodState, Record, Text, Volume, Workload};

/// Dropping it undoes every change.
pub struct Staging<'c> {
    cluster: &'c mut Cluster,
    /// What each changed object was before.
    undo: Vec<(Kind, Text, Text, Option<Record>)>,
}

impl<'c> Staging<'c> {
    pub fn on(cluster: &'c mut Cluster) -> Self {
        Self { cluster, undo: Vec::new() }
    }

    /// For further changes, which are taken back first.
    pub fn nested(&mut self) -> Staging<'_> {
        Staging::on(self.cluster)
    }

    /// `None` removes it.
    pub fn set_pod(&mut self, namespace: &Text, name: &Text, pod: Option<Pod>) {
        let before = self.pod(namespace, name);
        self.set(Kind::Pod, namespace, name, before.map(Record::Pod), pod.map(Record::Pod));
    }

    /// It no longer counts, but still shows what admission did to it.
    pub fn terminate_pod(&mut self, namespace: &Text, name: &Text) {
        let pod = self.pod(namespace, name);
        self.set_pod(namespace, name, pod.map(|pod| Pod { state: PodState::Terminating, ..pod }));
    }

    pub fn set_claim(&mut self, namespace: &Text, name: &Text, claim: Option<Claim>) {
        let before = self.cluster.claims.get(namespace, name).cloned();
        self.set(Kind::Claim, namespace, name, before.map(Record::Claim), claim.map(Record::Claim));
    }

    pub fn set_node(&mut self, name: &Text, node: Option<Node>) {
        let before = self.nodes.named(name).cloned();
        let record = |node| Record::Node(node, None);
        self.set(Kind::Node, &Text::default(), name, before.map(record), node.map(record));
    }

    /// Takes it off offer.
    pub fn take_volume(&mut self, name: &Text) {
        let taken = self.cluster.volumes.named(name).map(|volume| Volume { offer: None, ..volume.clone() });
        self.set_volume(name, taken);
    }

    pub fn set_volume(&mut self, name: &Text, volume: Option<Volume>) {
        let before = self.cluster.volumes.named(name).cloned();
        self.set(Kind::Volume, &Text::default(), name, before.map(Record::Volume), volume.map(Record::Volume));
    }

    /// Without a history, so that its pods alone tell its revisions.
    pub fn set_workload(&mut self, workload: Workload) {
        let (namespace, id) = (workload.namespace.clone(), workload.id.clone());
        let history =
            if workload.api().history == History::ReplicaSets { Kind::ReplicaSet } else { Kind::ControllerRevision };
        for revision in self.revisions(&namespace, &id).to_vec() {
            let name = revision.name.clone();
            self.set(
                history,
                &namespace,
                &name,
                Some(Record::Revision(OwnedRevision { owner: id.clone(), revision })),
                None,
            );
        }
        let before = self.workload(&namespace, &id).cloned().map(Record::Workload);
        self.set(Kind::Workload(id.kind), &namespace, &id.name, before, Some(Record::Workload(workload)));
    }

    fn set(&mut self, kind: Kind, namespace: &Text, name: &Text, before: Option<Record>, after: Option<Record>) {
        self.undo.push((kind, namespace.clone(), name.clone(), before));
        self.cluster.set(kind, namespace, name, after);
    }
}

impl std::ops::Deref for Staging<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        while let Some((kind, namespace, name, before)) = self.undo.pop() {
            self.cluster.set(kind, &namespace, &name, before);
        }
    }
}
