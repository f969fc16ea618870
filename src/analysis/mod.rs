//! What can be learnt from results.

mod locale;
pub(crate) mod occupancy;
pub(crate) mod profile;
pub(crate) mod validation;
