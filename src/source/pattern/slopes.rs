//! Follows how a pattern's expressions change from block to block, so that one block can stand for many.

use super::{
    expression::{Expression, Fault, Kind, Scope, Values, lanes_where},
    syntax::BUILT_IN,
};
use crate::{
    base::bits::ones,
    record::extension::{FLAT, Region},
    trace::{LANES, Launch, Slope},
};

#[derive(Default)]
pub(super) struct Slopes {
    pub region: Region,
    /// One for each variable of the scope.
    pub variables: Vec<Slope>,
}

impl Slopes {
    pub(super) fn begin_block(&mut self, region: Region, launch: &Launch) {
        let variables = &mut self.variables;
        if region.blocks() > 1 {
            let ([x, y, z], [row, rows, _]) = (region.index_slopes(), launch.grid.map(i64::from));
            variables.resize(BUILT_IN.len(), FLAT);
            variables[0] =
                std::array::from_fn(|axis| (x[axis] + row * (y[axis] + rows * z[axis])) * launch.threads() as i64);
            variables[7..10].copy_from_slice(&[x, y, z]);
        }
        self.region = region;
    }

    /// Keeps the blocks in which two values compare as they do in the first.
    #[inline]
    pub(super) fn keep_order(&mut self, mask: u32, values: [&Values; 2], slopes: [Slope; 2]) {
        if self.region.blocks() > 1 {
            self.region.keep_order(mask, |lane| values.map(|own| own[lane].into()), slopes);
        }
    }

    /// Keeps the blocks in which the expression has one slope in all lanes of `mask`, and returns that.
    pub(super) fn of(&mut self, scope: &Scope, expression: &Expression, mask: u32) -> Result<Slope, Fault> {
        if mask == 0 || self.region.blocks() == 1 {
            return Ok(FLAT);
        }
        Ok(match expression {
            Expression::Number(_) => FLAT,
            Expression::Variable(index) => self.region.trim(self.variables[*index]),
            Expression::Apply(operator, operands, _) => {
                let slopes = [self.of(scope, &operands[0], mask)?, self.of(scope, &operands[1], mask)?];
                if slopes == [FLAT; 2] {
                    return Ok(FLAT);
                }
                let values = [scope.evaluate(&operands[0], mask)?, scope.evaluate(&operands[1], mask)?];
                let Kind::Arithmetic(arithmetic) = operator.kind else {
                    self.keep_order(mask, values.each_ref(), slopes);
                    return Ok(FLAT);
                };
                let operands = [0, 1].map(|side| (bytemuck::cast_ref(&values[side]), slopes[side]));
                self.region.follow(
                    (std::ptr::from_ref(expression).addr(), arithmetic),
                    mask,
                    operands,
                    |[left, right]| {
                        let mut result = [0; LANES];
                        for lane in ones(mask) {
                            result[lane] = (operator.apply)(left[lane] as i64, right[lane] as i64)? as u64;
                        }
                        Some(result)
                    },
                )
            }
            Expression::Choose(operands) => {
                let chosen = self.lanes_that_pass(scope, &operands[0], mask)?;
                let sides = [self.of(scope, &operands[1], chosen)?, self.of(scope, &operands[2], mask & !chosen)?];
                if chosen != 0 && chosen != mask {
                    self.region.keep_parallel(sides[0], sides[1]);
                }
                sides[usize::from(chosen == 0)]
            }
            Expression::Random(..) => {
                self.region.collapse();
                FLAT
            }
        })
    }

    /// The lanes of `mask` in which a condition holds. Keeps the blocks in which they are the same.
    pub(super) fn lanes_that_pass(&mut self, scope: &Scope, condition: &Expression, mask: u32) -> Result<u32, Fault> {
        let values = scope.evaluate(condition, mask)?;
        if self.region.blocks() > 1 {
            let slope = self.of(scope, condition, mask)?;
            self.keep_order(mask, [&values, &[0; LANES]], [slope, FLAT]);
        }
        Ok(lanes_where(mask, |lane| values[lane] != 0))
    }
}
