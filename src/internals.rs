//! The engine without a socket, for this repository's tests, benchmarks and fuzz targets. It is no public interface.

use parking_lot::RwLock;
use serde_json::{Value, json};

use crate::assessment::{Assessor, Context};
use crate::cluster::{Cluster, Kind, Quantity};
use crate::commands::check::{Input, Rejected, Written};
use crate::commands::landing::{Landing, LandingRequest};
use crate::commands::report::Report;
use crate::files::object::RawObject;
use crate::findings::Code;
use crate::flags::SettingsFlags;
use crate::scheduler::WorkLimit;
use crate::settings::Settings;
use crate::webhook::review::{Route, answer};
use crate::webhook::wire::Request;

#[derive(Default)]
pub struct Engine {
    cluster: RwLock<Cluster>,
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
        self.cluster.get_mut().gaps.set_listed(object.kind);
        object.store_in(self.cluster.get_mut())
    }

    pub fn remove(&mut self, object: &Value) {
        if let Some(object) = RawObject::from_value(object, "default") {
            self.cluster.get_mut().remove(object.kind, &object.namespace, &object.name);
        }
    }

    /// The answer to an AdmissionReview, or why it is refused. Unlike the server, this lets a panic show.
    pub fn review(&self, path: &str, body: &[u8]) -> Result<Vec<u8>, String> {
        let route = if path == "/mutate" { Route::Mutate } else { Route::Validate };
        let work = WorkLimit::new(if self.must_be_quick { WorkLimit::QUICK } else { WorkLimit::FULL });
        let context =
            Context { cluster: &self.cluster.read(), settings: &self.settings, fresh: !self.is_stale, work: &work };
        let (json, outcome) = answer(context, route, &Request::parse(body)?);
        assert!(!outcome.panicked, "the review panicked");
        assert!(!(self.must_be_quick && work.is_exhausted()), "the review ran out of steps");
        Ok(json)
    }

    /// One entry of `check -o json`.
    pub fn check(&self, manifest: &Value, stored: Option<&Value>) -> Result<Value, String> {
        Ok(self.check_all(&[(manifest, stored)])?.remove(0))
    }

    /// The entries for several manifests, each with its stored object.
    pub fn check_all(&self, input: &[(&Value, Option<&Value>)]) -> Result<Vec<Value>, String> {
        Ok(self.reports(input, |_, _| {})?.iter().map(|report| json!(report)).collect())
    }

    /// One entry with `--landing`.
    pub fn check_landing(&self, manifest: &Value, stored: Option<&Value>) -> Result<Value, String> {
        let mut landing = None;
        let inspect = |_, assessor: &Assessor| landing = Some(Landing::of(assessor, LandingRequest::by(&[])));
        let report = self.reports(&[(manifest, stored)], inspect)?.remove(0);
        Ok(json!(Report { landing, ..report }))
    }

    fn reports(
        &self,
        input: &[(&Value, Option<&Value>)],
        inspect: impl FnMut(usize, &Assessor),
    ) -> Result<Vec<Report>, String> {
        let written = |&(manifest, stored): &(&Value, Option<&Value>)| match RawObject::from_value(manifest, "default")
        {
            Some(RawObject { kind: Kind::Workload(kind), namespace, .. }) => {
                Ok(Written { kind, namespace, manifest: manifest.clone(), stored: stored.cloned(), original: None })
            }
            _ => Err("not a workload"),
        };
        let workloads = input.iter().map(written).collect::<Result<_, _>>()?;
        let settings = Settings { names_everything: true, ..self.settings.clone() };
        let mut input = Input { cluster: &mut self.cluster.write(), settings: &settings, workloads, supporting: &[] };
        input.check(inspect).map_err(|Rejected(_, invalid)| invalid.why)
    }
}

pub fn quantity_in_thousandths(text: &str) -> Option<i64> {
    Quantity::parse(text).map(Quantity::millis)
}

pub fn finding_codes() -> impl Iterator<Item = &'static str> {
    Code::ALL.iter().map(|code| code.name())
}
