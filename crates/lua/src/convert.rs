//! JSON to Lua and back, without losing what Lua cannot hold.
//!
//! Lua 5.1 has one kind of table, no null inside a table, and only doubles. So each table that is sent remembers
//! the JSON that it came from, and what comes back unchanged is taken from there.

use std::collections::HashMap;

use flotilla_plan::interpret::customization::{ANSWER_LIMIT, DEPTH_LIMIT};
use mlua::{Error, Lua, Result, Table, Value as Lv};
use serde_json::{Map, Number, Value};

use crate::budget::Budget;

/// From here on, several integers share one double.
const INEXACT: f64 = (1_u64 << 53) as f64;

pub struct Bridge<'a> {
    lua: &'a Lua,
    budget: &'a Budget,
    /// From each table that was sent to its place in `origins`. No script can reach it.
    tags: Table,
    origins: Vec<&'a Value>,
    /// The large numbers that were sent, by the bits of their double; `None` where two share it.
    large: HashMap<u64, Option<&'a Number>>,
    received: usize,
}

impl<'a> Bridge<'a> {
    pub fn new(lua: &'a Lua, budget: &'a Budget) -> Result<Self> {
        Ok(Self { lua, budget, tags: lua.create_table()?, origins: Vec::new(), large: HashMap::new(), received: 0 })
    }

    pub fn send(&mut self, value: &'a Value) -> Result<Lv> {
        let table = match value {
            Value::Null => return Ok(Lv::Nil),
            Value::Bool(flag) => return Ok(Lv::Boolean(*flag)),
            Value::String(text) => return self.lua.create_string(text).map(Lv::String),
            Value::Number(number) => {
                let double = number.as_f64().unwrap_or_default();
                if double.abs() >= INEXACT {
                    let known = self.large.entry(double.to_bits()).or_insert(Some(number));
                    *known = known.filter(|known| *known == number);
                }
                return Ok(Lv::Number(double));
            }
            Value::Array(items) => {
                let table = self.lua.create_table_with_capacity(items.len(), 0)?;
                // A hole would end `ipairs` early.
                for (index, item) in (1..).zip(items.iter().filter(|item| !item.is_null())) {
                    table.raw_seti(index, self.send(item)?)?;
                }
                table
            }
            Value::Object(fields) => {
                let table = self.lua.create_table_with_capacity(0, fields.len())?;
                for (key, field) in fields {
                    table.raw_set(key.as_str(), self.send(field)?)?;
                }
                table
            }
        };
        self.tags.raw_set(&table, self.origins.len())?;
        self.origins.push(value);
        Ok(Lv::Table(table))
    }

    /// `before` is what the value takes the place of.
    pub fn receive(&mut self, value: &Lv, before: Option<&'a Value>) -> Result<Value> {
        Ok(self.value(value, before, 0)?.unwrap_or_else(|| Map::new().into()))
    }

    /// `None` for an empty table of the script's own making, of which nobody can tell whether it is a list or a map.
    fn value(&mut self, value: &Lv, before: Option<&'a Value>, depth: usize) -> Result<Option<Value>> {
        self.charge(2)?;
        Ok(Some(match value {
            Lv::Nil => Value::Null,
            Lv::Boolean(flag) => Value::Bool(*flag),
            Lv::Integer(number) => self.number(*number as f64, before)?,
            Lv::Number(number) => self.number(*number, before)?,
            Lv::String(text) => {
                self.charge(text.as_bytes().len())?;
                text.to_string_lossy().into()
            }
            Lv::Table(_) if depth >= DEPTH_LIMIT => {
                return Err(Error::runtime(format!("a table holds itself, or nests more than {DEPTH_LIMIT} deep")));
            }
            Lv::Table(table) => return self.table(table, before, depth + 1),
            other => return Err(Error::runtime(format!("a {} cannot be stored in an object", other.type_name()))),
        }))
    }

    fn number(&self, double: f64, before: Option<&Value>) -> Result<Value> {
        if let Some(same) = before.filter(|before| before.as_f64() == Some(double)) {
            return Ok(same.clone());
        }
        match self.large.get(&double.to_bits()) {
            Some(Some(exact)) => Ok(Value::Number((*exact).clone())),
            Some(None) => Err(Error::runtime(format!("it moved one of several integers that Lua rounds to {double}"))),
            None if double.fract() == 0.0 && double.abs() < i64::MAX as f64 => Ok((double as i64).into()),
            None => match Number::from_f64(double) {
                Some(number) => Ok(number.into()),
                None => Err(Error::runtime(format!("{double} cannot be stored in an object"))),
            },
        }
    }

    fn table(&mut self, table: &Table, before: Option<&'a Value>, depth: usize) -> Result<Option<Value>> {
        self.budget.check()?;
        let origin = self.tags.raw_get::<Option<usize>>(table)?.and_then(|tag| self.origins.get(tag).copied());
        let before = origin.or(before);
        let (mut fields, mut named, mut length) = (Map::new(), false, 0);
        for pair in table.pairs::<Lv, Lv>() {
            match pair? {
                (Lv::String(key), field) => {
                    self.charge(key.as_bytes().len())?;
                    let key = key.to_string_lossy();
                    let field = self.value(&field, before.and_then(|before| before.get(&key)), depth)?;
                    fields.extend(field.map(|field| (key, field)));
                    named = true;
                }
                _ => length += 1,
            }
        }
        if named && length > 0 {
            return Err(Error::runtime("a table has both names and other keys; make it a list or a map"));
        } else if length > 0 || (!named && origin.is_some_and(Value::is_array)) {
            return self.list(table, length, before, origin.is_some(), depth).map(Some);
        } else if !named && origin.is_none() {
            let is_empty = |it: &&Value| it.as_array().is_some_and(Vec::is_empty) || it.as_object() == Some(&fields);
            return Ok(before.filter(is_empty).cloned());
        }
        for (key, _) in origin.and_then(Value::as_object).into_iter().flatten().filter(|(_, field)| field.is_null()) {
            self.charge(key.len() + 2)?;
            fields.entry(key).or_insert(Value::Null);
        }
        Ok(Some(fields.into()))
    }

    fn list(
        &mut self,
        table: &Table,
        length: usize,
        old: Option<&'a Value>,
        sent: bool,
        depth: usize,
    ) -> Result<Value> {
        let old = old.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let nulls = old.iter().filter(|item| item.is_null()).count();
        // Nulls have a place to go back to only while the list has as many other items as it had.
        let keeps_nulls = sent && length + nulls == old.len();
        let mut old = old.iter().filter(|item| keeps_nulls || !item.is_null()).peekable();
        let mut items = Vec::new();
        self.charge(2 * nulls)?;
        for index in 1..=length {
            while let Some(null) = old.next_if(|item| item.is_null()) {
                items.push(null.clone());
            }
            let item: Lv = table.raw_get(index)?;
            if item.is_nil() {
                return Err(Error::runtime(format!("a list has no item {index}, but others after it")));
            }
            items.extend(self.value(&item, old.next(), depth)?);
        }
        items.extend(old.filter(|item| item.is_null()).cloned());
        Ok(items.into())
    }

    /// One table can stand in many places, so a result can be far larger than the memory that it takes in Lua.
    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.received += bytes;
        if self.received > ANSWER_LIMIT {
            return Err(Error::runtime(format!("its result is larger than {} MiB", ANSWER_LIMIT >> 20)));
        }
        Ok(())
    }
}
