//! Stand-in proxies on loopback. Each leads to one server, and only for the name [`HIDDEN_HOST`].

use std::io::{BufReader, Read, Result, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::api_server::{HIDDEN_HOST, read_head};

/// It wants the user `me` and the password `open@sesame`.
pub fn http(upstream: SocketAddr) -> SocketAddr {
    start(upstream, |client| {
        let head = read_head(&mut BufReader::new(&*client))?;
        let is_allowed = head.starts_with(&format!("CONNECT {HIDDEN_HOST}:443 "))
            && head.contains(&BASE64_STANDARD.encode("me:open@sesame"));
        client.write_all(if is_allowed { b"HTTP/1.1 200 \r\n\r\n" } else { b"HTTP/1.1 407 \r\n\r\n" })?;
        Ok(is_allowed)
    })
}

pub fn socks5(upstream: SocketAddr) -> SocketAddr {
    start(upstream, |client| {
        client.read_exact(&mut [0; 3])?;
        client.write_all(&[5, 0])?;
        let expected = [&[5, 1, 0, 3, HIDDEN_HOST.len() as u8], HIDDEN_HOST.as_bytes(), &443u16.to_be_bytes()].concat();
        let mut request = vec![0; expected.len()];
        client.read_exact(&mut request)?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        Ok(request == expected)
    })
}

fn start(upstream: SocketAddr, greet: fn(&mut TcpStream) -> Result<bool>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            if greet(&mut client).unwrap_or(false) {
                let server = TcpStream::connect(upstream).unwrap();
                relay(client.try_clone().unwrap(), server.try_clone().unwrap());
                relay(server, client);
            }
        }
    });
    address
}

fn relay(mut from: TcpStream, mut to: TcpStream) {
    std::thread::spawn(move || {
        _ = to.set_nodelay(true);
        _ = std::io::copy(&mut from, &mut to);
        _ = to.shutdown(Shutdown::Both);
    });
}
