//! For each Work, the fields in which its copy was last found to differ.
//!
//! A copy's status may change all the time, and the member is asked again only if more than that has.

use std::collections::HashMap;

use flotilla_runtime::Key;
use parking_lot::Mutex;

/// Each with its `basis`, which is a digest of what was compared.
#[derive(Default)]
pub struct Comparisons(Mutex<HashMap<Key, (String, Vec<String>)>>);

impl Comparisons {
    pub fn recall(&self, work: &Key, basis: &str) -> Option<Vec<String>> {
        self.0.lock().get(work).filter(|(known, _)| known == basis).map(|(_, fields)| fields.clone())
    }

    pub fn note(&self, work: &Key, basis: String, fields: Vec<String>) {
        self.0.lock().insert(work.clone(), (basis, fields));
    }

    pub fn forget(&self, work: &Key) {
        self.0.lock().remove(work);
    }
}
