//! Textures: where their texels lie, and how a fetch filters them, by the rules of CUDA's programming guide.

use serde::Deserialize;

use super::{float::Format, memory};

/// A filter's weights have eight bits.
const WEIGHT_STEPS: f32 = 256.0;
const CUBE_FACES: u32 = 6;

#[derive(Clone, Deserialize)]
pub(crate) struct Texture {
    levels: Vec<Level>,
    kind: Kind,
    channels: usize,
    channel_bits: usize,
    address_modes: [AddressMode; 3],
    border: [f32; 4],
    linear: bool,
    linear_between_levels: bool,
    normalized_coordinates: bool,
    /// Whether integers read as floats of at most 1.
    normalized_values: bool,
    srgb: bool,
    /// Outside a buffer, every texel is zero.
    is_buffer: bool,
    level_bias: f32,
    level_range: [f32; 2],
}

/// Texels lie row by row. Layers and faces count as depth.
#[derive(Clone, Copy, Deserialize)]
struct Level {
    address: u64,
    size: [u32; 3],
    pitch: u64,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AddressMode {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    /// How many coordinates a point has.
    pub axes: usize,
    pub is_layered: bool,
    is_cube: bool,
}

/// Its number is that of the operands which it takes.
#[derive(Clone, Copy)]
pub(crate) enum LevelChoice {
    First = 0,
    Stated = 1,
    ByGradients = 2,
}

/// What an instruction asks of a texture.
#[derive(Clone, Copy)]
pub(crate) struct Fetch {
    pub geometry: Geometry,
    pub level: LevelChoice,
    /// The channel that it wants of all four texels around the point, in place of their filtered value.
    pub gathers: Option<usize>,
    pub has_float_coordinates: bool,
}

/// The bits of each channel.
type Texel = [u32; 4];

impl Geometry {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let plain = name.strip_prefix('a').unwrap_or(name);
        let axes = ["1d", "2d", "3d", "cube"].iter().position(|own| *own == plain)?.min(2) + 1;
        Some(Self { axes, is_layered: plain != name, is_cube: plain == "cube" })
    }
}

/// The face that a direction points at, and the place on it.
fn on_cube([x, y, z]: [f32; 3]) -> (u32, [f32; 3]) {
    let (face, major, s, t) = match () {
        () if x.abs() > y.abs() && x.abs() > z.abs() => (0, x, -z * x.signum(), -y),
        () if y.abs() > z.abs() => (2, y, x, z * y.signum()),
        () => (4, z, x * z.signum(), -y),
    };
    (face + u32::from(major < 0.0), [s, t, 0.0].map(|along| (along / major.abs() + 1.0) / 2.0))
}

fn blend(low: Texel, high: Texel, weight: f32) -> Texel {
    let weight = f64::from(weight);
    let value = |bits: u32| f64::from(f32::from_bits(bits));
    std::array::from_fn(|channel| {
        ((value(low[channel]) * (1.0 - weight) + value(high[channel]) * weight) as f32).to_bits()
    })
}

/// The texel below a place, and the weight of the one above.
fn split(place: f32) -> (i64, f32) {
    let steps = (place * WEIGHT_STEPS + 0.5).floor() as i32 as i64;
    (steps.div_euclid(WEIGHT_STEPS as i64), steps.rem_euclid(WEIGHT_STEPS as i64) as f32 / WEIGHT_STEPS)
}

impl Texture {
    pub(crate) fn is_valid(&self) -> bool {
        let fits = |level: &Level| !level.size.contains(&0) && level.pitch < 1 << 32;
        let has_format = [1, 2, 4].contains(&self.channels) && [8, 16, 32].contains(&self.channel_bits);
        has_format && !self.levels.is_empty() && self.levels.iter().all(fits)
    }

    pub(crate) fn size(&self) -> [u32; 3] {
        self.levels[0].size
    }

    pub(crate) fn texel_bytes(&self) -> usize {
        self.channels * self.channel_bits / 8
    }

