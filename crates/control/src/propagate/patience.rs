//! How long each template's report has been put off. It only paces writes, so a restart may lose it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use flotilla_api::names::Identity;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Patience(Mutex<BTreeMap<Identity, Instant>>);

impl Patience {
    pub fn put_off(&self, template: &Identity) -> Duration {
        self.0.lock().entry(template.clone()).or_insert_with(Instant::now).elapsed()
    }

    pub fn end(&self, template: &Identity) {
        self.0.lock().remove(template);
    }
}
