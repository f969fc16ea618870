//! Results as CSV.

use serde::Serialize;
use serde_json::Value;

/// A spreadsheet would run text that starts like a formula.
fn inert(text: &str) -> String {
    let text = crate::text::printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => inert(text),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(" "),
        number => number.to_string(),
    }
}

fn flatten(column: &str, value: &Value, cells: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| flatten(&format!("{column}.{key}"), value, cells))
        }
        _ => cells.push((column.trim_start_matches('.').to_owned(), cell(value))),
    }
}

/// A heading, and a row for each of `rows`, whose nested fields are joined by dots.
pub(crate) fn to_csv(gpu: &str, rows: &[impl Serialize]) -> String {
    let write = || -> Result<String, Box<dyn std::error::Error>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for (position, row) in rows.iter().enumerate() {
            let mut cells = vec![("gpu".to_owned(), inert(gpu))];
            flatten("", &serde_json::to_value(row)?, &mut cells);
            if cells[1..].iter().any(|(column, _)| column == "gpu") {
                cells.remove(0);
            }
            if position == 0 {
                writer.write_record(cells.iter().map(|(column, _)| column))?;
            }
            writer.write_record(cells.iter().map(|(_, cell)| cell))?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    };
    write().expect("results are plain data")
}
