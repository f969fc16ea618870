//! What sources share on the way from a warp's instructions to a trace's records.

pub(crate) mod extension;
pub(crate) mod recorder;
pub(crate) mod sass;
pub(crate) mod step_builder;
pub(crate) mod stretches;
pub(crate) mod tensor_map;
pub(crate) mod warp_sorter;
