//! The webhook that takes `managedFields` off the bindings and Works which the controllers create.
//!
//! Nobody reads them, and they are a third or more of what each later write costs the API server. It keeps none for an
//! object that has none, until somebody applies it. A client cannot decline them at a creation; only admission can.

use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_runtime::FIELD_MANAGER;
use serde::Deserialize;
use serde_json::{Value, json};

/// `remove` would fail the request if another webhook had been first.
const PATCH: &str = r#"[{"op":"add","path":"/metadata/managedFields","value":[]}]"#;

/// All of a request that matters here. The object is skipped unparsed.
#[derive(Deserialize)]
pub(crate) struct Request {
    uid: String,
    #[serde(default)]
    options: Value,
}

/// Whoever else uses our field manager's name loses only the record of their own write.
pub(crate) fn response(request: &Request) -> Value {
    let mut response = json!({"uid": request.uid, "allowed": true});
    if request.options["fieldManager"] == FIELD_MANAGER {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(PATCH).into();
    }
    response
}
