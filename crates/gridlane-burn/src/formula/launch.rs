//! Fits a formula's tensors to a kernel, and launches it.

use gridlane::build::{Argument, Program};
use gridlane::{Client, DeviceKind, Grid, Result};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::kernel::{Kernel, Operand, Sharing, Step};
use super::node::{Op, stored};
use super::{Graph, Output};
use crate::Tensor;
use crate::device::Open;
use crate::tensor::count;

/// The units in a cube, where they do not share a line.
const UNITS: usize = 256;
const UNITS_APART: usize = 128;
/// About how many elements a cube on the CPU has.
const SHARE: usize = 4096;
/// The most terms that a unit combines, in a plane that shares a line and alone.
const CHAIN_TOGETHER: usize = 256;
const CHAIN_APART: usize = 64;
/// As many as a device keeps compiled.
const MOST_PROGRAMS: usize = 4096;

/// The kernels that have been built for a device.
#[derive(Default)]
pub(crate) struct Programs(Mutex<FxHashMap<Kernel, Program>>);

impl Programs {
    fn get(&self, client: &Client, kernel: &Kernel) -> Result<Program> {
        if let Some(program) = self.0.lock().get(kernel) {
            return Ok(program.clone());
        }
        let program = client.compile(kernel.name(), kernel.units, |b| kernel.write(b))?;
        let mut programs = self.0.lock();
        if programs.len() == MOST_PROGRAMS {
            programs.clear();
        }
        programs.insert(kernel.clone(), program.clone());
        Ok(program)
    }
}

/// An axis of the space, or several that follow each other in every tensor.
struct Axis {
    size: usize,
    strides: Vec<usize>,
}

/// The axes from the innermost, without `skipped` and those of size 1.
fn merged(space: &[usize], skipped: Option<usize>, strides: &[&[usize]]) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::new();
    for (nth, &size) in space.iter().enumerate().rev() {
        let own = strides.iter().map(|strides| strides[nth]);
        match axes.last_mut() {
            _ if size == 1 || skipped == Some(nth) => {}
            Some(inner)
                if own
                    .clone()
                    .eq(inner.strides.iter().map(|it| it * inner.size)) =>
            {
                inner.size *= size;
            }
            _ => axes.push(Axis {
                size,
                strides: own.collect(),
            }),
        }
    }
    axes
}

/// The interpreter takes the CPU's kernels, so that the sanitizer checks those.
fn walks_rows(client: &Client) -> bool {
    matches!(
        client.properties().kind,
        DeviceKind::Cpu | DeviceKind::Interpreter
    )
}

impl Graph {
    /// How the lines along the axis are shared, and the most elements of a piece.
    fn sharing(&self, client: &Client, axis: usize) -> (Sharing, usize) {
        let (plane, len) = (client.properties().plane_dim as usize, self.space[axis]);
        let is_side_by_side = self.inputs.iter().any(|x| x.strides[axis] == 1);
        if len >= plane && (is_side_by_side || count(&self.space) / len < plane) {
            (Sharing::Together, plane * CHAIN_TOGETHER)
        } else {
            (Sharing::Apart, CHAIN_APART)
        }
    }

    /// What each line is cut into. A device that cannot be opened is reported by the launch.
    pub(super) fn pieces(&self) -> usize {
        let (Some(axis), Ok(open)) = (self.axis, self.device.open()) else {
            return 1;
        };
        (self.space[axis].div_ceil(self.sharing(&open.client, axis).1)).max(1)
    }

    /// One launch. A reduced output has an element for each piece.
    pub(super) fn launch(mut self, outputs: &[Output]) -> Vec<Tensor> {
        let (device, reduced) = (self.device, self.reduced(self.pieces()));
        let mut homes: Vec<Option<usize>> = Vec::with_capacity(outputs.len());
        let mut tensors: Vec<Tensor> = Vec::with_capacity(outputs.len());
        for output in outputs {
            let suits = |(nth, x): (usize, &Tensor)| {
                x.dtype == output.dtype && !homes.contains(&Some(nth)) && x.is_reusable()
            };
            let home =
                (self.inputs.iter().enumerate().position(suits)).filter(|_| !output.is_reduced);
            let shape = if output.is_reduced {
                &reduced
            } else {
                &self.space
            };
            tensors.push(match home {
                Some(nth) => Tensor {
                    packing: Default::default(),
                    ..self.inputs[nth].clone()
                },
                None => Tensor::empty(device, shape, output.dtype),
            });
            homes.push(home);
        }
        let mut launch = || {
            for x in self.inputs.iter().chain(&tensors) {
                x.buffer()?;
            }
            match tensors.iter().all(|x| x.len() == 0) {
                true => Ok(()),
                false => self.queue(&*device.open()?, outputs, &homes, &mut tensors),
            }
        };
        match launch() {
            Ok(()) => tensors,
            Err(error) => (tensors.iter())
                .map(|x| Tensor::holding(device, &x.shape, x.dtype, Err(error.clone())))
                .collect(),
        }
    }