    /// Where each of its levels starts.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = u64> {
        self.levels.iter().map(|level| level.address)
    }

    /// A surface's first coordinate counts bytes.
    pub(crate) fn surface_address(&self, place: [i32; 3], width: u64, clamps: bool) -> Option<u64> {
        let level = self.levels[0];
        let [columns, rows, depth] = level.size.map(i64::from);
        let last = [columns * self.texel_bytes() as i64 - width as i64, rows - 1, depth - 1];
        let inside: [i64; 3] = std::array::from_fn(|axis| i64::from(place[axis]).min(last[axis]).max(0));
        (clamps || inside == place.map(i64::from)).then(|| level.address_of(inside))
    }

    fn gives_floats(&self) -> bool {
        self.kind == Kind::Float || self.normalized_values
    }

    fn decode(&self, bytes: &[u8]) -> Texel {
        let mut texel = [0, 0, 0, if self.gives_floats() { 1f32.to_bits() } else { 1 }];
        let spare = 32 - self.channel_bits as u32;
        for (channel, bytes) in bytes.chunks(self.channel_bits / 8).enumerate() {
            let bits = memory::read(bytes) as u32;
            let signed = (bits << spare) as i32 >> spare;
            texel[channel] = match (self.kind, self.normalized_values) {
                (Kind::Float, _) if spare > 0 => (Format::HALF.decode(bits.into()) as f32).to_bits(),
                (Kind::Float, _) | (Kind::Unsigned, false) => bits,
                (Kind::Signed, false) => signed as u32,
                (Kind::Signed, true) => (signed as f32 / (i32::MAX >> spare) as f32).max(-1.0).to_bits(),
                (Kind::Unsigned, true) => match bits as f32 / (u32::MAX >> spare) as f32 {
                    value if !self.srgb || channel == 3 => value,
                    value @ ..=0.04045 => value / 12.92,
                    value => libm::powf((value + 0.055) / 1.055, 2.4),
                }
                .to_bits(),
            };
        }
        texel
    }

    /// `None` is the border.
    fn inside(&self, axis: usize, index: i64, size: i64, is_cube: bool) -> Option<i64> {
        match self.address_modes[axis] {
            _ if (0..size).contains(&index) => Some(index),
            _ if is_cube => Some(index.clamp(0, size - 1)),
            _ if self.is_buffer => None,
            AddressMode::Border => None,
            AddressMode::Wrap if self.normalized_coordinates => Some(index.rem_euclid(size)),
            AddressMode::Mirror if self.normalized_coordinates => {
                Some(index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)))
            }
            _ => Some(index.clamp(0, size - 1)),
        }
    }

    fn filter<'m>(
        &self,
        fetch: Fetch,
        level: Level,
        point: &[u32],
        read: &mut impl FnMut(u64) -> Option<&'m [u8]>,
    ) -> Texel {
        let Geometry { axes, is_layered, is_cube } = fetch.geometry;
        let place = [1, 2, 3].map(|at| f32::from_bits(point[at]));
        let faces = if is_cube { CUBE_FACES } else { 1 };
        let layer = if is_layered { point[0].min((level.size[2] / faces).max(1) - 1) * faces } else { 0 };
        let ((face, place), axes) = if is_cube { (on_cube(place), 2) } else { ((0, place), axes) };
        let is_linear = fetch.has_float_coordinates && (self.linear && self.gives_floats() || fetch.gathers.is_some());
        let (mut corner, mut weights) = ([0, 0, i64::from(layer + face)], [0.0; 3]);
        for axis in 0..axes {
            let scale = if self.normalized_coordinates || is_cube { level.size[axis] as f32 } else { 1.0 };
            (corner[axis], weights[axis]) = match place[axis] * scale {
                _ if !fetch.has_float_coordinates => ((point[1 + axis] as i32).into(), 0.0),
                place if is_linear => split(place - 0.5),
                place => ((place.floor() as i32).into(), 0.0),
            };
        }
        let mut texel = |steps: [i64; 3]| {
            let mut index = corner;
            for axis in 0..axes {
                let Some(inside) = self.inside(axis, corner[axis] + steps[axis], level.size[axis].into(), is_cube)
                else {
                    return if self.is_buffer { [0; 4] } else { self.border.map(f32::to_bits) };
                };
                index[axis] = inside;
            }
            index[0] *= self.texel_bytes() as i64;
            read(level.address_of(index)).map_or([0; 4], |bytes| self.decode(bytes))
        };
        if let Some(channel) = fetch.gathers {
            return [[0, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0]].map(|steps| texel(steps)[channel]);
        }
        // A texel without weight is not read, so a NaN there does no harm.
        let along = |weight: f32, at: &mut dyn FnMut(i64) -> Texel| {
            if weight == 0.0 { at(0) } else { blend(at(0), at(1), weight) }
        };
        along(weights[2], &mut |z| along(weights[1], &mut |y| along(weights[0], &mut |x| texel([x, y, z]))))
    }

    /// `point` has the layer, three coordinates, and three numbers for each operand that chooses the level. `read` gives
    /// a texel's bytes.
    pub(crate) fn sample<'m>(
        &self,
        fetch: Fetch,
        point: &[u32],
        mut read: impl FnMut(u64) -> Option<&'m [u8]>,
    ) -> Texel {
        let length = |gradient: &[u32]| {
            let sides = self.size().map(|side| if self.normalized_coordinates { side as f32 } else { 1.0 });
            let square = |axis: usize| (f32::from_bits(gradient[axis]) * sides[axis]).powi(2);
            (0..fetch.geometry.axes).map(square).sum::<f32>().sqrt()
        };
        let wanted = match fetch.level {
            LevelChoice::First => return self.filter(fetch, self.levels[0], point, &mut read),
            LevelChoice::Stated if fetch.has_float_coordinates => f32::from_bits(point[4]),
            LevelChoice::Stated => point[4] as i32 as f32,
            LevelChoice::ByGradients => libm::log2f(length(&point[4..]).max(length(&point[7..]))),
        };
        let [least, most] = self.level_range;
        let level = (wanted + self.level_bias).max(least).min(most).max(0.0).min(self.levels.len() as f32 - 1.0);
        let blends = self.linear_between_levels && self.gives_floats();
        let (below, weight) = if blends { split(level) } else { (level.round() as i64, 0.0) };
        let mut at = |level: i64| self.filter(fetch, self.levels[level as usize], point, &mut read);
        if weight == 0.0 { at(below) } else { blend(at(below), at(below + 1), weight) }
    }
}

impl Level {
    /// The first coordinate counts bytes.
    fn address_of(self, [x, y, z]: [i64; 3]) -> u64 {
        let row = (z as u64).wrapping_mul(self.size[1].into()).wrapping_add(y as u64);
        self.address.wrapping_add(row.wrapping_mul(self.pitch)).wrapping_add(x as u64)
    }
}
