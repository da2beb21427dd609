//! `--sort-by`.

use anyhow::{Result, ensure};
use flotilla_object::Quantity;
use flotilla_object::jsonpath::{Template, text_of};
use serde_json::Value;

/// Text is cut into runs, each ending in digits that compare as a number: by their count, and then by themselves.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Missing,
    Amount(Quantity),
    Text(Vec<(String, usize, String)>),
}

/// Rows that tie keep their order.
pub fn sort<T>(rows: &mut [T], field: &Template, object: impl Fn(&T) -> Value) -> Result<()> {
    let key = |row: &T| field.values(&object(row)).unwrap_or_default().first().map_or(Key::Missing, |it| key(it));
    let is_there = rows.is_empty() || rows.iter().any(|row| key(row) != Key::Missing);
    ensure!(is_there, "no object has the field of --sort-by; look for its path with -o json");
    rows.sort_by_cached_key(key);
    Ok(())
}

fn key(value: &Value) -> Key {
    let text = text_of(value);
    match Quantity::from_json(value) {
        _ if value.is_null() => Key::Missing,
        Ok(amount) if text.contains(|c: char| c.is_ascii_digit()) => Key::Amount(amount),
        _ => {
            let (mut runs, mut rest) = (Vec::new(), text.as_str());
            while !rest.is_empty() {
                let (word, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len()));
                let (digits, tail) = tail.split_at(tail.find(|c: char| !c.is_ascii_digit()).unwrap_or(tail.len()));
                let digits = digits.trim_start_matches('0');
                runs.push((word.to_owned(), digits.len(), digits.to_owned()));
                rest = tail;
            }
            Key::Text(runs)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_quantities_and_names_sort_by_meaning() {
        let field = Template::field(".a").unwrap();
        for expected in [json!([null, -1, 2, 10]), json!(["900Mi", "1Gi", "2Gi"]), json!(["a", "web-2", "web-10"])] {
            let mut rows: Vec<Value> = expected.as_array().unwrap().iter().rev().cloned().collect();
            sort(&mut rows, &field, |row| json!({"a": row})).unwrap();
            assert_eq!(json!(rows), expected);
        }
        assert!(sort(&mut [1], &field, |_| json!({})).is_err());
    }
}
