//! Textures, as buffers that hold their rows with no gaps.

use std::rc::Rc;

use gridlane_ir::BinaryOp::{Add, And, Mul};
use gridlane_ir::{Builder, CompareOp, Memory, Ty, Value};
use naga::ScalarKind;

use crate::Resource;
use crate::bits::{Coding, unsigned};
use crate::function::Translator;
use crate::memory::clamp_index;
use crate::value::{Term, as_index, by, like};

/// How a texel lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// For each channel as it is stored, its place among red, green, blue and alpha.
    channels: &'static [usize],
    /// Of each, except that 10 leaves 2 for alpha.
    bits: u32,
    coding: Coding,
}

impl Format {
    /// The one with WebGPU's name, such as `rgba8unorm`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        use Coding::{Float, Sint, Snorm, Uint, Unorm};
        let codings = [
            ("unorm", Unorm),
            ("snorm", Snorm),
            ("uint", Uint),
            ("sint", Sint),
            ("float", Float),
        ];
        let (rest, coding) = codings
            .into_iter()
            .find_map(|(end, coding)| Some((name.strip_suffix(end)?, coding)))?;
        let (letters, bits) = if rest == "rgb10a2" {
            ("rgba", "10")
        } else {
            rest.split_at(rest.find(|c: char| c.is_ascii_digit())?)
        };
        let channels: &[usize] = match letters {
            "r" => &[0],
            "rg" => &[0, 1],
            "rgba" => &[0, 1, 2, 3],
            "bgra" => &[2, 1, 0, 3],
            _ => return None,
        };
        let bits = match (bits, coding) {
            ("8", Unorm | Snorm | Uint | Sint) => 8,
            ("10", Unorm | Uint) if rest == "rgb10a2" => 10,
            ("16", _) => 16,
            ("32", Uint | Sint | Float) => 32,
            _ => return None,
        };
        Some(Self {
            channels,
            bits,
            coding,
        })
    }

    /// The one that loses nothing of four such numbers.
    pub(crate) const fn widest(kind: ScalarKind) -> Self {
        let coding = match kind {
            ScalarKind::Uint => Coding::Uint,
            ScalarKind::Sint => Coding::Sint,
            _ => Coding::Float,
        };
        Self {
            channels: &[0, 1, 2, 3],
            bits: 32,
            coding,
        }
    }

    /// The type of the numbers that a shader sees.
    pub(crate) const fn gives(self) -> Ty {
        match self.coding {
            Coding::Uint => Ty::U32,
            Coding::Sint => Ty::I32,
            _ => Ty::F32,
        }
    }

    /// The size of a texel.
    pub const fn bytes(self) -> u32 {
        self.channels.len() as u32 * (self.bits / 8)
    }

    /// A buffer of such texels must start on a multiple of this.
    pub fn align(self) -> u32 {
        self.bytes().min(4)
    }

    /// How many channels it stores, and their type, if each is a whole number of bytes.
    pub const fn channels(self) -> Option<(usize, Ty)> {
        let ty = match (self.coding, self.bits) {
            (_, 10) => return None,
            (Coding::Float, 16) => Ty::F16,
            (Coding::Float, _) => Ty::F32,
            (Coding::Snorm | Coding::Sint, 8) => Ty::I8,
            (Coding::Snorm | Coding::Sint, 16) => Ty::I16,
            (Coding::Snorm | Coding::Sint, _) => Ty::I32,
            (_, bits) => unsigned(bits),
        };
        Some((self.channels.len(), ty))
    }

    /// For each channel: its place in a vector, its word, and its first bit and its bits there.
    fn fields(self) -> impl Iterator<Item = (usize, usize, u32, u32)> {
        self.channels.iter().zip(0..).map(move |(&channel, nth)| {
            let first = nth * self.bits;
            (
                channel,
                first as usize / 32,
                first % 32,
                self.bits.min(32 - first % 32),
            )
        })
    }
}

#[derive(Clone)]
pub(crate) struct Texture {
    name: Rc<str>,
    memory: Memory,
    format: Format,
    /// Its width and its height, each a `U32` of at least 1.
    pub(crate) size: [Value; 2],
}

impl Texture {
    pub(crate) fn declare(b: &mut Builder, resource: &Resource, format: Format) -> Self {
        Self {
            name: resource.name.as_str().into(),
            memory: b.buffer_arg(
                &resource.name,
                format.bytes(),
                format.align(),
                resource.is_writable,
            ),
            format,
            size: [(); 2].map(|()| b.scalar_arg(Ty::U32)),
        }
    }
}

impl Term {
    pub(crate) fn texture(&self) -> &Texture {
        match self {
            Self::Texture(texture) => texture,
            _ => unreachable!("a texture was validated"),
        }
    }
}

impl Translator<'_> {
    /// Whether it is inside, and the index of each word of the nearest texel that is.
    fn texel(&mut self, texture: &Texture, coordinate: &Term) -> (Value, Vec<Value>) {
        let (mut is_inside, mut texel) = (self.b.bool(true), self.b.usize(0));
        for (at, len) in coordinate.numbers().into_iter().zip(texture.size).rev() {
            let [at, len] = [at, len].map(|it| as_index(&mut self.b, it));
            self.report_range(&texture.name, at, len);
            let b = &mut self.b;
            let (is_below, at, first) = (
                b.compare(CompareOp::Lt, at, len),
                clamp_index(b, at, len),
                b.binary(Mul, texel, len),
            );
            (is_inside, texel) = (b.binary(And, is_inside, is_below), b.binary(Add, first, at));
        }
        let words = texture.format.bytes().div_ceil(4);
        let first = by(&mut self.b, Mul, texel, words);
        (
            is_inside,
            (0..words)
                .map(|nth| by(&mut self.b, Add, first, nth))
                .collect(),
        )
    }

    pub(crate) fn load_texel(&mut self, texture: &Term, coordinate: &Term) -> Term {
        let Texture { memory, format, .. } = *texture.texture();
        let ((is_inside, places), b) = (self.texel(texture.texture(), coordinate), &mut self.b);
        let words = Vec::from_iter(places.into_iter().map(|place| {
            let word = b.load(memory, place, unsigned(8 * format.align()));
            let (word, zero) = (b.cast(word, Ty::U32), b.constant(Ty::U32, 0));
            b.select(is_inside, word, zero)
        }));
        let zero = b.constant(format.gives(), 0);
        let mut colour = [zero, zero, zero, like(b, zero, 1.0)];
        for (channel, word, first, bits) in format.fields() {
            colour[channel] = format.coding.decode(b, words[word], first, bits);
        }
        colour.into_iter().collect()
    }

    pub(crate) fn store_texel(&mut self, texture: &Term, coordinate: &Term, colour: &Term) {
        let Texture { memory, format, .. } = *texture.texture();
        let ((is_inside, places), b) = (self.texel(texture.texture(), coordinate), &mut self.b);
        let (mut words, colour) = (vec![b.constant(Ty::U32, 0); places.len()], colour.numbers());
        for (channel, word, first, bits) in format.fields() {
            let number = format.coding.saturate(b, colour[channel], bits);
            words[word] = format.coding.encode(b, words[word], number, first, bits);
        }
        b.begin_if(is_inside);
        for (place, word) in places.into_iter().zip(words) {
            let word = b.cast(word, unsigned(8 * format.align()));
            b.store(memory, place, word);
        }
        b.end_if();
    }
}
