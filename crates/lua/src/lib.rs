//! Runs interpreter scripts, in Lua 5.1 and within limits.
//!
//! Every call gets a new Lua state, so nothing passes from one call to the next. A script can reach no file, process
//! or network. The only thing that this crate reads from outside is the clock that ends a script which runs too long.

mod admit;
mod budget;
mod convert;
mod jumps;
mod library;
mod sandbox;

use flotilla_object::Time;
use flotilla_plan::interpret::customization::{Answer, Operation, Question};
use serde_json::{Value, json};

pub use self::admit::{field_of, findings};
use self::sandbox::Sandbox;

/// What a script sees of the world.
#[derive(Clone, Copy)]
pub struct World {
    /// For `os.time` and `os.date`.
    pub now: Time,
    /// Takes each line that the script prints.
    pub print: fn(&str),
}

/// Calls the function that `source` defines for the question's operation.
pub fn ask(source: &str, question: &Question, world: World) -> Result<Answer, String> {
    let made;
    let second = match question.operation {
        Operation::Retain => question.observed,
        Operation::Revise => {
            made = json!(question.replicas);
            Some(&made)
        }
        // Scripts test for nil to learn that there are no members.
        Operation::Aggregate if !question.items.is_empty() => {
            made = json!(question.items);
            Some(&made)
        }
        _ => None,
    };
    let arguments = [question.object, second.unwrap_or(&Value::Null)];
    let [value, requirements] = Sandbox::new(world)?.call(source, question.operation, arguments)?;
    Answer::read(question, value, requirements)
}

/// Runs the top level of a script, to see that it defines the operation's function.
pub fn check(source: &str, operation: Operation, world: World) -> Result<(), String> {
    Sandbox::new(world)?.define(source, operation).map(drop)
}

#[cfg(test)]
mod tests;
