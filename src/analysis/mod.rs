//! Works out where one launch's costs come from, and what to do about them.

pub(crate) mod attribution;
pub(crate) mod cure;
pub(crate) mod findings;
pub(crate) mod fusion;
pub(crate) mod occupancy;
pub(crate) mod units;
