//! Keeps other users of the machine, and other sites in the browser, out.
//!
//! The token in the printed address earns a cookie, which gets the page. A browser sends a cookie to every port of a
//! host, so data also takes the token itself, which the page keeps for its own origin and sends as a header.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use flotilla_object::digest;
use http::{HeaderValue, StatusCode, header, uri::Authority};
use uuid::Uuid;

const TOKEN_HEADER: &str = "x-flotilla-token";
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub struct Guard {
    listening: SocketAddr,
    token: String,
    /// With its name.
    cookie: String,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Known,
    /// It has the token in its address, and is given the cookie.
    Newcomer,
    Stranger,
    Foreign,
}

impl Guard {
    pub fn new(listening: SocketAddr) -> Self {
        let secret = || Uuid::new_v4().simple().to_string();
        Self { listening, token: secret(), cookie: format!("flotilla-{}={}", listening.port(), secret()) }
    }

    pub fn address(&self) -> String {
        format!("http://{}/?token={}", self.listening, self.token)
    }

    fn judge<B>(&self, request: &http::Request<B>) -> Verdict {
        let header = |name| request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        // The port may be that of a tunnel. Another name could be one that a site has pointed at this machine.
        let host = header(header::HOST.as_str()).unwrap_or_default();
        let is_local = host.parse::<Authority>().is_ok_and(|it| {
            let name = it.host().trim_matches(['[', ']']);
            !host.contains('@')
                && (name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback()))
        });
        // Digests are compared, so that the time it takes tells nothing.
        let is_same = |given: &str, own: &str| digest(&given) == digest(&own);
        let has_cookie = header("cookie").unwrap_or_default().split(';').any(|it| is_same(it.trim(), &self.cookie));
        let mut offered =
            request.uri().query().unwrap_or_default().split('&').filter_map(|it| it.strip_prefix("token="));
        let is_for_data = request.uri().path().starts_with("/api/");
        match header("origin") {
            _ if !is_local => Verdict::Foreign,
            Some(origin) if origin.strip_prefix("http://") != Some(host) => Verdict::Foreign,
            _ if is_for_data && !is_same(header(TOKEN_HEADER).unwrap_or_default(), &self.token) => Verdict::Stranger,
            _ if !is_for_data && offered.any(|it| is_same(it, &self.token)) => Verdict::Newcomer,
            _ if has_cookie => Verdict::Known,
            _ => Verdict::Stranger,
        }
    }
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.judge(&request) {
        Verdict::Known => next.run(request).await,
        Verdict::Newcomer => {
            let cookie = format!("{}; Path=/; HttpOnly; SameSite=Strict", guard.cookie);
            ([(header::SET_COOKIE, cookie)], next.run(request).await).into_response()
        }
        Verdict::Stranger => {
            (StatusCode::UNAUTHORIZED, "Open the address that flotilla ui has printed, with its token.").into_response()
        }
        Verdict::Foreign => {
            (StatusCode::FORBIDDEN, "This is served only to its own page, on loopback.").into_response()
        }
    };
    HEADERS
        .into_iter()
        .for_each(|(name, value)| _ = response.headers_mut().insert(name, HeaderValue::from_static(value)));
    response
}

#[cfg(test)]
mod tests {
    use super::{Verdict::*, *};

    #[test]
    fn the_page_takes_the_token_or_the_cookie_and_data_takes_both() {
        let guard = Guard::new("127.0.0.1:7".parse().unwrap());
        let (token, cookie) = ((TOKEN_HEADER, &*guard.token), ("cookie", &*format!("a=b; {}", guard.cookie)));
        let (here, signed) = (("host", "127.0.0.1:7"), format!("/plan?token={}", guard.token));
        for (path, headers, expected) in [
            (&*signed, vec![here], Newcomer),
            (&signed, vec![("host", "localhost:9")], Newcomer),
            (&signed, vec![("host", "[::1]:7")], Newcomer),
            (&signed, vec![("host", "example.com:7")], Foreign),
            (&signed, vec![("host", "127.0.0.1.example.com")], Foreign),
            (&signed, vec![], Foreign),
            ("/?token=", vec![here], Stranger),
            ("/assets/main.js", vec![here, cookie], Known),
            ("/api/live", vec![here, cookie], Stranger),
            ("/api/live", vec![here, token], Stranger),
            ("/api/live", vec![here, cookie, token, ("origin", "http://127.0.0.1:7")], Known),
            ("/api/live", vec![here, cookie, token, ("origin", "http://127.0.0.1:8")], Foreign),
            ("/api/live", vec![here, cookie, token, ("origin", "null")], Foreign),
        ] {
            let request = headers.iter().fold(http::Request::get(path), |it, (name, value)| it.header(*name, *value));
            assert_eq!(guard.judge(&request.body(()).unwrap()), expected, "{path} {headers:?}");
        }
    }
}
