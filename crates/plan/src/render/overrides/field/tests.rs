use flotilla_api::overrides::OverriderOperator::{self, Add, Remove, Replace};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::render::overrides::pointer;

fn edited(format: &str, text: &str, operator: OverriderOperator, path: &str, value: &Value) -> Result<String, String> {
    let overrider = json!({"fieldPath": "/text", format: [{"subPath": path, "operator": operator, "value": value}]});
    let mut object = json!({"text": text});
    super::edit(&mut object, &serde_json::from_value(overrider).unwrap())?;
    Ok(object["text"].as_str().unwrap().to_owned())
}

#[track_caller]
fn check(format: &str, cases: &[(&str, OverriderOperator, &str, Value, &str)]) {
    for (text, operator, path, value, expected) in cases {
        let result = edited(format, text, *operator, path, value);
        assert_eq!(result.as_deref(), Ok(*expected), "{operator:?} {path} in {text:?}");
    }
}

#[test]
#[rustfmt::skip]
fn json_keeps_all_other_bytes() {
    check("json", &[
        (r#"{"z": 1.10, "a":  "x", "n": 123456789012345678901234567890e999}"#, Replace, "/a", json!(2), r#"{"z": 1.10, "a":  2, "n": 123456789012345678901234567890e999}"#),
        ("{\r\n\t\"a\": 1\r\n}\r\n", Add, "/b", json!({"c": "\""}), "{\r\n\t\"a\": 1,\r\n\t\"b\": {\"c\":\"\\\"\"}\r\n}\r\n"),
        ("\u{feff}{}", Add, "/a~1b", json!(null), "\u{feff}{\"a/b\": null}"),
        (r#"{"\u0061": 1}"#, Add, "/a", json!(2), r#"{"\u0061": 2}"#),
        ("{\n  \"a\": 1,\n  \"b\": 2\n}", Remove, "/a", json!(null), "{\n  \"b\": 2\n}"),
        ("{\n  \"a\": 1,\n  \"b\": 2\n}", Remove, "/b", json!(null), "{\n  \"a\": 1\n}"),
        ("[[1, 2]]", Add, "/0/1", json!(9), "[[1, 9, 2]]"),
        ("[[1, 2]]", Remove, "/0/-1", json!(null), "[[1]]"),
        (" [1]\n", Replace, "", json!({}), " {}\n"),
    ]);
}

#[test]
#[rustfmt::skip]
fn yaml_keeps_all_other_bytes() {
    check("yaml", &[
        ("# top\né:   db # which\nv: 1.10\nc: NO\n---\nx: {{ t }\n", Replace, "/é", json!("db-eu"), "# top\né:   db-eu # which\nv: 1.10\nc: NO\n---\nx: {{ t }\n"),
        ("---\n---\na: 1\n", Replace, "/a", json!("3306"), "---\n---\na: \"3306\"\n"),
        ("a: 1", Add, "/on", json!("no"), "a: 1\n\"on\": \"no\""),
        ("a: 1\n", Replace, "/a", json!("x\nb: 2 # c\u{2028}"), "a: \"x\\nb: 2 # c\\u2028\"\n"),
        ("\u{feff}a:\r\n  b: 1 # one\r\nc: 2\r\n", Add, "/a/d", json!({"e": [1]}), "\u{feff}a:\r\n  b: 1 # one\r\n  d:\r\n    e:\r\n      - 1\r\nc: 2\r\n"),
        ("a: # none\nb: 2\n", Replace, "/a", json!(1), "a: 1 # none\nb: 2\n"),
        ("a: # many\n  - 1\nb: 2\n", Replace, "/a", json!(1), "a: 1 # many\nb: 2\n"),
        ("a: !!str &x 5\n", Replace, "/a", json!(6), "a: 6\n"),
        ("&k a: 1\nb: 2\n", Remove, "/a", json!(null), "b: 2\n"),
        ("a: |\n  x\n\n# b\nb: 2\n", Replace, "/a", json!("z"), "a: z\n\n# b\nb: 2\n"),
        ("a: |\n  x\n\n", Add, "/b", json!(2), "a: |\n  x\nb: 2\n\n"),
        ("a: |+\n  x\n\n", Add, "/b", json!(2), "a: |+\n  x\n\nb: 2\n"),
        ("a: >-\nb: 1\n", Remove, "/a", json!(null), "b: 1\n"),
        ("p:\n- a\n# last\nq: 1\n", Add, "/p/-", json!("b"), "p:\n- a\n- b\n# last\nq: 1\n"),
        ("- a\n-\n", Add, "/0", json!({"k": 1, "l": 2}), "- k: 1\n  l: 2\n- a\n-\n"),
        ("- a\n-\n", Replace, "/1", json!("b"), "- a\n- b\n"),
        ("- k: 1\n  l: 2\n", Remove, "/0/k", json!(null), "- l: 2\n"),
        ("a: 1 # gone\n# stays\nb: 2\n", Remove, "/a", json!(null), "# stays\nb: 2\n"),
        ("a:\n- 1\nb: 2\n", Remove, "/a/0", json!(null), "a: []\nb: 2\n"),
        ("a: 1\n", Remove, "/a", json!(null), "{}\n"),
        ("a: {b: 1, c}\n", Replace, "/a/c", json!([2]), "a: {b: 1, c: [2]}\n"),
        ("a: [1, # one\n  2]\n", Remove, "/a/1", json!(null), "a: [1, # one\n  ]\n"),
        ("a: []\n", Add, "/a/-", json!("x,y"), "a: [\"x,y\"]\n"),
        ("? a\n: 1\n80: x\n", Replace, "/80", json!(true), "? a\n: 1\n80: true\n"),
        ("# c\na: 1\n---\nb: 2\n", Replace, "", json!([1, 2]), "# c\n- 1\n- 2\n---\nb: 2\n"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_yaml_edit_does_not_spread_through_aliases() {
    let aliased = "a: &x\n  k: 1.10\n  l: [NO]\nb: *x\nc: 1\n";
    let merged = "a: &x {k: 1, m: {o: 1}}\nb:\n  <<: *x\n";
    check("yaml", &[
        (aliased, Replace, "/c", json!(2), "a: &x\n  k: 1.10\n  l: [NO]\nb: *x\nc: 2\n"),
        (aliased, Replace, "/b", json!(2), "a: &x\n  k: 1.10\n  l: [NO]\nb: 2\nc: 1\n"),
        (aliased, Add, "/b/l/-", json!(2), "a: &x\n  k: 1.10\n  l: [NO]\nb: {k: 1.10, l: [NO, 2]}\nc: 1\n"),
        (aliased, Replace, "/a/k", json!(2), "a: &x\n  k: 2\n  l: [NO]\nb: {k: 1.10, l: [NO]}\nc: 1\n"),
        (aliased, Remove, "/a", json!(null), "b: {k: 1.10, l: [NO]}\nc: 1\n"),
        (merged, Replace, "/b/k", json!(2), "a: &x {k: 1, m: {o: 1}}\nb:\n  <<: *x\n  k: 2\n"),
        (merged, Replace, "/b/m/o", json!(2), "a: &x {k: 1, m: {o: 1}}\nb:\n  <<: *x\n  m: {o: 2}\n"),
        ("a: &x\n  <<: {m: {o: 1}}\nb: *x\n", Replace, "/a/m/o", json!(2), "a: &x\n  <<: {m: {o: 1}}\n  m: {o: 2}\nb: {<<: {m: {o: 1}}, m: {o: 1}}\n"),
    ]);
}

#[test]
fn failures_name_the_cause_and_quote_no_content() {
    let doubling: String = (1..40).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1)).collect();
    let chain: String = (1..150).map(|n| format!("k{n}: &k{n} [*k{}]\n", n - 1)).collect();
    let cases = [
        ("json", "{\"a\": hunter2}".to_owned(), "/a", "not valid JSON, at line 1"),
        ("json", "{\"a\": 1, \"a\": 2}".to_owned(), "/a", "more than once"),
        ("json", "{\"a\": \"hunter2\"}".to_owned(), "/a/b", "neither a map nor a list"),
        ("json", "[".repeat(100_000), "/0", "not valid JSON"),
        ("json", "[1]".to_owned(), "/1", "has no item"),
        ("json", "[1]".to_owned(), "", "cannot be removed"),
        ("yaml", "a: [hunter2".to_owned(), "/a", "not valid YAML"),
        ("yaml", "a: *hunter2".to_owned(), "/a", "not valid YAML"),
        ("yaml", "a: hunter2".to_owned(), "/b", "no field \"b\""),
        ("yaml", "a: 1\na: 2".to_owned(), "/a", "more than once"),
        ("yaml", "# nothing\n".to_owned(), "/a", "no YAML document"),
        ("yaml", "<<: {a: 1}".to_owned(), "/a", "merge key"),
        ("yaml", "a: &a [*a]".to_owned(), "/a", "alias lies inside"),
        ("yaml", format!("{}1{}", "[".repeat(200), "]".repeat(200)), "/0", "levels deep"),
        ("yaml", format!("k0: &k0 x\n{chain}"), "/k0", "levels deep"),
        ("yaml", format!("k0: &k0 x\n{doubling}"), "/k0", "aliases expand"),
    ];
    for (format, text, path, expected) in cases {
        let error = edited(format, &text, Remove, path, &Value::Null).unwrap_err();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error} should say {expected}");
    }
}

fn values() -> impl Strategy<Value = Value> {
    let scalars = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "(no|1\\.10|~|[a-c #:,'\"\n\\[{é-]{0,6})".prop_map(Value::from),
    ];
    scalars.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("[a-d]", inner, 0..4).prop_map(|map| map.into_iter().collect()),
        ]
    })
}

