//! What manifests and snapshots share. The YAML reader also takes JSON, byte-order marks and UTF-16.

use serde_json::Value;

/// kubectl prints a list's `kind` after its items, and YAML that stops early is still YAML.
pub const CUT_SHORT: &str = "it has `items` and no `kind: List`, so it was probably cut short; save it again";

pub const MOST_DEPTH: usize = 100;

/// Reads scalars as kubectl does. Size is left unlimited, but not nesting or the expansion of aliases.
pub fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            max_total_scalar_bytes: usize::MAX,
            max_depth: MOST_DEPTH,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// To the API server a null field is an absent one.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

pub fn describe(error: &serde_saphyr::Error) -> String {
    error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
}
