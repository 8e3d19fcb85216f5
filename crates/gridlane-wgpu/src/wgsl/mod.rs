//! Translates a kernel to WGSL.
//!
//! Every binding is in group 0, and every buffer is bound for writing, but see [`Shader::reading`].

mod access;
mod arrays;
mod body;
mod exits;
mod expression;
mod library;
mod matrix;
mod plane;
#[cfg(test)]
mod round_trip;
mod scalar;
mod target;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeMap;
use std::fmt::Write as _;

use gridlane_ir::{Axis, Kernel, Op, Ty, with_stack_for};
use gridlane_lower::{Risks, Variant, Widths};
use gridlane_runtime::{Error, Result};

pub(crate) use arrays::RESERVED_SHARED_BYTES;
use body::{Body, Role};
pub(crate) use target::Target;

/// Mesa's software drivers ignore conditions beyond 80 levels, and the library adds a few.
const MAX_NESTING: usize = 64;

/// What the host must put in a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding {
    /// The launch's buffer with this number.
    Buffer(u32),
    /// Copies of [`Interface::gathered`], one after another.
    Gathered,
    /// [`Shader::tables`].
    Tables,
    /// The array of fault reports.
    Reports,
    /// The parameters, as a uniform buffer.
    Params,
}

/// One `u32` of a launch's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Param {
    Zero,
    /// The launch's place in [`Binding::Reports`].
    Report,
    /// Where this dispatch starts in the launch's grid.
    FirstCube(Axis),
    CubeCount(Axis),
    /// Where a buffer starts in its binding, in units of so many bytes.
    Start {
        buffer: u32,
        unit: u32,
    },
    Len {
        buffer: u32,
        element_bytes: u32,
    },
    Scalar {
        number: u32,
        is_high: bool,
    },
}

/// What a shader needs from the host.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interface {
    pub bindings: Vec<Binding>,
    /// Those of them that are bound for reading alone.
    pub read_only: Vec<Binding>,
    /// They are immediates unless `bindings` has a place for them.
    pub params: Vec<Param>,
    /// The buffers for which the device has no bindings left.
    pub gathered: Vec<u32>,
    /// Whether each binding must start and end with its buffer, as `arrayLength` needs.
    pub binds_exact_sizes: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Shader {
    /// Its entry point is `main`.
    pub text: String,
    pub interface: Interface,
    pub tables: Vec<u8>,
}

impl Shader {
    /// The same with the buffers that the kernel does not write bound for reading, if there are any.
    pub(crate) fn reading(&self, kernel: &Kernel) -> Option<Self> {
        let mut shader = self.clone();
        for (nth, &binding) in self.interface.bindings.iter().enumerate() {
            let Binding::Buffer(buffer) = binding else {
                continue;
            };
            let start = format!("@binding({nth}) var<storage, read");
            let end = shader.text.find(&start)? + start.len();
            // WGSL has atomics only where it may write.
            let is_atomic = shader.text[end..].lines().next()?.contains("<atomic<");
            if !kernel.buffers().nth(buffer as usize)?.1.access.writes && !is_atomic {
                shader.text.drain(end..end + "_write".len());
                shader.interface.read_only.push(binding);
            }
        }
        (!shader.interface.read_only.is_empty()).then_some(shader)
    }
}

/// Why a kernel cannot run on a device, and what to do about it.
struct Refusal(String);

impl Refusal {
    fn lacks(what: &str, feature: &str, remedy: &str) -> Self {
        Self(format!(
            "it uses {what}, and the device lacks wgpu's {feature}; {remedy}"
        ))
    }

    fn beyond(amount: u64, what: &str, limit: u64, remedy: &str) -> Self {
        Self(format!(
            "it has {amount} {what}, and the limit on this device is {limit}; {remedy}"
        ))
    }
}

/// The shader of a variant that was made for this target's capabilities.
pub(crate) fn translate(variant: &Variant, target: &Target) -> Result<Shader> {
    let written = with_stack_for(variant.kernel.body.depth(), || write(variant, target));
    written.map_err(|Refusal(reason)| Error::unsupported(&*variant.kernel.name, reason))
}

