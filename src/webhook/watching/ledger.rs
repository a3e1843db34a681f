//! What has been told, kept in a ConfigMap for the next leader. Events expire, and a cluster may have no reports.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use super::trouble::{REPORTED, Trouble};
use crate::commands::subject::Subject;
use crate::findings::Code;
use crate::webhook::calls::{STATE_NAME, in_time};

/// A ConfigMap holds 1 MiB, and the owed Events need the rest. The next leader tells again what did not fit.
const LONGEST_TOLD: usize = 900 << 10;

pub struct Ledger {
    config_maps: Api<ConfigMap>,
    /// With the version that was read, so that a deposed leader cannot write.
    metadata: ObjectMeta,
    /// So that a new leader's first write is a change, and moves the version.
    writer: String,
    pub told: BTreeMap<Subject, Trouble>,
    /// Written down before they are sent. Their names are fixed, so sending one again changes nothing.
    pub owed: Vec<Event>,
    /// Whether the ConfigMap has `told` and `owed` as they are here.
    pub is_saved: bool,
}

impl Ledger {
    pub async fn open(config_maps: Api<ConfigMap>, writer: String) -> Result<Self> {
        let ConfigMap { metadata, data, .. } = match in_time(config_maps.get_opt(STATE_NAME)).await? {
            Some(stored) => stored,
            None => {
                let metadata = ObjectMeta { name: Some(STATE_NAME.into()), ..ObjectMeta::default() };
                in_time(config_maps.create(&PostParams::default(), &ConfigMap { metadata, ..Default::default() }))
                    .await?
            }
        };
        let (told, owed) = parse(&data.unwrap_or_default());
        Ok(Self { config_maps, metadata, writer, told, owed, is_saved: false })
    }

    pub async fn save(&mut self) -> Result<()> {
        let mut told = String::new();
        for line in self.told.iter().map(|(subject, trouble)| line(subject, trouble)) {
            if told.len() + line.len() <= LONGEST_TOLD {
                told.push_str(&line);
            }
        }
        let data = [
            ("writer".into(), self.writer.clone()),
            ("told".into(), told),
            ("owed".into(), serde_json::to_string(&self.owed)?),
        ];
        let config_map = ConfigMap { metadata: self.metadata.clone(), data: Some(data.into()), ..Default::default() };
        self.metadata =
            in_time(self.config_maps.replace(STATE_NAME, &PostParams::default(), &config_map)).await?.metadata;
        self.is_saved = true;
        Ok(())
    }
}

fn line(subject: &Subject, Trouble { severity, codes }: &Trouble) -> String {
    let codes: Vec<_> = codes.iter().map(|code| code.name()).collect();
    format!("{subject} {} {}\n", severity.name(), codes.join(","))
}

fn parse(data: &BTreeMap<String, String>) -> (BTreeMap<Subject, Trouble>, Vec<Event>) {
    let text = |key: &str| data.get(key).map_or("", String::as_str);
    (text("told").lines().filter_map(parse_line).collect(), serde_json::from_str(text("owed")).unwrap_or_default())
}

/// `None` for what another release wrote and this one does not know.
fn parse_line(line: &str) -> Option<(Subject, Trouble)> {
    let [kind, namespace, name, severity, codes] = line.split([' ', '/']).collect::<Vec<_>>().try_into().ok()?;
    let severity = REPORTED.into_iter().find(|known| known.name() == severity)?;
    let codes = codes.split(',').map(Code::named).collect::<Option<_>>()?;
    Some((Subject { namespace: namespace.into(), kind: kind.into(), name: name.into() }, Trouble { severity, codes }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_ledger_opens_whole() {
        let released = include_str!("../../../tests/offline/released/audit-config-map.json");
        let data = serde_json::from_str::<ConfigMap>(released).unwrap().data.unwrap();
        let (told, owed) = parse(&data);
        assert_eq!((told.len(), owed.len()), (2, 2));
        assert_eq!(told.iter().map(|(subject, trouble)| line(subject, trouble)).collect::<String>(), data["told"]);
        assert_eq!(serde_json::to_string(&owed).unwrap(), data["owed"]);
    }
}
