//! What a shader needs bound.

use std::sync::Arc;

use gridlane_ir::Ty;
use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, GlobalVariable, ImageClass, ImageDimension, Module, StorageAccess, TypeInner,
};

use crate::shape::{Form, Shape, shapes};
use crate::texture::Format;

/// A variable that a launch gives.
#[derive(Clone, Debug)]
pub struct Resource {
    /// Its name in the text.
    pub name: String,
    /// Its group and its binding. An `immediate` has none.
    pub place: Option<(u32, u32)>,
    /// What it is.
    pub kind: Kind,
    /// Whether it is declared for writing.
    pub is_writable: bool,
    /// Whether the entry point uses it. The fields below are set only if so.
    pub is_used: bool,
    /// The size of its type, with one element in an array that has no fixed length.
    pub least_bytes: u64,
    /// Its buffer must start on a multiple of this.
    pub align: u32,
    /// From one element to the next, if it is or ends in an array with no fixed length.
    pub stride: Option<u32>,
    /// The one type of all its numbers, if they have one.
    pub number: Option<Ty>,
    /// For a uniform that is a number or a struct of numbers, how many those are. This is set even if it is unused.
    pub scalars: Option<usize>,
    shape: Option<Arc<Shape>>,
}

impl Resource {
    /// The offset and the type of each of its numbers, in order. An array with no fixed length has no end.
    pub fn numbers(&self) -> impl Iterator<Item = (u64, Ty)> {
        self.shape.iter().flat_map(|shape| shape.numbers(0))
    }
}

/// What a [`Resource`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `var<storage>`.
    Storage,
    /// `var<uniform>` or `var<immediate>`.
    Uniform,
    /// `texture_storage_2d`.
    StorageTexture(Format),
    /// `texture_2d`.
    SampledTexture(Format),
    /// Anything else, which is refused where it is used.
    Other,
}

impl Kind {
    /// How the texels lie, if it is a texture.
    pub const fn format(self) -> Option<Format> {
        match self {
            Self::StorageTexture(format) | Self::SampledTexture(format) => Some(format),
            _ => None,
        }
    }
}

pub(crate) fn resources(module: &Module, entry: &FunctionInfo) -> Vec<Resource> {
    let all = module
        .global_variables
        .iter()
        .filter(|(_, it)| it.binding.is_some() || it.space == AddressSpace::Immediate);
    let mut all = Vec::from_iter(all.map(|(handle, variable)| {
        let (kind, is_writable) = kind_of(module, variable);
        let is_number =
            |ty: naga::Handle<naga::Type>| matches!(module.types[ty].inner, TypeInner::Scalar(_));
        let scalars = match &module.types[variable.ty].inner {
            TypeInner::Struct { members, .. } => members
                .iter()
                .all(|it| is_number(it.ty))
                .then_some(members.len()),
            _ => is_number(variable.ty).then_some(1),
        };
        Resource {
            name: variable.name.clone().unwrap_or_default(),
            place: variable.binding.map(|it| (it.group, it.binding)),
            kind,
            is_writable,
            is_used: !entry[handle].is_empty(),
            least_bytes: 0,
            align: 1,
            stride: None,
            number: None,
            shape: None,
            scalars: scalars.filter(|_| kind == Kind::Uniform),
        }
    }));
    all.sort_by_key(|it| it.place);
    all
}

fn kind_of(module: &Module, variable: &GlobalVariable) -> (Kind, bool) {
    let writes =
        |access: StorageAccess| access.intersects(StorageAccess::STORE | StorageAccess::ATOMIC);
    let found = match (variable.space, &module.types[variable.ty].inner) {
        (_, TypeInner::BindingArray { .. }) => None,
        (AddressSpace::Storage { access }, _) => Some((Kind::Storage, writes(access))),
        (AddressSpace::Uniform | AddressSpace::Immediate, _) => Some((Kind::Uniform, false)),
        (
            _,
            &TypeInner::Image {
                dim: ImageDimension::D2,
                arrayed: false,
                class,
            },
        ) => match class {
            ImageClass::Storage { format, access } => {
                Format::named(&format!("{format:?}").to_lowercase())
                    .map(|it| (Kind::StorageTexture(it), writes(access)))
            }
            ImageClass::Sampled { kind, multi: false } => {
                Some((Kind::SampledTexture(Format::widest(kind)), false))
            }
            _ => None,
        },
        _ => None,
    };
    found.unwrap_or((Kind::Other, false))
}

/// Fills in what depends on types, from the module whose overrides are settled.
pub(crate) fn measure(resources: &mut [Resource], module: &Module) {
    let shapes = shapes(module);
    let variables = module
        .global_variables
        .iter()
        .map(|(_, it)| (it.name.as_deref(), it.ty));
    let types: rustc_hash::FxHashMap<_, _> = variables.collect();
    for resource in resources.iter_mut().filter(|it| it.is_used) {
        // A branch that an override has ruled out may have been its only use.
        let Some(&ty) = types.get(&Some(&*resource.name)) else {
            resource.is_used = false;
            continue;
        };
        if let Some(shape) = &shapes[ty.index()] {
            resource.least_bytes = module.types[ty].inner.size(module.to_ctx()).into();
            (resource.align, resource.number, resource.shape) =
                (shape.align, shape.number, Some(Arc::clone(shape)));
            let last = match &shape.form {
                Form::Fields(fields) => &fields[fields.len() - 1].1,
                _ => shape,
            };
            if let Form::Items {
                len: None, stride, ..
            } = last.form
            {
                resource.stride = Some(stride);
            }
        }
    }
}
