//! What ONNX Runtime's optimiser joins into one operator. Each is written out again, for ours to fuse.

mod activation;
mod gelu;
mod pool;
mod products;

use crate::registry::{Entry, entry};

const DOMAIN: &str = "com.microsoft";

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<gelu::Gelu>("BiasGelu").in_domain(DOMAIN),
    entry::<gelu::Gelu>("FastGelu").in_domain(DOMAIN),
    entry::<products::FusedConv>("FusedConv").in_domain(DOMAIN),
    entry::<products::FusedGemm>("FusedGemm").in_domain(DOMAIN),
    entry::<products::FusedMatMul>("FusedMatMul").in_domain(DOMAIN),
    entry::<gelu::Gelu>("Gelu").in_domain(DOMAIN),
    entry::<pool::NhwcMaxPool>("NhwcMaxPool").in_domain(DOMAIN),
    entry::<gelu::QuickGelu>("QuickGelu").in_domain(DOMAIN),
    entry::<products::FusedMatMul>("TransposeMatMul").in_domain(DOMAIN),
];