fn paths(value: &Value, prefix: &str) -> Vec<String> {
    let (children, new): (Vec<_>, _) = match value {
        Value::Object(map) => (map.iter().map(|(key, value)| (key.clone(), value)).collect(), "new"),
        Value::Array(items) => (items.iter().enumerate().map(|(n, item)| (n.to_string(), item)).collect(), "-"),
        _ => return vec![prefix.to_owned()],
    };
    let below = children.into_iter().flat_map(|(step, child)| paths(child, &format!("{prefix}/{step}")));
    below.chain([prefix.to_owned(), format!("{prefix}/{new}")]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_splice_means_what_the_patch_means(
        (first, second, value) in (values(), values(), values()),
        operator in prop::sample::select(vec![Add, Remove, Replace]),
        choice: prop::sample::Index,
    ) {
        let document = json!({"a": first, "b": second});
        let places: Vec<_> = paths(&document, "").into_iter().filter(|path| !path.is_empty()).collect();
        let path = choice.get(&places);
        let mut patched = document.clone();
        let expected = pointer::patch(&mut patched, &pointer::parse(path).unwrap(), operator, value.clone()).ok().map(|()| patched);
        let pretty = serde_json::to_string_pretty(&document).unwrap();
        let block = super::yaml_print::block(&document, " # note\r\n").unwrap();
        let library = serde_saphyr::to_string(&document).unwrap();
        for (format, text) in [("json", &document.to_string()), ("json", &pretty), ("yaml", &pretty), ("yaml", &block), ("yaml", &library)] {
            let result = edited(format, text, operator, path, &value);
            let read = result.as_ref().ok().map(|text| match format {
                "json" => serde_json::from_str::<Value>(text).unwrap(),
                _ => serde_saphyr::from_str(text).unwrap(),
            });
            prop_assert_eq!(&read, &expected, "{:?} {} in {:?} gave {:?}", operator, path, text, result);
        }
    }

    #[test]
    fn no_text_causes_a_panic(text in "(a|b|é|: |- |\\? |\n| |&x |\\*x|!t |\\||#|\\[|\\]|\\{|\\}|,|<<|---){0,14}", path in "(/(a|b|0|-)){0,3}") {
        for operator in [Add, Remove, Replace] {
            if let Ok(text) = edited("yaml", &text, operator, &path, &json!({"k": [1]})) {
                prop_assert!(super::yaml_tree::parse(&text).is_ok());
            }
        }
    }
}
