//! Why a request failed.

use std::{error::Error, time::Duration};

use flotilla_object::ObjectExt;
use serde_json::Value;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The server answered, and said no.
    #[error("{message}")]
    Refused { code: u16, reason: String, message: String },
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("{server} did not answer within {} s", .waited.as_secs())]
    TimedOut { server: String, waited: Duration },
    /// A request that cannot be made, or an answer that cannot be read.
    #[error("{0}")]
    Malformed(String),
    #[error("this replica no longer holds the lease")]
    Fenced,
}

impl ApiError {
    /// Reads a `Status`, or else the start of whatever a proxy on the way answered.
    pub(crate) fn refusal(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match status.str_at(&["message"]) {
            "" => format!("status {code}: {}", String::from_utf8_lossy(&body[..body.len().min(300)]).trim()),
            message => message.to_owned(),
        };
        Self::Refused { code, reason: status.str_at(&["reason"]).to_owned(), message }
    }

    /// What the server would answer to a write that rests on an old state.
    pub fn conflict(message: String) -> Self {
        Self::Refused { code: 409, reason: "Conflict".into(), message }
    }

    /// Keeps the innermost cause, since the layers above it only repeat that a request failed.
    pub(crate) fn unreachable(server: &str, error: &dyn Error) -> Self {
        let cause = match error.source() {
            Some(inner) => return Self::unreachable(server, inner),
            None => error.to_string(),
        };
        Self::Unreachable { server: server.into(), cause }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The object has changed since it was read, or it exists already.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The server has understood the request, and validation, admission or authorization has turned it down.
    pub fn is_rejection(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 413 | 422))
    }

    /// Nothing can be created in a namespace that is being deleted.
    pub fn is_namespace_ending(&self) -> bool {
        matches!(self, Self::Refused { code: 403, message, .. } if message.ends_with("because it is being terminated"))
    }

    pub fn is_already_exists(&self) -> bool {
        matches!(self, Self::Refused { reason, .. } if reason == "AlreadyExists")
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(format!("unexpected JSON: {error}"))
    }
}
