//! From a JSON tree to one of the API's types.

use serde::de::{DeserializeOwned, Error};
use serde_json::Value;

/// An error names the field. Each other way to read a type would be another copy of its parsing code.
pub fn typed<T: DeserializeOwned>(object: &Value) -> serde_json::Result<T> {
    serde_path_to_error::deserialize(object).map_err(Error::custom)
}

#[cfg(test)]
mod tests {
    use flotilla_api::policy::Policy;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_names_its_field() {
        let policy = json!({"spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": 7}]}});
        let error = typed::<Policy>(&policy).unwrap_err().to_string();
        assert_eq!(error, "spec.resourceSelectors[0].kind: invalid type: integer `7`, expected a string");
    }
}
