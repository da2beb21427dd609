use super::*;

fn of(namespace: Value) -> Result<Value, String> {
    options(&serde_json::from_value(namespace).unwrap())
}

fn with_options(changes: Value) -> Result<Value, String> {
    let mut options = json!({
        "retentionOptions": {
            "retentionPeriod": "1h30m", "blockSize": "1h", "bufferFuture": "0", "bufferPast": "1.5s",
            "blockDataExpiryAfterNotAccessPeriod": "5m0s",
        },
        "indexOptions": {"blockSize": "60m"},
    });
    json_patch::merge(&mut options, &changes);
    of(json!({"options": options}))
}

#[test]
fn a_preset_goes_out_with_its_integers_as_text() {
    let expected = json!({
        "bootstrapEnabled": true, "flushEnabled": true, "writesToCommitLog": true, "cleanupEnabled": true,
        "snapshotEnabled": true,
        "retentionOptions": {
            "retentionPeriodNanos": "3456000000000000", "blockSizeNanos": "86400000000000",
            "bufferFutureNanos": "600000000000", "bufferPastNanos": "1200000000000",
            "blockDataExpiry": true, "blockDataExpiryAfterNotAccessPeriodNanos": "600000000000",
        },
        "indexOptions": {"enabled": true, "blockSizeNanos": "86400000000000"},
        "aggregationOptions": {"aggregations": [
            {"aggregated": true, "attributes": {"resolutionNanos": "60000000000", "downsampleOptions": {"all": true}}},
        ]},
    });
    assert_eq!(of(json!({"preset": "1m:40d"})), Ok(expected));
    assert_eq!(policies(&of(json!({"preset": "10s:2d"})).unwrap()), [["10000000000", "172800000000000"]]);
}

#[test]
fn zero_values_are_left_out_but_not_from_extended_options() {
    let aggregations = json!([
        {"aggregated": false, "attributes": {"resolution": "ignored"}},
        {"aggregated": true, "attributes": {"resolution": "1s", "downsampleOptions": {}}},
    ]);
    let extended = json!({"type": "a", "options": {"b": false}});
    let wire = with_options(json!({"aggregationOptions": {"aggregations": aggregations}, "extendedOptions": extended}));
    let expected = json!({
        "retentionOptions": {
            "retentionPeriodNanos": "5400000000000", "blockSizeNanos": "3600000000000", "bufferPastNanos": "1500000000",
            "blockDataExpiryAfterNotAccessPeriodNanos": "300000000000",
        },
        "indexOptions": {"blockSizeNanos": "3600000000000"},
        "aggregationOptions": {"aggregations": [
            {}, {"aggregated": true, "attributes": {"resolutionNanos": "1000000000", "downsampleOptions": {}}},
        ]},
        "extendedOptions": extended,
    });
    assert_eq!(wire, Ok(expected));
}

#[test]
fn what_the_coordinator_would_refuse_is_named() {
    for (field, text, named) in [
        ("retentionPeriod", "2d", "retentionPeriod: \"2d\" is not a duration"),
        ("retentionPeriod", "PT2H", "is not a duration"),
        ("retentionPeriod", "9999999h", "is not a duration"),
        ("retentionPeriod", "59m", "at least blockSize"),
        ("bufferPast", "-1s", "is not a duration"),
        ("bufferPast", "", "is not a duration"),
        ("bufferPast", "1h", "bufferPast: it must be less"),
        ("bufferFuture", "2h", "bufferFuture: it must be less"),
        ("blockSize", "0s", "more than 0"),
        ("blockSize", "30m", "indexOptions.blockSize: it must equal"),
    ] {
        let refusal = with_options(json!({"retentionOptions": {field: text}})).unwrap_err();
        assert!(refusal.contains(named), "{refusal}");
    }
    for namespace in [json!({}), json!({"preset": "1s:1d"}), json!({"preset": "10s:2d", "options": {}})] {
        assert!(of(namespace).unwrap_err().starts_with("preset: "));
    }
}

#[test]
fn spelled_out_zeros_and_unknown_fields_are_no_difference() {
    let wanted = with_options(json!({"aggregationOptions": {"aggregations": [{}]}})).unwrap();
    let mut stored = wanted.clone();
    let answer = json!({
        "repairEnabled": false, "later": 1, "extendedOptions": null,
        "retentionOptions": {"bufferFutureNanos": "0", "bufferPastNanos": 1_500_000_000},
        "aggregationOptions": {"aggregations": [{"aggregated": false, "attributes": null}]},
    });
    json_patch::merge(&mut stored, &answer);
    assert_eq!(difference(&wanted, &stored), None);
    stored.set_at(&PERIOD, "1");
    assert_eq!(difference(&wanted, &stored).unwrap(), "retentionOptions.retentionPeriod");
}