    fn queue(
        &mut self,
        open: &Open,
        outputs: &[Output],
        homes: &[Option<usize>],
        tensors: &mut [Tensor],
    ) -> Result<()> {
        let client = &open.client;
        let fresh = || tensors.iter().zip(homes).filter(|(_, home)| home.is_none());
        let all: Vec<&Tensor> = self.inputs.iter().chain(fresh().map(|(x, _)| x)).collect();
        let strides: Vec<&[usize]> = all.iter().map(|x| &x.strides[..]).collect();
        let mut outer = merged(&self.space, self.axis, &strides);
        let inner = match self.axis {
            Some(axis) => Axis {
                size: self.space[axis],
                strides: strides.iter().map(|it| it[axis]).collect(),
            },
            None if outer.is_empty() => Axis {
                size: 1,
                strides: vec![1; all.len()],
            },
            None => outer.remove(0),
        };
        let (len, lines) = (
            inner.size,
            outer.iter().map(|it| it.size).product::<usize>(),
        );
        let plane = client.properties().plane_dim as usize;
        let (sharing, piece, units) = match self.axis.map(|axis| self.sharing(client, axis)) {
            Some((Sharing::Apart, piece)) => (Sharing::Apart, piece, UNITS_APART),
            Some((sharing, piece)) => (sharing, piece, plane),
            None if outer.is_empty() || !walks_rows(client) => (Sharing::Each, len, UNITS),
            None => {
                let units = [plane, 4].into_iter().find(|&units| units <= len);
                (Sharing::Together, SHARE, units.unwrap_or(1))
            }
        };
        let pieces = len.div_ceil(piece).max(1);
        let own_lines = if walks_rows(client) {
            SHARE / len.max(1)
        } else {
            1
        }
        .max(1);
        let across = outer.first().map_or(1, |axis| axis.size);
        let grid = match sharing {
            Sharing::Each => Grid::new((lines * len).div_ceil(units), units),
            Sharing::Together => Grid::new((pieces, lines.div_ceil(own_lines)), units),
            Sharing::Apart => Grid::new((across.div_ceil(units), lines / across, pieces), units),
        };

        let operand = |(nth, x): (usize, &&Tensor)| Operand {
            dtype: x.dtype,
            along: Step::of(inner.strides[nth]),
            across: match outer.first() {
                Some(axis) if sharing == Sharing::Apart => Step::of(axis.strides[nth]),
                _ => Step::Any,
            },
        };
        let mut next = self.inputs.len()..;
        let kernel = Kernel {
            nodes: std::mem::take(&mut self.nodes),
            operands: all.iter().enumerate().map(operand).collect(),
            outputs: (outputs.iter().zip(homes))
                .map(|(&output, home)| (output, home.or_else(|| next.next()).unwrap_or(0)))
                .collect(),
            sharing,
            units,
            axes: outer.len(),
            kept: if walks_rows(client) && self.axis.is_some() {
                piece
            } else {
                0
            },
        };
        let program = open.programs.get(client, &kernel)?;

        let mut buffers = (all.iter().map(|x| x.buffer().cloned())).collect::<Result<Vec<_>>>()?;
        let buffers = buffers.iter_mut().enumerate().map(|(nth, buffer)| {
            match kernel.writes(nth) {
                true => Argument::buffer_mut(buffer),
                false => Argument::buffer(buffer),
            }
            .with_type(&stored(kernel.operands[nth].dtype))
        });
        let scalars = kernel.nodes.iter().filter_map(|node| match node.op {
            Op::Scalar(nth) => Some(Argument::scalar_bits(
                &stored(node.dtype),
                self.scalars[nth],
            )),
            _ => None,
        });
        let axes = std::iter::once(&inner).chain(&outer);
        let sizes = [lines, piece, own_lines].into_iter().chain(
            axes.flat_map(|axis| std::iter::once(axis.size).chain(axis.strides.iter().copied())),
        );
        program.launch(
            client,
            grid,
            buffers.chain(scalars).chain(sizes.map(Argument::scalar)),
        )
    }
}
