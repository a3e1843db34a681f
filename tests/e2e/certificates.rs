//! With `failurePolicy: Fail`, so that any lost call shows.

use std::collections::BTreeSet;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::control_plane::{ControlPlane, collection_of};
use crate::support::install::configurations;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{text, wait_until, wait_up_to};

/// Stands in for the Service: each new connection goes to the next endpoint.
struct Service {
    address: String,
    endpoints: Arc<Mutex<Vec<String>>>,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Service {
    fn new(replicas: &[Server]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoints = Arc::new(Mutex::new(replicas.iter().map(|it| it.address.clone()).collect::<Vec<_>>()));
        let service = Self {
            address: listener.local_addr().unwrap().to_string(),
            endpoints: endpoints.clone(),
            connections: Arc::default(),
        };
        let connections = service.connections.clone();
        std::thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let endpoints = endpoints.lock().unwrap().clone();
                let Ok(server) = TcpStream::connect(&endpoints[turn % endpoints.len()]) else { continue };
                connections.lock().unwrap().push(client.try_clone().unwrap());
                for (mut from, mut to) in [(&client, &server), (&server, &client)]
                    .map(|(a, b)| (a.try_clone().unwrap(), b.try_clone().unwrap()))
                {
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
                }
            }
        });
        service
    }

    /// Makes the API server shake hands again, and so check the certificate of the moment.
    fn drop_idle_connections(&self) {
        self.connections.lock().unwrap().drain(..).for_each(|connection| _ = connection.shutdown(Shutdown::Both));
        std::thread::sleep(Duration::from_millis(150));
    }
}

/// Two replicas that start together, behind one address.
fn replicated(flags: &[&str]) -> (ControlPlane, Vec<Server>, Service) {
    let plane = ControlPlane::start(&nodes(3, 0));
    plane.install_accounts();
    let mut commands = [plane.shipped_command(), plane.shipped_command()];
    let replicas: Vec<_> = std::thread::scope(|scope| {
        let starting = commands.each_mut().map(|command| scope.spawn(|| Server::start(command.args(flags)).ready()));
        starting.map(|replica| replica.join().unwrap()).into()
    });
    let service = Service::new(&replicas);
    plane.point_webhooks_at(&service.address, json!({"failurePolicy": "Fail", "timeoutSeconds": 10}));
    wait_until("both have a certificate for the new address", || {
        replicas.iter().all(|it| it.log().matches("loaded a certificate").count() > 1)
    });
    wait_until("the webhooks are called", || apply(&plane).is_ok());
    (plane, replicas, service)
}

fn apply(plane: &ControlPlane) -> Result<(), String> {
    let reply = plane.call("POST", &format!("{}?dryRun=All", collection_of(&classic())), &classic());
    if reply.is_ok() && reply.warnings.len() == 2 { Ok(()) } else { Err(format!("{reply:?}")) }
}

fn secret_entry(plane: &ControlPlane, key: &str) -> String {
    text(&plane.must("GET", "/api/v1/namespaces/elbowroom/secrets/elbowroom-tls", &Value::Null)["data"][key]).into()
}

#[test]
fn no_apply_fails_through_leaf_and_ca_renewals() {
    let (plane, replicas, service) = replicated(&["--tls-lifetime-seconds", "12"]);
    let (mut leaves, mut authorities, mut has_retired_one) = (BTreeSet::new(), BTreeSet::new(), false);
    wait_up_to(120, "a CA has been replaced and dropped", || {
        (0..5).for_each(|_| apply(&plane).unwrap());
        service.drop_idle_connections();
        leaves.insert(secret_entry(&plane, "tls.crt"));
        authorities.insert(secret_entry(&plane, "ca.crt"));
        let is_retiring = !secret_entry(&plane, "previous-ca.crt").is_empty();
        has_retired_one |= is_retiring;
        has_retired_one && !is_retiring
    });
    assert!(leaves.len() >= 5 && authorities.len() == 2, "{} and {}", leaves.len(), authorities.len());
    for replica in &replicas {
        assert!(replica.metric(r#"requests_total{route="mutate",action="patch"}"#) > Some(20.0));
        assert!(replica.metric("certificate_expiry_timestamp_seconds").is_some());
    }
}

#[test]
fn no_apply_fails_through_the_restart_of_each_replica() {
    let (plane, mut replicas, service) = replicated(&["--drain-seconds", "2"]);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let stream = || (0..5000).take_while(|_| !done.load(Relaxed)).map(|_| apply(&plane).unwrap()).count();
        let streams = [scope.spawn(stream), scope.spawn(stream)];
        for replica in &mut replicas {
            replica.process.signal("TERM");
            wait_until("it is no longer ready", || !replica.admin("/readyz").is_ok());
            service.endpoints.lock().unwrap().retain(|address| *address != replica.address);
            assert!(replica.process.0.wait().unwrap().success());
            *replica = Server::start(&mut plane.shipped_command()).ready();
            service.endpoints.lock().unwrap().push(replica.address.clone());
        }
        done.store(true, Relaxed);
        assert!(streams.into_iter().all(|stream| (20..5000).contains(&stream.join().unwrap())));
    });
}

#[test]
fn a_wiped_bundle_is_restored() {
    let (plane, _replicas, service) = replicated(&[]);
    let bundles = || {
        configurations()
            .iter()
            .map(|it| plane.get(it)["webhooks"][0]["clientConfig"]["caBundle"].take())
            .collect::<Vec<_>>()
    };
    let before = bundles();
    assert_eq!(before, [secret_entry(&plane, "ca.crt"), secret_entry(&plane, "ca.crt")]);
    plane.point_webhooks_at(&service.address, json!({"failurePolicy": "Fail"}));
    wait_until("the bundles are back", || bundles() == before);
    wait_until("applies pass", || apply(&plane).is_ok());
}
