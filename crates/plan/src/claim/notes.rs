//! What a pass remembers in a binding's annotations, as JSON. A note that says nothing is not stored.

use flotilla_object::{ObjectMeta, is_default};
use serde::{Serialize, de::DeserializeOwned};

/// One that cannot be read counts as missing.
pub fn read<T: DeserializeOwned + Default>(meta: &ObjectMeta, key: &str) -> T {
    meta.annotation(key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn write<T: Serialize + Default + PartialEq>(meta: &mut ObjectMeta, key: &str, note: &T) {
    match Some(note).filter(|note| !is_default(*note)).and_then(|note| serde_json::to_string(note).ok()) {
        Some(text) => meta.annotations.insert(key.into(), text),
        None => meta.annotations.remove(key),
    };
}
