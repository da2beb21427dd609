//! Objects for tests.

use flotilla_object::yaml;
use serde_json::Value;

pub fn parse(text: &str) -> Value {
    yaml::documents(text.as_bytes()).unwrap().remove(0)
}
