use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use super::*;

/// A server that makes each answer from the request's head, in lower case.
fn server(mut answer: impl FnMut(&str) -> &'static str + Send + 'static) -> Config {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let head = BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let answer = answer(&String::from_iter(head).to_lowercase());
            write!(socket, "HTTP/1.1 {answer}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
    });
    let mut config = Config::new(url.parse().unwrap());
    config.root_cert = Some(Vec::new());
    config
}

/// A client of a server that gives these answers in turn.
fn answered(answers: &'static [&'static str]) -> Client {
    let mut answers = answers.iter();
    Client::new(&server(move |_| answers.next().unwrap())).unwrap()
}

#[tokio::test]
async fn a_plugin_is_asked_again_when_its_token_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let issue = |token: &str| {
        let status = serde_json::json!({"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"});
        std::fs::write(file.path(), serde_json::json!({"kind": "ExecCredential", "status": status}).to_string())
    };
    let mut config = server(|head| if head.contains("bearer second") { "200 OK" } else { "401 No" });
    let plugin = serde_json::json!({"command": "cat", "args": [file.path()], "interactiveMode": "Never"});
    config.auth_info.exec = serde_json::from_value(plugin).unwrap();
    issue("first").unwrap();
    let client = Client::new(&config).unwrap();
    issue("second").unwrap();
    assert_eq!(client.get("/", JSON).await.unwrap_err().code(), Some(401));
    client.get("/", JSON).await.unwrap();
}

#[tokio::test]
async fn only_a_429_that_names_a_short_pause_is_sent_again() {
    let began = Instant::now();
    answered(&["429 Busy\r\nRetry-After: 1", "200 OK"]).get("/", JSON).await.unwrap();
    assert!(began.elapsed() >= Duration::from_secs(1));
    for (answers, code) in [
        (&["429 Busy", "200 OK"], 429),
        (&["429 Busy\r\nRetry-After: 600", "200 OK"], 429),
        (&["503 Down\r\nRetry-After: 1", "200 OK"], 503),
    ] {
        assert_eq!(answered(answers).get("/", JSON).await.unwrap_err().code(), Some(code));
    }
}
