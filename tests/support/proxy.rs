//! A TCP proxy on loopback, whose link a test can spoil.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Open,
    /// 4 kB a second on each connection.
    Slow,
    /// A connection that meets it stays open and silent for good, as when a NAT has forgotten it.
    BlackHole,
    /// What a watch sends is held back, and other requests pass. Only for plain HTTP.
    DeafWatches,
}

/// Each state that the link has had, the present one last.
type History = Arc<Mutex<Vec<Link>>>;

pub struct Proxy {
    pub address: SocketAddr,
    history: History,
}

impl Proxy {
    pub fn to(upstream: &str) -> Self {
        let upstream: SocketAddr = upstream.parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), history: Arc::new(vec![Link::Open].into()) };
        let history = Arc::downgrade(&proxy.history);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(history) = history.upgrade() else { return };
                let Ok(server) = TcpStream::connect(upstream) else { continue };
                let born = history.lock().unwrap().len() - 1;
                let is_a_watch = Arc::new(AtomicBool::new(false));
                for (from, to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                    let (history, is_a_watch) = (history.clone(), is_a_watch.clone());
                    std::thread::spawn(move || relay(from, to, &history, born, &is_a_watch));
                }
            }
        });
        proxy
    }

    pub fn set(&self, link: Link) {
        self.history.lock().unwrap().push(link);
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, history: &History, born: usize, is_a_watch: &AtomicBool) {
    let is_dead = || history.lock().unwrap()[born..].contains(&Link::BlackHole);
    let mut buffer = [0; 1024];
    _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if history.lock().unwrap().last() == Some(&Link::Slow) {
            std::thread::sleep(Duration::from_secs(1) * length as u32 / 4000);
        }
        let is_a_request = buffer.starts_with(b"GET ");
        if is_a_request {
            is_a_watch.store(String::from_utf8_lossy(&buffer[..length]).contains("watch=true"), Relaxed);
        }
        while !is_a_request && is_a_watch.load(Relaxed) && history.lock().unwrap().last() == Some(&Link::DeafWatches) {
            std::thread::sleep(Duration::from_millis(10));
        }
        if !is_dead() && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if !is_dead() {
        _ = to.shutdown(Shutdown::Both);
    }
}