fn write(variant: &Variant, target: &Target) -> Result<Shader, Refusal> {
    let (kernel, risks) = (&*variant.kernel, &variant.risks);
    let is_double = |value| kernel.ty(value) == Ty::F64;
    let mut values = kernel
        .body
        .walk()
        .flat_map(|it| it.op.operands().into_iter().chain(it.results.clone()));
    if !target.float64 && values.any(is_double) {
        return Err(Refusal::lacks(
            "`f64`",
            "SHADER_F64 or SHADER_INT64",
            "use `f32`",
        ));
    }
    if kernel.body.depth() > MAX_NESTING {
        let (depth, what) = (
            kernel.body.depth() as u64,
            "levels of nested loops and early exits",
        );
        return Err(Refusal::beyond(
            depth,
            what,
            MAX_NESTING as u64,
            "flatten it",
        ));
    }

    // Only a workgroup of one row is sure to be cut into subgroups in the order of its units.
    let has_planes = kernel
        .body
        .walk()
        .any(|inst| matches!(inst.op, Op::Plane(_) | Op::Fragment(_)));
    let cube_dim = kernel.options.cube_dim;
    let has_loops = kernel
        .body
        .walk()
        .any(|it| matches!(it.op, Op::Loop { .. }));
    let has_fillers = target.is_lavapipe && has_loops && !cube_dim[0].is_multiple_of(16);
    let is_flat = has_planes
        || (has_fillers && cube_dim[0] == 1)
        || (0..3).any(|axis| cube_dim[axis] > target.max_cube_dim[axis]);
    let mut module = Module::new(target, is_flat, risks);
    module.has_fillers = has_fillers;
    let widths = Widths::of(kernel, risks, &[]);
    let mut body = Body::new(kernel, &widths, &mut module, Role::Main);
    body.main(variant.signals)?;
    let main = body.text;
    Ok(module.finish(kernel, &main, risks.may_loop_long() || has_fillers))
}

/// The user's name for something, as the start of an identifier.
fn identifier(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name
    } else {
        format!("array{name}")
    }
}

/// The user's text, made safe for a line comment.
fn comment(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_ascii_graphic() { c } else { ' ' })
        .collect()
}

/// All of a shader but the body of `main`.
struct Module<'a> {
    target: &'a Target,
    /// Whether the workgroup is one row, whatever the shape of the cube.
    is_flat: bool,
    risks: &'a Risks,
    /// Whether lanes that are no units must be sent away. Their loads give zeros, so their loops may
    /// never end, which would use up the rounds of the real units.
    has_fillers: bool,
    uses_planes: bool,
    params: Vec<(Param, String)>,
    bindings: Vec<Binding>,
    gathered: Vec<u32>,
    tables: Vec<u8>,
    globals: Vec<String>,
    functions: BTreeMap<String, String>,
}

impl<'a> Module<'a> {
    fn new(target: &'a Target, is_flat: bool, risks: &'a Risks) -> Self {
        Self {
            target,
            is_flat,
            risks,
            has_fillers: false,
            uses_planes: false,
            params: vec![(Param::Zero, "zero".to_owned())],
            bindings: Vec::new(),
            gathered: Vec::new(),
            tables: Vec::new(),
            globals: Vec::new(),
            functions: BTreeMap::new(),
        }
    }

    /// An expression for a parameter.
    fn param(&mut self, param: Param, name: &str) -> String {
        if self.params.iter().all(|known| known.0 != param) {
            self.params.push((param, name.to_owned()));
        }
        format!("params.{name}")
    }

    fn declare_binding(&mut self, binding: Binding, declaration: &str) {
        self.globals.push(format!(
            "@group(0) @binding({}) {declaration};",
            self.bindings.len()
        ));
        self.bindings.push(binding);
    }

    fn bind(&mut self, binding: Binding, name: &str, cell: &str) {
        self.declare_binding(
            binding,
            &format!("var<storage, read_write> {name}: array<{cell}>"),
        );
    }

    fn define(&mut self, name: &str, text: impl FnOnce() -> String) {
        if !self.functions.contains_key(name) {
            self.functions.insert(name.to_owned(), text());
        }
    }

