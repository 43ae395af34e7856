//! The text of a card: its title, rows, captions and details.

use itertools::Itertools;
use sardonyx_graph::{Attribute, AttributeValue, Node, canonical_domain};

use super::{Card, Family, Row};
use crate::scope::{Constant, Scope, settings};
use crate::words::{self, name};

/// The most characters in a title or caption, and roughly in a row. The details hold the full text.
const WIDEST: usize = 48;
const MAX_ROWS: usize = 10;
const MAX_CAPTIONS: usize = 4;

impl Card {
    /// The card of an input, an output or a captured value, as `role` says.
    pub(super) fn of_value(id: usize, family: Family, role: &str, value: &str, scope: &Scope) -> Self {
        let details = format!("{role} {}", scope.described(value));
        let mut card = Self::new(id, family, end(&name(value), WIDEST), details);
        let stored = scope.constant(value).map(|constant| constant.elements.as_ref().unwrap_or(&constant.ty));
        let text = stored.cloned().or_else(|| scope.ty(value).map(ToString::to_string)).unwrap_or_default();
        card.rows.push(Row::new(role, &text));
        card
    }

    pub(super) fn of_node(id: usize, family: Family, node: &Node, scope: &Scope) -> Self {
        let mut card = Self::new(id, family, end(&words::operator(node), WIDEST), details(node, scope));
        for (position, input) in node.inputs.iter().enumerate() {
            let text = scope.constant(input).map(|constant| stored(input, constant));
            card.rows.extend(text.map(|text| Row::new(&format!("#{position}"), &text)));
        }
        let telling = settings(node).filter(|attribute| !is_default_attribute(node, attribute));
        card.rows.extend(telling.map(|each| Row::new(&name(&each.name), &words::attribute(node, each))));
        card.captions = node.named_outputs().map(|output| shape(output, scope)).collect();
        if card.captions.iter().all_equal() {
            card.captions.truncate(1);
        }
        if card.captions.len() > MAX_CAPTIONS {
            card.captions.splice(MAX_CAPTIONS - 1.., ["…".to_owned()]);
        }
        card.captions.retain(|caption| !caption.is_empty());
        card
    }

    fn new(id: usize, family: Family, title: String, details: String) -> Self {
        Self { id, family, title, details, rows: vec![], captions: vec![], sources: vec![], bodies: vec![] }
    }

    /// Adds a row for an input whose edge is too long to draw.
    pub(super) fn take_from_afar(&mut self, position: Option<usize>, value: &str) {
        let key = position.map_or("uses".into(), |position| format!("#{position}"));
        let row = Row { key, text: format!("← {}", end(&name(value), WIDEST - 12)), is_distant: true };
        self.rows.insert(self.rows.partition_point(|row| row.is_distant), row);
    }

    /// Adds the producer's row that matches [`take_from_afar`](Self::take_from_afar).
    pub(super) fn give_afar(&mut self, value: &str, uses: usize) {
        let text = format!("{} → {uses} more", end(&name(value), WIDEST - 12));
        self.rows.push(Row { key: String::new(), text, is_distant: true });
    }

    pub(super) fn drop_excess_rows(&mut self) {
        if self.rows.len() > MAX_ROWS {
            let rest = Row::new("", &format!("and {} more", self.rows.len() - MAX_ROWS + 1));
            self.rows.splice(MAX_ROWS - 1.., [rest]);
        }
    }
}

impl Row {
    fn new(key: &str, text: &str) -> Self {
        Self { key: start(key, WIDEST), text: start(text, WIDEST + 8), is_distant: false }
    }
}

/// Formats a type as `batch×64×7×7` for float32, or else as `int64[batch×8]`. Empty if the type is unknown.
pub(super) fn shape(value: &str, scope: &Scope) -> String {
    scope.ty(value).map_or_else(String::new, |ty| start(&compact(&ty.to_string()), WIDEST))
}

fn compact(ty: &str) -> String {
    match ty.strip_suffix(']').and_then(|ty| ty.split_once('[')) {
        Some(("float32", axes)) if !matches!(axes, "" | "...") => with_crosses(axes, true),
        _ => with_crosses(ty, false),
    }
}

/// Puts × between axes. The commas of a formula such as `min(a, 512)`, and that of a map, stay.
fn with_crosses(text: &str, mut is_in_shape: bool) -> String {
    let (mut result, mut depth) = (String::new(), 0usize);
    for piece in text.split_inclusive(", ") {
        for character in piece.chars() {
            match character {
                '(' => depth += 1,
                ')' => depth = depth.saturating_sub(1),
                '[' | ']' if depth == 0 => is_in_shape = character == '[',
                _ => {}
            }
        }
        match piece.strip_suffix(", ").filter(|_| is_in_shape && depth == 0) {
            Some(axis) => result.extend([axis, "×"]),
            None => result.push_str(piece),
        }
    }
    result
}

fn stored(value: &str, constant: &Constant) -> String {
    constant
        .elements
        .clone()
        .unwrap_or_else(|| format!("{} ⟨{}⟩", end(&name(value), 22), compact(&constant.ty)))
}

/// Whether an attribute only repeats a common default. Showing those would double the height of a CNN.
fn is_default_attribute(node: &Node, attribute: &Attribute) -> bool {
    canonical_domain(&node.domain).is_empty()
        && match (attribute.name.as_str(), &attribute.value) {
            ("dilations" | "strides", AttributeValue::Ints(all)) => all.iter().all(|&step| step == 1),
            ("pads", AttributeValue::Ints(all)) => all.iter().all(|&pad| pad == 0),
            ("kernel_shape", _) => node.op_type == "Conv",
            ("auto_pad", AttributeValue::String(mode)) => mode == b"NOTSET",
            ("group", AttributeValue::Int(1)) | ("allowzero" | "ceil_mode", AttributeValue::Int(0)) => true,
            _ => false,
        }
}

fn details(node: &Node, scope: &Scope) -> String {
    let attribute = |each: &Attribute| format!("{} = {}", name(&each.name), words::attribute(node, each));
    let sections: [(&str, Vec<String>); 4] = [
        ("name", (!node.name.is_empty()).then(|| name(&node.name)).into_iter().collect()),
        ("attributes", node.attributes.iter().map(attribute).collect()),
        ("inputs", node.inputs.iter().map(|input| scope.described(input)).collect()),
        ("outputs", node.outputs.iter().map(|output| scope.typed(output)).collect()),
    ];
    let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
    let sections = sections.map(|(heading, lines)| format!("\n{heading}\n  {}", lines.join("\n  ")));
    words::operator(node) + &sections.collect::<String>()
}

fn start(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() {
        text.into()
    } else {
        text.chars().take(most - 1).chain(['…']).collect()
    }
}

/// Truncates a name from the left, because its end is the more informative part.
fn end(text: &str, most: usize) -> String {
    match text.chars().count().saturating_sub(most) {
        0 => text.into(),
        excess => ['…'].into_iter().chain(text.chars().skip(excess + 1)).collect(),
    }
}
