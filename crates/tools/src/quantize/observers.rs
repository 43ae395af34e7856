//! Calibration: runs the float model with observers on its activations. They keep statistics and no values, so memory
//! does not grow with the data, and they work inside subgraphs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sardonyx_graph::Model;
use sardonyx_kernels::Cpu;
use sardonyx_ops::operator::WeightKind;
use sardonyx_passes::quantize::{Layers, OBSERVER, Site, with_observers};
use sardonyx_tensor::{Result, Value, err};

use super::covariance::Covariance;
use super::ranges::Extents;
use crate::{CustomOperator, ModelData, Operands, Session, SessionOptions, Type};

/// What is known of the activations.
#[derive(Default)]
pub struct Statistics {
    pub extents: HashMap<Site, Extents>,
    /// The greatest magnitude of each value.
    pub peaks: HashMap<String, Option<f32>>,
    covariances: Vec<Covariance>,
    /// For each of the weights that products use, the position of the covariance of their inputs.
    by_weights: HashMap<usize, usize>,
    /// Each observed value, with the covariances that it adds to.
    values: Vec<(String, Vec<usize>)>,
}

impl Statistics {
    /// Statistics of these sites, of the magnitudes of these values, and of the inputs of these layers.
    pub fn new(
        sites: impl Iterator<Item = Site>,
        peaks: &[String],
        layers: &Layers,
        products: &[usize],
    ) -> Self {
        let extents = sites.map(|site| (site, Extents::default())).collect();
        let mut all = Self {
            extents,
            peaks: peaks.iter().map(|name| (name.clone(), None)).collect(),
            ..Self::default()
        };
        let mut values: HashMap<&str, Vec<usize>> = peaks.iter().map(|name| (&**name, Vec::new())).collect();
        let sites: Vec<String> = all.extents.keys().map(|site| site.value.clone()).collect();
        values.extend(sites.iter().map(|name| (&**name, Vec::new())));
        let mut unshared: Vec<(&str, usize)> = Vec::new();
        for &index in products {
            let (layer, weights) = (&layers.layers[index], layers.weights_of(index));
            let window =
                if let WeightKind::Filters(window) = &layer.usage.kind { Some(window.clone()) } else { None };
            let new = Covariance::new(weights.depth(), window, &weights.weight.shape()[2..]);
            // Layers with one input share a covariance, and so do layers with the same weights.
            let is_alike =
                |&&(data, at): &&(&str, usize)| data == layer.data && all.covariances[at].is_like(&new);
            let alike =
                unshared.iter().find(is_alike).filter(|_| weights.layers.len() == 1).map(|&(_, at)| at);
            let at = alike.or(all.by_weights.get(&layer.weights).copied()).unwrap_or_else(|| {
                all.covariances.push(new);
                all.covariances.len() - 1
            });
            all.by_weights.insert(layer.weights, at);
            unshared.extend((weights.layers.len() == 1).then_some((&*layer.data, at)));
            let own = values.entry(&layer.data).or_default();
            own.extend((!own.contains(&at)).then_some(at));
        }
        all.values = values.into_iter().map(|(name, covariances)| (name.into(), covariances)).collect();
        all
    }

    pub fn covariance(&self, weights: usize) -> Option<&Covariance> {
        self.by_weights.get(&weights).map(|&at| &self.covariances[at]).filter(|found| found.rows > 0)
    }

    pub fn extents(&self, site: &Site) -> Option<&Extents> {
        self.extents.get(site).filter(|found| found.channels() > 0)
    }

    fn observe(&mut self, cpu: Cpu, index: usize, value: &Value) -> Result<()> {
        let ((name, covariances), tensor) = (&self.values[index], value.as_tensor()?);
        let (elements, shape) = (tensor.as_slice::<f32>()?, tensor.shape());
        if let Some(peak) = self.peaks.get_mut(name) {
            let finite = elements.iter().filter(|x| x.is_finite());
            *peak = Some(finite.fold(peak.unwrap_or(0.0), |peak, x| peak.max(x.abs())));
            return Ok(());
        } else if elements.is_empty() {
            return Ok(());
        } else if !elements.iter().fold(true, |all, x| all & x.is_finite()) {
            let error = err!(Input, "the model's value {name:?} is not finite");
            return Err(error.with_hint("look for infinities or huge numbers in this sample"));
        }
        for is_image in [false, true] {
            if let Some(extents) = self.extents.get_mut(&Site { value: name.clone(), is_image }) {
                let axis = if is_image { 1 } else { shape.len().saturating_sub(1) };
                let [channels, inner] =
                    [shape.get(axis).map_or(1, |&size| size), shape.iter().skip(axis + 1).product()];
                extents.add(cpu.isa, elements, channels, inner);
            }
        }
        covariances.iter().try_for_each(|&at| self.covariances[at].add(cpu, elements, shape))
    }
}

/// A session whose runs add to the statistics.
pub struct Observed {
    pub session: Session,
    statistics: Arc<Mutex<Statistics>>,
}

impl Observed {
    pub fn new(model: &Model, statistics: Statistics, options: &SessionOptions, cpu: Cpu) -> Result<Self> {
        let indexes =
            statistics.values.iter().enumerate().map(|(index, (name, _))| (&**name, index)).collect();
        let model = ModelData::new(with_observers(model, &indexes)?);
        let statistics = Arc::new(Mutex::new(statistics));
        let shared = statistics.clone();
        let options = options.clone().custom_operator(OBSERVER[0], OBSERVER[1], move |node| {
            let index = node.attribute::<i64>("index")?.unwrap_or_default() as usize;
            Ok(Observer { statistics: shared.clone(), index, cpu })
        });
        Ok(Self { session: Session::with_options(&model, &options)?, statistics })
    }

    pub fn into_statistics(self) -> Statistics {
        std::mem::take(&mut lock(&self.statistics))
    }
}

fn lock(statistics: &Mutex<Statistics>) -> MutexGuard<'_, Statistics> {
    statistics.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Observer {
    statistics: Arc<Mutex<Statistics>>,
    index: usize,
    cpu: Cpu,
}

impl CustomOperator for Observer {
    fn infer(&self, inputs: &Operands<Type>) -> Result<Vec<Type>> {
        Ok(vec![inputs.get(0)?.clone()])
    }

    fn run(&self, inputs: &Operands<Value>) -> Result<Vec<Value>> {
        lock(&self.statistics).observe(self.cpu, self.index, inputs.get(0)?)?;
        Ok(vec![inputs.get(0)?.clone()])
    }
}
