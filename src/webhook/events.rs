//! An Event on each workload that is repaired, since GitOps users never see kubectl's warnings.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder};
use tokio::sync::mpsc::Receiver;

use super::review::Repaired;

pub async fn publish(client: Client, mut repairs: Receiver<Repaired>) {
    let recorder = Recorder::new(client, "elbowroom.dev/webhook".into());
    while let Some(Repaired { id, namespace, uid, note }) = repairs.recv().await {
        let workload = ObjectReference {
            api_version: Some(id.kind.api_version()),
            kind: Some(id.kind.name().into()),
            namespace: Some(namespace.into()),
            name: Some(id.name.into()),
            uid: Some(uid.into()),
            ..ObjectReference::default()
        };
        let event = Event {
            type_: EventType::Normal,
            reason: "Repaired".into(),
            note: Some(note),
            action: "Repair".into(),
            secondary: None,
        };
        match tokio::time::timeout(Duration::from_secs(10), recorder.publish(&event, &workload)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "could not publish an Event"),
            Err(_) => tracing::warn!("timed out publishing an Event"),
        }
    }
}
