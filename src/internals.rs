//! The engine without a socket, for this repository's tests, benchmarks and fuzz targets. It is no public interface.

use serde_json::Value;

use crate::assessment::Assessor;
use crate::assessment::context::Context;
use crate::cluster::Cluster;
use crate::cluster::fields::quantity::Quantity;
use crate::cluster::records::record::Kind;
use crate::commands::check::candidate as check;
use crate::commands::landing::Landing;
use crate::commands::report::Report;
use crate::files::object::RawObject;
use crate::findings::finding::Code;
use crate::flags::SettingsFlags;
use crate::scheduler::work::WorkLimit;
use crate::settings::Settings;
use crate::webhook::review::{Route, answer};
use crate::webhook::wire::Request;

#[derive(Default)]
pub struct Engine {
    cluster: Cluster,
    settings: Settings,
    pub is_stale: bool,
    /// Panics at a request that the server would have to move aside.
    pub must_be_quick: bool,
}

impl Engine {
    /// Takes the flags of `serve` that bear on policy.
    pub fn new(flags: &[&str]) -> Self {
        #[derive(clap::Parser)]
        #[command(no_binary_name = true)]
        struct Flags {
            #[command(flatten)]
            settings: SettingsFlags,
        }
        Self { settings: <Flags as clap::Parser>::parse_from(flags).settings.settings(), ..Self::default() }
    }

    pub fn put(&mut self, object: &Value) -> anyhow::Result<()> {
        let Some(object) = RawObject::from_value(object, "default") else { return Ok(()) };
        self.cluster.gaps.set_listed(object.kind);
        object.store_in(&mut self.cluster)
    }

    pub fn remove(&mut self, object: &Value) {
        if let Some(object) = RawObject::from_value(object, "default") {
            self.cluster.remove(object.kind, &object.namespace, &object.name);
        }
    }

    /// The answer to an AdmissionReview, or why it is refused. Unlike the server, this lets a panic show.
    pub fn review(&self, path: &str, body: &[u8]) -> Result<Vec<u8>, String> {
        let route = if path == "/mutate" { Route::Mutate } else { Route::Validate };
        let work = WorkLimit::new(if self.must_be_quick { WorkLimit::QUICK } else { WorkLimit::FULL });
        let context = Context { cluster: &self.cluster, settings: &self.settings, fresh: !self.is_stale, work: &work };
        let (json, outcome) = answer(context, route, &Request::parse(body)?);
        assert!(!outcome.panicked, "the review panicked");
        assert!(!(self.must_be_quick && work.is_exhausted()), "the review ran out of steps");
        Ok(json)
    }

    /// One entry of `check -o json`.
    pub fn check(&self, manifest: &Value, stored: Option<&Value>) -> Result<Value, String> {
        self.checked(manifest, stored, false)
    }

    /// The same with `--landing`.
    pub fn check_landing(&self, manifest: &Value, stored: Option<&Value>) -> Result<Value, String> {
        self.checked(manifest, stored, true)
    }

    fn checked(&self, manifest: &Value, stored: Option<&Value>, lands: bool) -> Result<Value, String> {
        let Some(RawObject { kind: Kind::Workload(kind), namespace, .. }) = RawObject::from_value(manifest, "default")
        else {
            return Err("not a workload".into());
        };
        let mut landing = None;
        let inspect = |assessor: &Assessor| landing = lands.then(|| Landing::of(assessor, &[]));
        let settings = Settings { names_everything: true, ..self.settings.clone() };
        let report = check::check(&self.cluster, &settings, kind, &namespace, manifest, stored, inspect);
        Ok(serde_json::json!(Report { landing, ..report.map_err(|invalid| invalid.why)? }))
    }
}

pub fn quantity_in_thousandths(text: &str) -> Option<i64> {
    Quantity::parse(text).map(Quantity::millis)
}

pub fn finding_codes() -> impl Iterator<Item = &'static str> {
    Code::ALL.iter().map(|code| code.name())
}