    /// The entry point up to the kernel's own code.
    fn open_main(&mut self, kernel: &Kernel) -> String {
        let [mut x, y, z] = if self.is_flat {
            [kernel.units(), 1, 1]
        } else {
            kernel.options.cube_dim
        };
        let mut inputs = vec![
            "@builtin(workgroup_id) cube_pos: vec3<u32>",
            "@builtin(local_invocation_id) unit_pos: vec3<u32>",
            "@builtin(local_invocation_index) unit: u32",
        ];
        let mut lines = String::new();
        if self.target.is_software {
            // Inside a branch or a loop, lavapipe would load a parameter once for each lane.
            lines += "    params = given_params;\n";
        }
        if self.has_fillers {
            lines += &format!("    if unit_pos.x >= {x}u + params.zero {{ return; }}\n");
            // In a row of one, the driver would take `unit_pos.x` for a constant.
            x = x.max(2);
        }
        if self.uses_planes {
            self.globals
                .push("var<private> plane_lane: u32;".to_owned());
            lines += &format!("    plane_lane = unit % {}u;\n", self.target.plane_dim);
            if self.target.plane_is_subgroup || self.target.plane_dim == 1 {
                self.globals.push("const plane_start = 0u;".to_owned());
            } else {
                self.globals
                    .push("var<private> plane_start: u32;".to_owned());
                inputs.push("@builtin(subgroup_invocation_id) subgroup_lane: u32");
                lines += "    plane_start = subgroup_lane - plane_lane;\n";
            }
        }
        let inputs = inputs.join(",\n    ");
        format!("@compute @workgroup_size({x}, {y}, {z})\nfn main(\n    {inputs},\n) {{\n{lines}")
    }

    fn finish(mut self, kernel: &Kernel, main: &str, long_loops: bool) -> Shader {
        let main = self.open_main(kernel) + main;
        let functions: String = self
            .functions
            .values()
            .flat_map(|it| ["\n", it, "\n"])
            .collect();
        let mut code = format!("{main}}}\n{functions}");
        let mentions =
            |text: &str, wanted: &[&str]| library::words(text).any(|it| wanted.contains(&it));
        let loops = |text: &str| mentions(text, &["loop", "for"]);
        if self.target.is_software
            && ((long_loops && loops(&main))
                || loops(&functions)
                || loops(&library::needed_by(&code, self.target.int64)))
        {
            code = format!("{main}    report_loops_cut_short();\n}}\n{functions}");
        }
        if mentions(&code, &["report_fault", "report_loops_cut_short"]) {
            self.param(Param::Report, "report");
            self.bind(Binding::Reports, "reports", "Report");
        }
        let mut params = "params";
        if self.target.is_software {
            self.globals.push("var<private> params: Params;".to_owned());
            params = "given_params";
        }
        if self.params.len() * 4 <= self.target.immediate_bytes as usize {
            self.globals
                .push(format!("var<immediate> {params}: Params;"));
        } else {
            self.declare_binding(Binding::Params, &format!("var<uniform> {params}: Params"));
        }
        code = format!("{}\n\n{code}", self.globals.join("\n"));
        code += &library::needed_by(&code, self.target.int64);

        let mut text = format!("// The kernel `{}`.\n", comment(&kernel.name));
        if self.target.is_browser && self.uses_planes && self.target.plane_dim > 1 {
            // Plane operations are over the units that are active.
            text += "enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n";
        }
        if mentions(&code, &["u16"]) {
            text += "enable wgpu_int16;\n";
        }
        if kernel.values().any(|value| kernel.ty(value) == Ty::F64) && self.target.float64 {
            text += "enable wgpu_f64;\n";
        }
        if kernel.has_fragments() {
            text += if mentions(&code, &["f16"]) {
                "enable f16;\n"
            } else {
                ""
            };
            text += matrix::DIRECTIVES;
        }
        text += "\nstruct Params {\n";
        for (_, name) in &self.params {
            let _ = writeln!(text, "    {name}: u32,");
        }
        text.extend(["}\n\n", &code]);
        let params = self.params.into_iter().map(|(param, _)| param).collect();
        let interface = Interface {
            bindings: self.bindings,
            read_only: Vec::new(),
            params,
            gathered: self.gathered,
            binds_exact_sizes: false,
        };
        Shader {
            text,
            interface,
            tables: self.tables,
        }
    }
}
