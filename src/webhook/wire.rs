//! The AdmissionReview. Its objects stay raw JSON, so that a request costs one pass before any is decoded.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use json_patch::Patch;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::cluster::Text;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

/// The API server takes objects of up to 3 MiB, and an update carries two.
pub const LARGEST_BODY: usize = 8 << 20;
const DEEPEST_NESTING: usize = 100;
/// Three bytes of JSON can decode to a hundred, so the size of a body does not bound its cost.
const MOST_VALUES: usize = 200_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: Text,
    kind: Text,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    pub kind: GroupKind,
    #[serde(default)]
    pub resource: Resource,
    #[serde(default)]
    pub sub_resource: Option<Text>,
    #[serde(default)]
    pub name: Text,
    #[serde(default)]
    pub namespace: Text,
    pub operation: Text,
    #[serde(default, borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(default, borrow)]
    pub old_object: Option<&'a RawValue>,
    #[serde(default)]
    pub dry_run: Option<bool>,
    /// Its objects would take too much memory to decode.
    #[serde(skip)]
    pub is_oversized: bool,
}

#[derive(Deserialize)]
pub struct GroupKind {
    #[serde(default)]
    pub group: Text,
    pub kind: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resource {
    pub group: Text,
    pub resource: Text,
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        let extent = Extent::of(body);
        if extent.depth > DEEPEST_NESTING {
            return Err(format!("the body is nested more than {DEEPEST_NESTING} levels deep"));
        }
        let refusal = |why: &dyn std::fmt::Display| format!("the body is not an {API_VERSION} {KIND}: {why}");
        let text = std::str::from_utf8(body).map_err(|error| refusal(&error))?;
        let review: Review = serde_json::from_str(text).map_err(|error| refusal(&error))?;
        if review.api_version != API_VERSION || review.kind != KIND {
            return Err(refusal(&"its apiVersion or kind differs"));
        }
        if review.request.uid.is_empty() {
            return Err(refusal(&"request.uid is empty"));
        }
        Ok(Self { is_oversized: extent.values > MOST_VALUES, ..review.request })
    }
}

/// serde_json limits the depth of what it decodes, but not of what it skips.
#[derive(Default)]
struct Extent {
    depth: usize,
    values: usize,
}

impl Extent {
    /// Zero for JSON that is plainly within both limits.
    fn of(json: &[u8]) -> Self {
        let mut extent = Self::default();
        if json.len() <= MOST_VALUES && json.iter().filter(|&&byte| byte | 0x20 == b'{').count() <= DEEPEST_NESTING {
            return extent;
        }
        let mut depth = 0_usize;
        let mut in_string = false;
        let mut bytes = json.iter();
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => _ = bytes.next(),
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'{' | b'[' => {
                    depth += 1;
                    extent = Self { depth: extent.depth.max(depth), values: extent.values + 1 };
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                b',' => extent.values += 1,
                _ => {}
            }
        }
        extent
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub audit_annotations: BTreeMap<&'static str, Cow<'static, str>>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    message: String,
}

impl<'a> Response<'a> {
    pub fn allowing(request: &'a Request) -> Self {
        Self { uid: &request.uid, allowed: true, ..Self::default() }
    }

    /// With code 400 and no reason, kubectl prints the message as it is.
    pub fn deny(&mut self, message: String) {
        (self.allowed, self.status) = (false, Some(Status { code: 400, message }));
    }

    pub fn set_patch(&mut self, patch: &Patch) {
        self.patch = serde_json::to_vec(patch).ok().map(|json| base64::engine::general_purpose::STANDARD.encode(json));
        self.patch_type = self.patch.is_some().then_some("JSONPatch");
    }

    pub fn to_json(&self) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply<'a> {
            api_version: &'static str,
            kind: &'static str,
            response: &'a Response<'a>,
        }
        serde_json::to_vec(&Reply { api_version: API_VERSION, kind: KIND, response: self }).unwrap_or_default()
    }
}
