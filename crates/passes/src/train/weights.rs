use crate::prelude::*;
use crate::wording::suggest;

/// The float weights of the main graph that match a pattern, in which `*` is any text and `?` any character.
///
/// Wildcards skip initializers that are not parameters: scalars, running statistics, and a Resize's scales.
pub fn chosen_weights(model: &Model, patterns: &[String]) -> Result<Vec<String>> {
    let settings: HashSet<&String> = model.all_nodes().flat_map(settings).collect();
    let floats = || model.graph.initializers.iter().filter(|stored| stored.weight.dtype().is_float());
    let is_chosen = |stored: &Initializer, pattern: &String| {
        let is_parameter = !stored.weight.shape().is_empty() && !settings.contains(&stored.name);
        stored.name == *pattern || (is_parameter && matches(pattern, &stored.name))
    };
    if let Some(pattern) = patterns.iter().find(|pattern| !floats().any(|stored| is_chosen(stored, pattern)))
    {
        let error = err!(Input, "no weight of floats matches {pattern:?}")
            .with_hint("in a pattern, * stands for any text");
        return Err(suggest(error, pattern, floats().map(|stored| stored.name.as_str())));
    }
    let chosen = floats().filter(|stored| patterns.iter().any(|pattern| is_chosen(stored, pattern)));
    Ok(chosen.map(|stored| stored.name.clone()).collect())
}

fn matches(pattern: &str, name: &str) -> bool {
    let name: Vec<char> = name.chars().collect();
    // For each prefix of the name, whether the pattern so far matches it.
    let mut reached: Vec<bool> = (0..=name.len()).map(|end| end == 0).collect();
    for wanted in pattern.chars() {
        if wanted == '*' {
            (1..=name.len()).for_each(|end| reached[end] |= reached[end - 1]);
        } else {
            (1..=name.len()).rev().for_each(|end| {
                reached[end] = reached[end - 1] && (wanted == '?' || wanted == name[end - 1])
            });
            reached[0] = false;
        }
    }
    reached[name.len()]
}
