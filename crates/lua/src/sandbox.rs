//! One Lua state, for one call.

use flotilla_plan::interpret::customization::Operation;
use mlua::{Error, Function, HookTriggers, Lua, LuaOptions, StdLib, VmState, chunk::ChunkMode};
use serde_json::Value;

use crate::{World, budget::Budget, convert::Bridge, jumps, library};

const MEMORY_LIMIT: usize = 64 << 20;
/// Compiling cannot be interrupted, and for some sources its time grows with the square of their size.
const SOURCE_LIMIT: usize = 128 << 10;
/// Few, because a single instruction can copy megabytes.
const INSTRUCTIONS_PER_CHECK: u32 = 32;
const LONGEST_MESSAGE: usize = 500;

pub struct Sandbox {
    lua: Lua,
    budget: Budget,
    /// Calls a function, and turns whatever it raises into text.
    guarded: Function,
}

impl Sandbox {
    pub fn new(world: World) -> Result<Self, String> {
        let build = || {
            let (lua, budget) = (state(StdLib::STRING | StdLib::TABLE | StdLib::MATH)?, Budget::default());
            let guarded = library::install(&lua, &budget, world)?;
            let (triggers, left) = (HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK), budget.clone());
            lua.set_global_hook(triggers, move |_, _| left.check().map(|()| VmState::Continue))?;
            Ok(Self { lua, budget, guarded })
        };
        build().map_err(|error| describe(&error))
    }

    /// Runs the script's top level, and gives the function that it has defined.
    pub fn define(&self, source: &str, operation: Operation) -> Result<Function, String> {
        let (chunk, name) = (load(&self.lua, source)?, operation.function());
        self.budget.start();
        self.guarded.call::<()>(chunk).map_err(|error| describe(&error))?;
        self.lua.globals().get(name).map_err(|_| format!("the script defines no function {name}"))
    }

    /// The function's first result, and the requirements that follow a replica count.
    pub fn call(&self, source: &str, operation: Operation, arguments: [&Value; 2]) -> Result<[Value; 2], String> {
        let explain = |error| describe(&error);
        let mut bridge = Bridge::new(&self.lua, &self.budget).map_err(explain)?;
        let [first, second] = arguments.map(|argument| bridge.send(argument).map_err(explain));
        let function = self.define(source, operation)?;
        let (value, extra): (mlua::Value, mlua::Value) =
            self.guarded.call((function, first?, second?)).map_err(explain)?;

        // A large result that came in time is not too late.
        self.budget.start();
        let is_whole = matches!(operation, Operation::Retain | Operation::Revise | Operation::Aggregate);
        let value = bridge.receive(&value, is_whole.then_some(arguments[0])).map_err(explain)?;
        let extra = if operation == Operation::Replicas { extra } else { mlua::Nil };
        Ok([value, bridge.receive(&extra, None).map_err(explain)?])
    }
}

/// Whether the source compiles. Nothing of it runs.
pub fn compile(source: &str) -> Result<(), String> {
    load(&state(StdLib::NONE).map_err(|error| describe(&error))?, source).map(drop)
}

fn state(libraries: StdLib) -> mlua::Result<Lua> {
    let lua = Lua::new_with(libraries, LuaOptions::new())?;
    lua.set_memory_limit(MEMORY_LIMIT)?;
    Ok(lua)
}

fn load(lua: &Lua, source: &str) -> Result<Function, String> {
    if source.len() > SOURCE_LIMIT {
        return Err(format!("the script is larger than {} KiB", SOURCE_LIMIT >> 10));
    }
    let source = jumps::rewrite(source)?;
    // Lua does not verify bytecode, so only text is taken.
    lua.load(&*source).set_name("=script").set_mode(ChunkMode::Text).into_function().map_err(|error| describe(&error))
}

/// The cause alone, on one line.
pub fn describe(error: &Error) -> String {
    let message = match error {
        Error::CallbackError { cause, .. } => return describe(cause),
        Error::SyntaxError { message, .. } | Error::RuntimeError(message) | Error::MemoryError(message) => message,
        other => &other.to_string(),
    };
    match message.split("\nstack traceback:").next().unwrap_or_default() {
        "not enough memory" => format!("it used more than {} MiB of memory", MEMORY_LIMIT >> 20),
        message => {
            let line = message.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
            line.take(LONGEST_MESSAGE).collect::<String>().replace("script:", "line ")
        }
    }
}
