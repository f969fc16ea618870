//! Textures, which are loads of their own kind, and surfaces, which are plain accesses at a computed address.

use std::sync::Arc;

use super::{FREE, INTEGER, Lowering, MULTIPLY, each, operands::items, unknown, unsupported};
use crate::{
    Error, Result,
    source::ptx::{
        code::{Access, AccessKind, Guard, special},
        rows::{Lanewise, Row, Slot},
        syntax::Operand,
        texture::{Fetch, Geometry, LevelChoice, Texture},
        types::Type,
    },
    trace::Space,
};

const NOTE: &str = "Textures and surfaces are simulated as global memory that holds their texels row by row. The time that filtering takes is left out.";

/// A function of the texture that the first operand is the handle of. It gives zero if there is none.
struct OfTexture<F>(Vec<Texture>, F);

impl<F: Fn(&Texture, u64, u64) -> u64 + Send + Sync> Lanewise for OfTexture<F> {
    fn apply(&self, registers: &mut [Row], target: Slot, sources: [Slot; 3], mask: u32) {
        let [handles, a, b] = sources.map(|slot| &registers[slot as usize]);
        let texture = |lane: usize| self.0.get((handles[lane] as usize).wrapping_sub(1));
        let values = Row::from_fn(|lane| texture(lane).map_or(0, |texture| self.1(texture, a[lane], b[lane])));
        registers[target as usize].assign(mask, &values);
    }
}

impl Lowering<'_, '_> {
    fn of_texture(&self, function: impl Fn(&Texture, u64, u64) -> u64 + Send + Sync + 'static) -> Arc<dyn Lanewise> {
        Arc::new(OfTexture(self.setting.memory.textures.clone(), function))
    }

    /// The handle, the layer and three coordinates, from an operand such as `[handle, {x, y}]`.
    fn take_point(&mut self, position: usize, of: Type) -> Result<(Geometry, [Slot; 5])> {
        let geometry = self.take_if(Geometry::named).ok_or_else(unknown)?;
        self.note(NOTE);
        let Operand::Address(parts) = self.operand(position)? else { return Err(unknown()) };
        let [handle, coordinates] = &parts[..] else { return Err(unsupported("a separate sampler")) };
        let wanted = usize::from(geometry.is_layered) + geometry.axes;
        let coordinates = items(coordinates).get(..wanted).ok_or_else(|| Error::input("it has too few coordinates"))?;
        let mut point = [special::ZERO; 5];
        point[0] = self.value(handle, Type::B64)?;
        for (place, coordinate) in (2 - usize::from(geometry.is_layered)..).zip(coordinates) {
            point[place] = self.value(coordinate, if place == 1 { Type::B32 } else { of })?;
        }
        Ok((geometry, point))
    }

    pub(super) fn texture(&mut self, name: &str) -> Result<()> {
        self.ignore(&["base", "v4"]);
        let (result, coordinate) = (self.take_type()?, self.take_type()?);
        let (geometry, point) = self.take_point(1, coordinate)?;
        let level = match self.take_any(&["level", "grad"]) {
            Some("level") => LevelChoice::Stated,
            Some(_) => LevelChoice::ByGradients,
            None => LevelChoice::First,
        };
        let gathers = self.take_if(|word| ["r", "g", "b", "a"].iter().position(|own| *own == word && name == "tld4"));
        let (targets, mut reads) = (self.targets()?, point.to_vec());
        if targets.len() != 4 || result.bits != 32 || self.operand_count() != 2 + level as usize {
            return Err(unsupported("a texture fetch with offsets, a depth comparison or 16-bit results"));
        }
        for position in 2..self.operand_count() {
            let values = self.values(position, coordinate)?;
            reads.extend(values.into_iter().chain([special::ZERO; 3]).take(3));
        }
        let fetch = Fetch { geometry, level, gathers, has_float_coordinates: coordinate.format().is_some() };
        let mut access = Access::plain(AccessKind::Texture(fetch), Some(Space::Global), Type::B32, 1);
        access.hints.read_only = true;
        self.push_access(access, &reads, &targets);
        Ok(())
    }

    pub(super) fn texture_size(&mut self) -> Result<()> {
        self.ignore(&["b32"]);
        let sides = ["width", "height", "depth"];
        let axis = self.take_if(|word| sides.iter().position(|own| *own == word)).ok_or_else(unknown)?;
        let handle = self.whole_address(1, None)?;
        self.result(INTEGER, &[handle], self.of_texture(move |texture, _, _| texture.size()[axis].into()))
    }

    /// A lane outside the surface gets the address 0, so that it faults, unless it is to be clamped or left out.
    pub(super) fn surface(&mut self, name: &str) -> Result<()> {
        let loads = name == "suld";
        if !self.take("b") {
            return Err(unsupported("a formatted access to a surface"));
        }
        self.ignore(&["ca", "cg", "cs", "cv", "wb", "wt"]);
        let (geometry, [handle, layer, x, y, z]) = self.take_point(loads.into(), Type::B32)?;
        let count = self.take_if(|word| word.strip_prefix('v')?.parse().ok()).unwrap_or(1);
        let element = self.take_type()?;
        let mode = self.take_any(&["trap", "clamp", "zero"]).unwrap_or("trap");
        let mut registers = if loads { self.targets()? } else { self.values(1, element)? };
        if registers.len() != count || !count.is_power_of_two() || element.bytes() * count as u64 > 16 {
            return Err(Error::input("its registers do not fit its type"));
        }
        let kind = if loads { AccessKind::Load } else { AccessKind::Store };
        let access = Access::plain(kind, Some(Space::Global), element, count);
        let (width, clamps) = (access.width(), mode == "clamp");
        let depth = if geometry.is_layered { layer } else { z };
        let rest = self.temporary(FREE, &[y, depth], each(|y, z, _| z << 32 | u64::from(y as u32)));
        let locate = self.of_texture(move |surface, x, rest| {
            surface.surface_address([x as i32, rest as i32, (rest >> 32) as i32], width, clamps).unwrap_or(0)
        });
        let address = self.temporary(MULTIPLY, &[handle, x, rest], locate);
        let own_guard = self.guard;
        if mode == "zero" {
            registers.iter().filter(|_| loads).for_each(|&target| self.assign(target, special::ZERO));
            let Guard { predicate, negated } = self.guard.unwrap_or(Guard { predicate: special::ZERO, negated: true });
            let takes_part = each(move |address, guard, _| u64::from(address != 0) & (guard ^ u64::from(negated)));
            self.guard =
                Some(Guard { predicate: self.temporary(FREE, &[address, predicate], takes_part), negated: false });
        }
        let targets = if loads { std::mem::take(&mut registers) } else { Vec::new() };
        self.push_access(access, &[&[address], &registers[..]].concat(), &targets);
        self.guard = own_guard;
        Ok(())
    }
}
