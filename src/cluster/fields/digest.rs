//! Tells whether two pod templates are the same to their controller, without keeping either.
//!
//! The controller compares templates after defaulting, with `1000m` equal to `1` and empty equal to absent. So the
//! digest leaves out every field that holds its default, and a manifest matches the object stored from it.

use std::borrow::Cow;
use std::fmt;

use serde::de::value::SeqDeserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::labels::Text;
use super::meta::REPLICA_SET_KEYS;
use super::quantity::Quantity;

/// In a snapshot's template that held no free text, `rest` of it before it was cut down. Saved snapshots therefore
/// depend on how it is computed. The API server drops unknown fields, so a request never has it.
pub const DIGEST_FIELD: &str = "elbowroomPlainDigest";
/// The same in version 1, where every template has it.
pub const VERSION_1_DIGEST_FIELD: &str = "elbowroomDigest";
const SPREAD_FIELD: &str = "topologySpreadConstraints";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    /// Of everything but the spread constraints.
    pub rest: u64,
    /// Of the spread constraints; 0 for none.
    pub spread: u64,
}

impl Digest {
    pub fn of_template(json: &str) -> serde_json::Result<Self> {
        let mut spread = 0;
        let field = Field { parent: "", key: "template", spread: &mut spread };
        let rest = field.deserialize(&mut serde_json::Deserializer::from_str(json))?;
        Ok(Self { rest: rest.unwrap_or(0), spread })
    }

    /// Whether these are the template's constraints.
    pub fn has_spread(self, constraints: &[Value]) -> bool {
        if self.spread == 0 { constraints.is_empty() } else { Self::of_spread(constraints) == self.spread }
    }

    pub fn of_spread(constraints: &[Value]) -> u64 {
        let field = Field { parent: "spec", key: SPREAD_FIELD, spread: &mut 0 };
        field.deserialize(SeqDeserializer::new(constraints.iter())).ok().flatten().unwrap_or(0)
    }
}

/// Hashes one value. `None` means that it is as good as absent.
struct Field<'a> {
    parent: &'a str,
    key: &'a str,
    spread: &'a mut u64,
}

impl Field<'_> {
    /// Whether the key is the author's own word, rather than a field of the API.
    fn in_free_map(&self) -> bool {
        matches!(
            self.parent,
            "labels" | "annotations" | "nodeSelector" | "matchLabels" | "volumeAttributes" | "options"
        )
    }

    fn holds_quantity(&self) -> bool {
        matches!(self.parent, "requests" | "limits" | "overhead") || matches!(self.key, "sizeLimit" | "divisor")
    }

    fn default_text(&self) -> &'static str {
        match (self.parent, self.key) {
            (_, "terminationMessagePath") => "/dev/termination-log",
            (_, "terminationMessagePolicy") => "File",
            ("spec", "restartPolicy") => "Always",
            ("spec", "dnsPolicy") => "ClusterFirst",
            ("spec", "schedulerName") => "default-scheduler",
            ("spec", "volumeMode") => "Filesystem",
            ("ports", "protocol") => "TCP",
            ("httpGet", "scheme") => "HTTP",
            ("httpGet", "path") => "/",
            ("fieldRef", "apiVersion") => "v1",
            _ => "",
        }
    }

    fn default_number(&self) -> Option<i64> {
        Some(match (self.parent, self.key) {
            ("spec", "terminationGracePeriodSeconds") => 30,
            (_, "timeoutSeconds" | "successThreshold") => 1,
            (_, "periodSeconds") => 10,
            (_, "failureThreshold") => 3,
            (_, "initialDelaySeconds" | "hostPort") => 0,
            (_, "defaultMode") => 0o644,
            (_, "expirationSeconds") => 3600,
            _ => return None,
        })
    }

    /// Other empty objects mean something: an empty selector matches everything.
    fn empty_object_is_absent(&self) -> bool {
        matches!(
            (self.parent, self.key),
            ("spec", "securityContext")
                | (_, "metadata" | "labels" | "annotations" | "nodeSelector" | "matchLabels" | "emptyDir")
                | (_, "resources" | "requests" | "limits")
        )
    }
}

fn default_pull_policy(image: &str) -> &'static str {
    let (name, pinned) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    match name.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if !pinned => "Always",
        _ => "IfNotPresent",
    }
}

/// Borrowed unless it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

fn entry(key: &str, value: u64) -> u64 {
    hash(key.as_bytes(), value)
}

