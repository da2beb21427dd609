//! Stand-ins on loopback for what real servers cannot show: what reaches a member, and what reaches an HTTP proxy.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

pub struct Double {
    pub address: SocketAddr,
    /// The head of each request, in lower case.
    heard: Arc<Mutex<Vec<String>>>,
}

impl Double {
    /// It echoes after an upgrade, tunnels a CONNECT to `beyond` and nowhere else, pads its headers on
    /// request, and has one custom metric.
    pub fn start(beyond: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let this = Self { address: listener.local_addr().unwrap(), heard: Arc::default() };
        let heard = this.heard.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take(1000) {
                let heard = heard.clone();
                thread::spawn(move || converse(stream, beyond, &heard));
            }
        });
        this
    }

    /// The last request that holds `text`.
    pub fn heard(&self, text: &str) -> Option<String> {
        self.heard.lock().unwrap().iter().rfind(|head| head.contains(text)).cloned()
    }
}

fn converse(mut stream: TcpStream, beyond: SocketAddr, heard: &Mutex<Vec<String>>) -> io::Result<u64> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.map(|line| line.to_lowercase() + "\n").collect::<String>();
    heard.lock().unwrap().push(head.clone());
    if head.starts_with("connect ") {
        let far = TcpStream::connect(beyond)?;
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut onward = far.try_clone()?;
        thread::spawn(move || io::copy(&mut reader, &mut onward));
        return io::copy(&mut &far, &mut stream);
    }
    if let Some(protocol) = head.lines().find_map(|line| line.strip_prefix("upgrade: ")) {
        write!(stream, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: {protocol}\r\n\r\n")?;
        return io::copy(&mut reader, &mut stream);
    }
    if let Some(bytes) = head.lines().find_map(|line| line.strip_prefix("x-padding-bytes: ")?.parse().ok()) {
        let padding = "x".repeat(bytes);
        return write!(stream, "HTTP/1.1 200 OK\r\nX-Padding: {padding}\r\nConnection: close\r\n\r\n{{}}").map(|()| 0);
    }
    let body = json!({
        "groups": [{"versions": [{"groupVersion": "custom.metrics.k8s.io/v1beta2"}]}],
        "resources": [{"name": "pods/load", "namespaced": true, "kind": "MetricValueList", "verbs": ["get"]}],
        "items": [{"describedObject": {"name": "web"}, "value": "1500m"}],
    });
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n{body}").map(|()| 0)
}
