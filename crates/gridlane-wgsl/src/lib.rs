//! Turns a WGSL compute shader into a kernel of Gridlane's IR. Use it through the feature `wgsl` of `gridlane`.
//!
//! naga parses and validates the text. Every function is then inlined, and every vector, matrix and struct is
//! taken apart into its numbers.

#![forbid(unsafe_code)]

mod bits;
mod expression;
mod function;
mod interface;
mod maths;
mod memory;
mod shape;
mod subgroup;
mod text;
mod texture;
mod value;

use gridlane_ir::{Builder, with_stack_for};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, ShaderStage};

pub use interface::{Kind, Resource};
pub use text::{MAX_CHAIN, check_limits};
pub use texture::Format;

/// The most bytes of one of naga's messages, which quote whole lines.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

/// One compute entry point, with its overrides settled.
pub struct Shader {
    module: Module,
    info: ModuleInfo,
    lines: text::Lines,
    resources: Vec<Resource>,
    file: &'static str,
}

/// What differs between kernels of one shader.
#[derive(Clone, Copy)]
pub struct Choices {
    /// Whether a uniform's [`scalars`](Resource::scalars) are arguments, in place of a buffer.
    pub passes_scalars: bool,
    /// Whether an access out of range is a fault.
    pub reports_range: bool,
}

impl Shader {
    /// An empty `entry` stands for the only one. Messages call the text `file`.
    ///
    /// # Errors
    /// A message for the shader's author.
    pub fn parse(
        text: &str,
        file: &'static str,
        entry: &str,
        overrides: &[(String, f64)],
    ) -> Result<Self, String> {
        check_limits(text)?;
        let parsed = with_stack_for(MAX_CHAIN, || Self::parse_here(text, file, entry, overrides));
        parsed.map_err(|mut message| {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.trim_end().to_owned()
        })
    }

    fn parse_here(
        text: &str,
        file: &'static str,
        entry: &str,
        overrides: &[(String, f64)],
    ) -> Result<Self, String> {
        let module = naga::front::wgsl::parse_str(&text::without_subgroups_directive(text))
            .map_err(|error| error.emit_to_string_with_path(text, file))?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::all())
            .validate(&module)
            .map_err(|error| error.emit_to_string_with_path(text, file))?;
        let nth = find_entry(&module, entry)?;
        let mut resources = interface::resources(&module, info.get_entry_point(nth));
        let entry = Some((ShaderStage::Compute, &*module.entry_points[nth].name));
        let constants = by_key(&module, overrides).into_iter().collect();
        let (module, info) =
            naga::back::pipeline_constants::process_overrides(&module, &info, entry, &constants)
                .map_err(|error| match error {
                    naga::back::pipeline_constants::PipelineConstantError::ValidationError(
                        error,
                    ) => error.emit_to_string_with_path(text, file),
                    other => format!("its overrides cannot be settled: {other}"),
                })?;
        interface::measure(&mut resources, &module);
        let (module, info) = (module.into_owned(), info.into_owned());
        Ok(Self {
            module,
            info,
            lines: text::Lines::of(text),
            resources,
            file,
        })
    }

    /// The name of the entry point.
    pub fn entry(&self) -> &str {
        &self.module.entry_points[0].name
    }

    /// Its `@workgroup_size`.
    pub fn cube_dim(&self) -> [u32; 3] {
        self.module.entry_points[0].workgroup_size
    }

    /// All that the text declares for binding, by group and then by binding. The kernel's buffers are those that
    /// are used, in this order, and its scalars are each texture's width and height.
    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    /// Says how the texels of the sampled texture with this name are stored.
    ///
    /// # Errors
    /// If there is no such texture or format, or if the two do not suit each other.
    pub fn set_format(&mut self, name: &str, format: &str) -> Result<(), String> {
        let new = Format::named(format).ok_or(format!(
            "`{format}` is not a texel format; try `rgba8unorm` or `r32float`"
        ))?;
        let resource = self.resources.iter_mut().find(|it| it.name == name);
        match resource.map(|it| &mut it.kind) {
            Some(Kind::SampledTexture(old)) if old.gives() == new.gives() => *old = new,
            Some(Kind::SampledTexture(_)) => {
                return Err(format!("`{format}` does not give the type of `{name}`"));
            }
            _ => return Err(format!("it has no `texture_2d` that is named `{name}`")),
        }
        Ok(())
    }

    /// Writes the kernel into an empty builder, which then holds any refusal.
    pub fn build(&self, empty: Builder, choices: Choices) -> Builder {
        with_stack_for(function::MAX_DEPTH, || {
            function::translate(self, empty, choices)
        })
    }
}

/// naga knows an override that has an `@id` by that alone, and users may give its name.
pub fn by_key(module: &Module, overrides: &[(String, f64)]) -> Vec<(String, f64)> {
    let key = |name: &String| {
        let own = module
            .overrides
            .iter()
            .find(|(_, it)| it.name.as_ref() == Some(name));
        own.and_then(|(_, it)| it.id)
            .map_or(name.clone(), |id| id.to_string())
    };
    Vec::from_iter(overrides.iter().map(|(name, value)| (key(name), *value)))
}

fn find_entry(module: &Module, name: &str) -> Result<usize, String> {
    let all = || {
        module
            .entry_points
            .iter()
            .enumerate()
            .filter(|(_, it)| it.stage == ShaderStage::Compute)
    };
    let mut found = all().filter(|(_, it)| it.name == name || name.is_empty());
    let names = Vec::from_iter(all().map(|(_, it)| format!("`{}`", it.name))).join(", ");
    match (found.next(), found.next()) {
        (Some((nth, _)), None) => Ok(nth),
        (Some(_), Some(_)) => Err(format!(
            "it has several `@compute` functions; name one of {names}"
        )),
        (None, _) if names.is_empty() => Err("it has no `@compute` function".to_owned()),
        (None, _) => Err(format!(
            "there is no `@compute` function of that name; it has {names}"
        )),
    }
}
