//! Shows a classifier's best classes.

use sardonyx::reports::{Class, Ranking};
use serde_json::{Value as Json, json};

use crate::text::{counted, number, table};

/// How many rows of a batch are shown as text.
const SHOWN_ROWS: usize = 20;

pub fn json(ranking: &Ranking) -> Json {
    let class =
        |class: &Class| json!({ "index": class.index, "label": ranking.label(class), "score": class.score });
    let rows: Json = ranking.rows.iter().map(|row| row.iter().map(class).collect::<Json>()).collect();
    json!({ "output": ranking.output, "rows": rows })
}

pub fn text(ranking: &Ranking) -> String {
    let percent = |share: f64| format!("{:.1}%", 100.0 * share);
    let columns = [
        ("row", '>', ranking.rows.len() > 1),
        ("class", '>', true),
        ("label", '<', ranking.labels.is_some()),
        ("score", '>', true),
        ("softmax", '>', ranking.are_probabilities.contains(&false)),
    ];
    let mut lines = vec![columns.map(|column| column.0.to_owned())];
    for (position, row) in ranking.rows.iter().take(SHOWN_ROWS).enumerate() {
        lines.extend(row.iter().map(|class| {
            let (index, label) = (class.index.to_string(), ranking.label(class).unwrap_or("").to_owned());
            [position.to_string(), index, label, number(class.score), percent(class.softmax)]
        }));
    }
    let shown = |line: [String; 5]| {
        line.into_iter().zip(columns).filter(|(_, c)| c.2).map(|(cell, _)| cell).collect()
    };
    let alignment: String = columns.iter().filter(|column| column.2).map(|column| column.1).collect();

    let table = table(&alignment, lines.into_iter().map(shown));
    match ranking.rows.len().saturating_sub(SHOWN_ROWS) {
        0 => table,
        more => format!("{table}\n  and {}, which --json shows", counted(more, "more row")),
    }
}
