//! Short, stable digests of content.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// The first 96 bits of the SHA-256 of a value's compact JSON, in hexadecimal.
///
/// Digests are stored in users' objects, so this must never change. JSON maps are ordered by key.
pub fn digest(value: &(impl Serialize + ?Sized)) -> String {
    // Only a map with keys that aren't strings fails to serialize, and no object has one.
    let sum = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
    format!("{:024x}", sum.iter().take(12).fold(0, |bits, byte| bits << 8 | u128::from(*byte)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn digests_are_fixed_and_ignore_key_order() {
        assert_eq!(digest(&json!({})), "44136fa355b3678a1146ad16");
        assert_eq!(digest(&886), "000f21ac06aceb9cdd0575e8", "leading zeros stay");
        let parse = |text| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(digest(&parse(r#"{"a":1,"b":2}"#)), digest(&parse(r#"{"b":2,"a":1}"#)));
    }
}
