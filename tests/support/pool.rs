//! Lends control planes to tests, one test at a time, since starting one costs more than most tests do.

use std::sync::Mutex;

use serde_json::{Value, json};

use super::control_plane::{ControlPlane, collection, path_of};
use super::install::configurations;
use super::objects::{NAMESPACE, namespace};
use super::text;

/// What tests leave in their namespace, beyond the kinds that [`ControlPlane::clear`] deletes.
const LEFTOVERS: [(&str, &str); 4] =
    [("policy/v1", "PodDisruptionBudget"), ("v1", "ConfigMap"), ("v1", "Secret"), ("v1", "Event")];

struct Pool {
    idle: Vec<ControlPlane>,
    borrowers: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), borrowers: 0 });

/// Returns its control plane to the pool when it is dropped.
pub struct BorrowedPlane(Option<ControlPlane>);

impl ControlPlane {
    /// Like [`Self::start`], for a test that makes only namespaces, the kinds that [`Self::clear`] deletes and the
    /// [`LEFTOVERS`] in `shop`, and that may [`Self::install`] elbowroom.
    pub fn from_pool(objects: &[Value]) -> BorrowedPlane {
        let mut pool = POOL.lock().unwrap();
        pool.borrowers += 1;
        let mut borrowed = BorrowedPlane(pool.idle.pop());
        drop(pool);
        match &borrowed.0 {
            Some(plane) => plane.reset(),
            None => borrowed.0 = Some(Self::start(&[])),
        }
        objects.iter().for_each(|object| borrowed.put(object));
        borrowed
    }

    fn reset(&self) {
        configurations().iter().for_each(|configuration| self.delete(configuration));
        self.clear();
        for (api_version, kind) in LEFTOVERS {
            self.must("DELETE", &collection(api_version, kind, NAMESPACE), &Value::Null);
        }
        for stored in self.list("v1", "Namespace", "") {
            let name = text(&stored["metadata"]["name"]);
            if !name.starts_with("kube-") && !["default", "elbowroom", NAMESPACE].contains(&name) {
                self.delete_empty_namespace(&stored);
            }
        }
        self.put(&namespace(NAMESPACE));
    }

    /// No namespace controller runs, so nothing else lifts the finalizer.
    fn delete_empty_namespace(&self, namespace: &Value) {
        let mut terminating = self.must("DELETE", &path_of(namespace), &Value::Null);
        terminating["spec"] = json!({"finalizers": []});
        self.must("PUT", &format!("{}/finalize", path_of(namespace)), &terminating);
    }
}

impl std::ops::Deref for BorrowedPlane {
    type Target = ControlPlane;
    fn deref(&self) -> &ControlPlane {
        self.0.as_ref().unwrap()
    }
}

impl Drop for BorrowedPlane {
    fn drop(&mut self) {
        let mut pool = POOL.lock().unwrap();
        // A test that failed may have left anything behind.
        if !std::thread::panicking() {
            pool.idle.extend(self.0.take());
        }
        pool.borrowers -= 1;
        // A static is never dropped, so the last borrower stops the processes.
        if pool.borrowers == 0 {
            pool.idle.clear();
        }
    }
}
