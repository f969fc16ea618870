//! Lets one block stand for the many that would leave the same records at shifted addresses.
//!
//! A source runs a block with a [`Region`], which starts as a box of the grid with that block at its corner. Beside
//! each value that leads to an address or a branch, it keeps a slope: how the value grows from block to block. Every
//! operation shrinks the region until its result has such a slope throughout, and every branch until it goes one way
//! throughout. What is left at the block's end is certain, and nothing rests on samples. A [`Plan`] then picks the next
//! block among those that no region has covered.

mod plan;
mod region;

pub(crate) use plan::Plan;
pub(crate) use region::{Arithmetic, FLAT, Region, bounds};
