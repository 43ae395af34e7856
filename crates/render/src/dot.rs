//! Graphviz DOT output, with the same cards and links as the SVG.

use sardonyx_graph::Model;

use crate::scene::{self, Card, Panel};

/// Renders a model as DOT, with a cluster for each subgraph and function.
pub fn to_dot(model: &Model) -> String {
    let mut dot = String::from(
        "digraph model {\n  compound=true\n  graph [fontname=monospace, fontsize=12, labeljust=l, color=gray]\n  \
         node [shape=box, style=\"rounded,filled\", fontname=monospace, fontsize=10]\n  \
         edge [fontname=monospace, fontsize=9]\n",
    );
    for (index, panel) in scene::panels(model).iter().enumerate() {
        write_panel(panel, &format!("cluster_{index}"), 1, &mut dot);
    }
    dot + "}\n"
}

fn write_panel(panel: &Panel, name: &str, depth: usize, dot: &mut String) {
    let indent = "  ".repeat(depth);
    *dot += &format!("{indent}subgraph {name} {{\n{indent}  label=\"{}\"\n", escaped(&panel.title));
    for card in &panel.cards {
        *dot += &format!("{indent}  n{} [{}]\n", card.id, look(card));
        for (index, body) in card.bodies.iter().enumerate() {
            let cluster = format!("cluster_{}_{index}", card.id);
            write_panel(body, &cluster, depth + 1, dot);
            if let Some(first) = body.cards.first() {
                *dot += &format!("{indent}  n{} -> n{} [lhead={cluster}, style=dotted]\n", card.id, first.id);
            }
        }
    }
    for link in &panel.links {
        let (from, to) = (panel.cards[link.from].id, panel.cards[link.to].id);
        let colour = if link.is_minor { ", color=gray" } else { "" };
        *dot += &format!("{indent}  n{from} -> n{to} [label=\" {}\"{colour}]\n", escaped(&link.shape));
    }
    *dot += &format!("{indent}}}\n");
}

fn look(card: &Card) -> String {
    let (fill, ink) = card.family.colours();
    let rows = card.rows.iter().map(|row| escaped(format!("{} {}", row.key, row.text).trim()) + "\\l");
    let label = format!("{}\\n{}", escaped(&card.title), rows.collect::<String>());
    format!(r#"label="{label}", fillcolor="{fill}", fontcolor="{ink}""#)
}

/// Graphviz reads both backslash escapes and HTML entities in a label.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
