//! Host ports.

use super::scene::Setting;
use crate::cluster::pod_shape::HostPort;
use crate::cluster::topology::NodeSet;

/// The nodes on which another workload holds the port.
pub fn taken(setting: &Setting, port: &HostPort) -> NodeSet {
    let mut taken = setting.nodes.none();
    for group in setting.others(setting.cluster.pods.on_host_port(port.port)) {
        if group.shape.ports.iter().any(|held| held.clashes(port)) {
            taken.extend(group.seats().map(|node| node as usize));
        }
    }
    taken
}
