//! A webhook on loopback that misbehaves on demand. `/caches` interprets the kind Cache, and `/refuse/CODE` is an
//! admission webhook that makes its API server answer with that status.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_object::ObjectExt;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Working,
    /// It takes requests, and hangs up on them when the mode changes.
    Hanging,
    Down,
    /// Its answers are too large.
    Flooding,
    Stopped,
}

/// The mode, and how many requests have been left hanging.
type State = Arc<(Mutex<(Mode, usize)>, Condvar)>;

pub struct Server {
    pub port: u16,
    /// PEM, in base64.
    pub ca_bundle: String,
    state: State,
}

impl Server {
    /// Its certificate is for `name` and for 127.0.0.1.
    pub fn start(name: &str) -> Self {
        let made = rcgen::generate_simple_self_signed([name.into(), "127.0.0.1".into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let tls = ServerConfig::builder_with_provider(flotilla_runtime::cryptography().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key);
        let (tls, listener) = (Arc::new(tls.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let (port, state): (_, State) =
            (listener.local_addr().unwrap().port(), Arc::new((Mutex::new((Mode::Working, 0)), Condvar::new())));
        let shared = state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| shared.0.lock().unwrap().0 != Mode::Stopped) {
                let (tls, state) = (ServerConnection::new(tls.clone()).unwrap(), shared.clone());
                socket.set_nodelay(true).unwrap();
                thread::spawn(move || serve(BufReader::new(StreamOwned::new(tls, socket)), &state));
            }
        });
        Self { port, ca_bundle: BASE64_STANDARD.encode(made.cert.pem()), state }
    }

    pub fn set(&self, mode: Mode) {
        self.state.0.lock().unwrap().0 = mode;
        self.state.1.notify_all();
    }

    pub fn hanging(&self) -> usize {
        self.state.0.lock().unwrap().1
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.set(Mode::Stopped);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(mut stream: BufReader<impl Read + Write>, state: &State) -> io::Result<()> {
    loop {
        let head: Vec<String> = (&mut stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let refusal = head.first().and_then(|it| it.strip_prefix("POST /refuse/")?.get(..3)?.parse::<u16>().ok());
        let is_known = |_: &usize| refusal.is_some() || head[0].starts_with("POST /caches?");
        let Some(length) = length.filter(is_known) else { return Ok(()) };
        let mut body = vec![0; length];
        stream.read_exact(&mut body)?;
        let mut held = state.0.lock().unwrap();
        let answer = match held.0 {
            Mode::Working if refusal.is_some() => {
                let uid = &serde_json::from_slice::<Value>(&body)?["request"]["uid"];
                let status = json!({"code": refusal, "message": format!("refused with {}", json!(refusal))});
                let response = json!({"uid": uid, "allowed": false, "status": status});
                json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
                    .to_string()
            }
            Mode::Working => {
                json!({"response": respond(&serde_json::from_slice::<Value>(&body)?["request"])}).to_string()
            }
            Mode::Flooding => " ".repeat(4 << 20),
            Mode::Down | Mode::Stopped => return Ok(()),
            Mode::Hanging => {
                held.1 += 1;
                drop(state.1.wait_while(held, |held| held.0 == Mode::Hanging));
                return Ok(());
            }
        };
        drop(held);
        let whole = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{answer}",
            answer.len()
        );
        stream.get_mut().write_all(whole.as_bytes())?;
        stream.get_mut().flush()?;
    }
}

fn respond(request: &Value) -> Value {
    let patch = |path: &str, value: Value| {
        let steps = json!([{"op": "add", "path": path, "value": value}]);
        json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(steps.to_string())})
    };
    let reports = request.list_at(&["aggregatedStatus"]).iter().filter(|item| item["status"]["seen"] == true).count();
    let mut response = match request.str_at(&["operation"]) {
        "InterpretReplica" => json!({"replicas": request["object"]["spec"]["shards"]}),
        "ReviseReplica" => patch("/spec/shards", request["replicas"].clone()),
        "InterpretStatus" => json!({"rawStatus": {"seen": true}}),
        "InterpretHealth" => json!({"healthy": true}),
        "AggregateStatus" => patch("/status", json!({"reports": reports})),
        _ => json!({}),
    };
    (response["uid"], response["successful"]) = (request["uid"].clone(), true.into());
    response
}
