use std::time::Duration;

use sardonyx::{Inputs, Model, Result, RunOptions, Session, SessionOptions};

/// Loads a model, and runs it on random inputs with and without the optimiser.
pub fn run(file: &[u8]) {
    crate::lower_limits();
    if let Ok(model) = Model::from_bytes(file) {
        _ = run_once(&model, true);
        _ = run_once(&model, false);
    }
}

fn run_once(model: &Model, optimize: bool) -> Result<()> {
    let session = Session::with_options(model, &SessionOptions::new().optimize(optimize).threads(1))?;
    let mut inputs = Inputs::new(model);
    inputs.fill_random(0)?;
    session.run_with(inputs.iter(), &RunOptions::new().timeout(Duration::from_millis(20))).map(drop)
}

/// Loads a model, saves and checks it, and takes it through a pass that its length picks.
pub fn rewrite(file: &[u8]) {
    crate::lower_limits();
    let Ok(model) = Model::from_bytes(file) else { return };
    assert_reloads(&model);
    model.problems();
    let inputs: Vec<_> = model.inputs().iter().map(|port| port.name()).collect();
    let output = model.outputs().first().map_or("", |port| port.name());
    let rewritten = match file.len() % 12 {
        0 => return drop((model.to_string(), model.to_html(), model.to_dot(), model.diff(&model))),
        1 | 2 => model.simplify(),
        3 => model.infer_shapes(),
        4 | 5 => model.grad(output, &inputs[..inputs.len().min(1)]),
        6 => model.extract(&inputs, &[output]).and_then(|part| sardonyx::compose(&[&part, &model])),
        pick => model.convert([7, 11, 13, 18, 29][pick - 7]),
    };
    rewritten.iter().for_each(assert_reloads);
}

fn assert_reloads(model: &Model) {
    if let Ok(saved) = model.to_bytes() {
        Model::from_bytes(saved).expect("what was saved loads");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mutants_of_the_example_get_past_the_parser_and_crash_nothing() {
        let original = include_bytes!("../../examples/digits.onnx");
        let mutants: Vec<_> = (0..300).filter_map(|seed| crate::mutate_field(original, seed)).collect();
        assert!(mutants.iter().filter(|mutant| Model::from_bytes(mutant).is_ok()).count() > 150);
        for mutant in mutants {
            run(&mutant);
            rewrite(&mutant);
        }
    }
}
