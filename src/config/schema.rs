//! Describes every key: its type from [`Hardware`], and its meaning and default from the root preset.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{Hardware, presets, settings::Settings};
use crate::Result;

fn property<'a>(schema: &'a mut Value, key: &str) -> &'a mut Value {
    key.split('.').fold(schema, |table, part| &mut table["properties"][part])
}

/// A file names only what differs from the one that it extends.
fn make_optional(schema: &mut schemars::Schema) {
    schema.remove("required");
    schema.remove("format");
    schemars::transform::transform_subschemas(&mut make_optional, schema);
}

pub(crate) fn json() -> Result<Value> {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema =
        settings.with_transform(make_optional).into_generator().into_root_schema_for::<Hardware>().to_value();
    schema["title"] = "warpsim config".into();
    let files = json!({"type": "string", "pattern": r"\.(toml|config)$"});
    *property(&mut schema, "extends") = json!({
        "description": "the built-in GPU or the file that the other keys are laid over",
        "default": presets::ROOT,
        "anyOf": [{"enum": presets::names().collect::<Vec<_>>()}, files],
    });
    for (key, value, comment) in Settings::preset(presets::ROOT)?.described() {
        let own = property(&mut schema, key);
        (own["description"], own["default"]) = (comment.into(), json!(value));
    }
    Ok(schema)
}

fn takes(schema: &Value) -> String {
    match (schema["enum"].as_array().or(schema["examples"].as_array()), schema["type"].as_str()) {
        (Some(words), _) => {
            words.iter().filter_map(Value::as_str).map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
        }
        (_, Some("array")) => "sizes".into(),
        (_, kind) => kind.unwrap_or("size").into(),
    }
}

/// The page `docs/config-keys.md`.
pub(crate) fn reference() -> Result<String> {
    let (mut schema, root) = (json()?, presets::ROOT);
    let mut page = format!(
        "# Config keys\n\n`warpsim schema --markdown` prints this page. [Configuration](configuration.md) says how to set a key, \
         and [`{root}.toml`](../configs/{root}.toml) what the sources in brackets are.\n\n\
         | Key | Takes | `{root}` | Meaning and source |\n|---|---|---|---|\n"
    );
    for (key, value, comment) in Settings::preset(root)?.described() {
        page += &format!("| `{key}` | {} | `{value}` | {comment} |\n", takes(property(&mut schema, key)));
    }
    Ok(page)
}