impl<'de> DeserializeSeed<'de> for Field<'_> {
    type Value = Option<u64>;
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Field<'_> {
    type Value = Option<u64>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Self::Value, E> {
        let off_by_default =
            matches!(self.key, "hostNetwork" | "hostPID" | "hostIPC" | "readOnly" | "stdin" | "stdinOnce" | "tty");
        Ok((value || !off_by_default).then(|| hash(&[value.into()], 1)))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Self::Value, E> {
        if self.holds_quantity() {
            return self.visit_str(&value.to_string());
        }
        Ok((self.default_number() != Some(value)).then(|| hash(&value.to_le_bytes(), 2)))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Self::Value, E> {
        self.visit_i64(value as i64)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Self::Value, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Self::Value, E> {
        if self.in_free_map() {
            let is_revision = self.parent == "labels" && REPLICA_SET_KEYS.contains(&self.key);
            return Ok((!is_revision).then(|| hash(value.as_bytes(), 3)));
        }
        if self.holds_quantity()
            && let Some(millis) = Quantity::parse(value).map(Quantity::millis)
        {
            return Ok((self.key != "divisor" || millis != 0).then(|| hash(&millis.to_le_bytes(), 4)));
        }
        Ok((!value.is_empty() && value != self.default_text()).then(|| hash(value.as_bytes(), 3)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let Field { parent, key, spread } = self;
        let mut sum = None;
        while let Some(item) = items.next_element_seed(Field { parent, key, spread })? {
            sum = Some(hash(&item.unwrap_or(0).to_le_bytes(), sum.unwrap_or(5)));
        }
        Ok(sum)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let is_container = matches!(self.key, "containers" | "initContainers");
        // A sum, since the order of keys means nothing.
        let mut sum = 0_u64;
        let mut image = Text::default();
        let mut pull_policy = Text::default();
        let mut account = None;
        let mut recorded = None;
        while let Some(Key(key)) = map.next_key()? {
            let field = Field { parent: self.key, key: &key, spread: self.spread };
            match (self.key, &*key) {
                (_, "image") if is_container => image = map.next_value::<Option<Text>>()?.unwrap_or_default(),
                (_, "imagePullPolicy") if is_container => {
                    pull_policy = map.next_value::<Option<Text>>()?.unwrap_or_default();
                }
                ("template", DIGEST_FIELD | VERSION_1_DIGEST_FIELD) => {
                    recorded = u64::from_str_radix(&map.next_value::<Text>()?, 16).ok()
                }
                ("template", "$patch") => _ = map.next_value::<IgnoredAny>()?,
                ("spec", SPREAD_FIELD) => *self.spread = map.next_value_seed(field)?.unwrap_or(0),
                ("spec", "serviceAccountName") => account = map.next_value_seed(field)?.or(account),
                ("spec", "serviceAccount") => account = account.or(map.next_value_seed(field)?),
                _ => sum = sum.wrapping_add(map.next_value_seed(field)?.map_or(0, |value| entry(&key, value))),
            }
        }
        if is_container {
            let policy = if pull_policy.is_empty() { default_pull_policy(&image) } else { &pull_policy };
            sum = sum.wrapping_add(entry(policy, hash(image.as_bytes(), 6)));
        }
        sum = sum.wrapping_add(account.map_or(0, |account| entry("serviceAccountName", account)));
        Ok(recorded.or((sum != 0 || !self.empty_object_is_absent()).then(|| hash(&sum.to_le_bytes(), 7))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn digest(spec: Value) -> Digest {
        Digest::of_template(&json!({"metadata": {"labels": {"app": "web"}}, "spec": spec}).to_string()).unwrap()
    }

    #[test]
    fn a_manifest_equals_the_template_stored_from_it() {
        let written = digest(json!({"serviceAccountName": "web", "tolerations": [], "containers": [{
            "name": "main", "image": "registry:5000/web", "ports": [{"containerPort": 80}],
            "resources": {"requests": {"cpu": 0.5, "memory": "1024Mi"}}, "readinessProbe": {"httpGet": {"port": 80}}}]}));
        let stored = json!({"metadata": {"creationTimestamp": null, "labels": {"app": "web", "pod-template-hash": "x"}},
            "spec": {"serviceAccount": "web", "serviceAccountName": "web", "restartPolicy": "Always",
            "securityContext": {}, "terminationGracePeriodSeconds": 30, "containers": [{
            "name": "main", "image": "registry:5000/web", "imagePullPolicy": "Always",
            "ports": [{"containerPort": 80, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}},
            "readinessProbe": {"httpGet": {"port": 80, "path": "/", "scheme": "HTTP"}, "periodSeconds": 10}}]}});
        assert_eq!(written, Digest::of_template(&stored.to_string()).unwrap());
    }

    #[test]
    fn what_the_controller_tells_apart_differs() {
        let specs = [
            json!({}),
            json!({"affinity": {}}),
            json!({"nodeSelector": {"pool": ""}}),
            json!({"containers": [{"image": "web:1"}]}),
            json!({"containers": [{"image": "web:1", "imagePullPolicy": "Always"}]}),
            json!({"containers": [{"args": ["a", "b"]}]}),
            json!({"containers": [{"args": ["b", "a"]}]}),
            json!({"containers": [{"args": ["b", "a", ""]}]}),
            json!({"initContainers": [{}]}),
            json!({"initContainers": [{"restartPolicy": "Always"}]}),
            json!({"automountServiceAccountToken": false}),
        ];
        let digests: std::collections::HashSet<_> = specs.iter().map(|spec| digest(spec.clone()).rest).collect();
        assert_eq!(digests.len(), specs.len());
    }

    #[test]
    fn spread_is_digested_apart() {
        let constraints = [json!({"maxSkew": 1, "topologyKey": "zone"})];
        let spread = Digest::of_spread(&constraints);
        assert_ne!(spread, 0);
        assert_eq!(digest(json!({"topologySpreadConstraints": constraints})), Digest { spread, ..digest(json!({})) });
    }
}
