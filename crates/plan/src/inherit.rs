//! What is taken over from Karmada stays as Karmada left it, until its template next changes.
//!
//! The takeover [marks](marks) what it finds with `flotilla.io/inherited`, and the pass honours the marks:
//!
//! | on | the mark | keeps |
//! | --- | --- | --- |
//! | a Work | a digest of what we would render | [Karmada's manifest](work), and its copy unwritten |
//! | a binding | a digest of what it was scheduled for, and the time | [Karmada's clusters and shares](placement) |
//! | a template | its digest | it from being sent, if Karmada did not send it |
//!
//! A mark that no longer matches is dropped, and nothing sets one again.

mod mark;
pub mod placement;
#[cfg(test)]
mod tests;
pub mod work;

use flotilla_api::keys::annotation;
use flotilla_object::ObjectExt;
use serde_json::Value;

pub use self::mark::{Marks, Takeover, last_written, marks};
use crate::claim::content::Content;

/// Whether Karmada did not send the template, and it has not changed since.
pub fn is_skipped(template: &Value) -> bool {
    template.annotation(annotation::INHERITED).is_some_and(|mark| mark == Content::of(template, None).plain)
}

/// Whether a server makes the same of both.
pub fn is_equivalent(this: &Value, that: &Value) -> bool {
    covers(this, that) && covers(that, this)
}

/// Whether `whole` has every value of `part`. What a server leaves out, such as an empty list, counts as there.
fn covers(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(part)) => part.iter().all(|(key, it)| covers(&whole[key], it)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| covers(whole, part))
        }
        (Value::Null, Value::Array(part)) => part.is_empty(),
        _ => whole == part,
    }
}
