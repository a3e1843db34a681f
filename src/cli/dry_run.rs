//! `--server-dry-run`

use anyhow::{Context, Result};

use super::origin::Origin;
use super::tell;
use crate::cluster::{Cluster, WorkloadId, WorkloadKind};
use crate::files::object::RawObject;
use crate::live::dry_run::{Answer, try_pod};

/// Tells the cluster what the API server makes of each workload's pod.
pub fn run(origin: &Origin, cluster: &mut Cluster, workloads: &[(WorkloadKind, &RawObject)]) -> Result<()> {
    origin.with_client(async |client| {
        for &(kind, object) in workloads {
            match try_pod(&client, kind, object).await.with_context(|| format!("cannot try a pod of {object}"))? {
                Answer::Telling(result) => {
                    let id = WorkloadId { kind, name: object.name.clone() };
                    cluster.dry_runs.insert((object.namespace.clone(), id), result);
                }
                Answer::Premature(why) => tell("note", &format!("{object} is judged without a dry run: {why}")),
            }
        }
        Ok(())
    })
}
