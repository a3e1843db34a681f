//! Asks the API server what it would make of a workload's pod. Nothing is stored.

use anyhow::{Result, bail};
use kube::api::PostParams;
use kube::core::Request;
use kube::{Client, Error};
use serde_json::{Value, json};

use crate::cluster::{Additions, DryRun, Template, Text, WorkloadKind};
use crate::files::object::RawObject;

pub enum Answer {
    Telling(DryRun),
    /// It was refused for what the engine judges itself, or for something that the same apply may bring.
    Premature(String),
}

const PREMATURE: [&str; 6] = [
    "exceeded quota",
    "error looking up service account",
    "no PriorityClass with name",
    "RuntimeClass \"",
    "dry run",
    "serviceaccount \"",
];

pub async fn try_pod(client: &Client, kind: WorkloadKind, workload: &RawObject) -> Result<Answer> {
    let manifest: Value = serde_json::from_str(&workload.json)?;
    let spec = manifest.pointer(&format!("{}/spec", kind.api().template_holder)).unwrap_or(&Value::Null);
    if spec["template"].is_null() {
        return Ok(Answer::Premature("it has no template of its own".into()));
    }
    let written = Template::decode(&spec["template"].to_string())?;
    let options = PostParams { dry_run: true, ..PostParams::default() };
    let pods = Request::new(format!("/api/v1/namespaces/{}/pods", workload.namespace));
    let status =
        match client.request_text(pods.create(&options, pod(kind, workload, spec).to_string().into_bytes())?).await {
            Ok(admitted) => {
                let Template { labels, spec } = Template::decode(&admitted)?;
                return Ok(Answer::Telling(DryRun::Admitted(Additions::between(&written.spec, &spec, &labels).into())));
            }
            Err(Error::Api(status)) => status,
            Err(error) => bail!(error),
        };
    // The API server's own messages start with the pod's name, which is random.
    let why = match status.message.split_once("\" is ") {
        Some((_, why)) if status.code != 400 => why,
        _ => &status.message,
    };
    Ok(match status.code {
        403 if why.contains("cannot create resource") => bail!("{}", status.message),
        _ if status.code == 404 || PREMATURE.iter().any(|words| why.contains(words)) => Answer::Premature(why.into()),
        400 | 403 | 422 => Answer::Telling(DryRun::Refused(Text::from(why.trim_start_matches("forbidden: ")).into())),
        _ => bail!("{}", status.message),
    })
}

/// As its controller would send it, but for the owner.
fn pod(kind: WorkloadKind, workload: &RawObject, spec: &Value) -> Value {
    let template = &spec["template"];
    let prefix = format!("{}-", workload.name.trim_end_matches('-'));
    let metadata = json!({"generateName": prefix, "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
    let claims = if kind.api().has_ordinals { spec["volumeClaimTemplates"].as_array() } else { None };
    let claims: Vec<_> = claims.into_iter().flatten().filter_map(|claim| claim["metadata"]["name"].as_str()).collect();
    let volumes = template["spec"]["volumes"].as_array().into_iter().flatten();
    let own = volumes.filter(|it| !claims.iter().any(|name| it["name"] == *name));
    let claimed = claims
        .iter()
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": format!("{name}-{prefix}0")}}));
    if pod["spec"].is_object() {
        pod["spec"]["volumes"] = claimed.chain(own.cloned()).collect();
    }
    pod
}
