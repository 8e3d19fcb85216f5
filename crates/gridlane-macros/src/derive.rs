//! The derives for structs and enums.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Fields, Generics, Member, Type, WherePredicate};

use crate::derived::Derived;
use crate::twin::quiet;
use crate::types::{mentions, name_of};

/// A struct, or one variant of an enum.
struct Variant<'a> {
    name: String,
    path: TokenStream,
    members: Vec<Member>,
    types: Vec<&'a Type>,
}

impl<'a> Variant<'a> {
    fn new(name: &syn::Ident, path: TokenStream, fields: &'a Fields) -> Self {
        let types = fields.iter().map(|field| &field.ty).collect();
        Self {
            name: name_of(name),
            path,
            members: fields.members().collect(),
            types,
        }
    }

    /// A pattern that binds each field, and the names it binds.
    fn pattern(&self, prefix: &str) -> (TokenStream, Vec<syn::Ident>) {
        let names: Vec<_> = (0..self.members.len())
            .map(|index| format_ident!("__{prefix}{index}"))
            .collect();
        let (path, members) = (&self.path, &self.members);
        (quote!(#path { #(#members: #names),* }), names)
    }
}

fn variants(input: &DeriveInput) -> syn::Result<Vec<Variant<'_>>> {
    match &input.data {
        Data::Struct(data) => Ok(vec![Variant::new(&input.ident, quote!(Self), &data.fields)]),
        Data::Enum(data) if data.variants.is_empty() => Err(syn::Error::new_spanned(
            &input.ident,
            "an enum in a kernel needs a variant; add one",
        )),
        Data::Enum(data) => Ok(data
            .variants
            .iter()
            .map(|syn::Variant { ident, fields, .. }| {
                Variant::new(ident, quote!(Self::#ident), fields)
            })
            .collect()),
        Data::Union(data) => Err(syn::Error::new_spanned(
            data.union_token,
            "kernels have no unions; use a struct, with `to_bits` and `from_bits`",
        )),
    }
}

/// The type's generics, with `bound` on the type of each field.
fn bounded(input: &DeriveInput, variants: &[Variant], bound: TokenStream) -> Generics {
    let mut generics = input.generics.clone();
    for ty in variants.iter().flat_map(|variant| &variant.types) {
        let bound: TokenStream = bound
            .clone()
            .into_iter()
            .map(|mut token| {
                token.set_span(ty.span());
                token
            })
            .collect();
        // A field whose type cannot be bounded has an error of its own.
        let predicate = syn::parse2::<WherePredicate>(quote!(#ty: #bound));
        generics.make_where_clause().predicates.extend(predicate);
    }
    generics
}

pub(crate) fn device_type(input: &DeriveInput) -> syn::Result<TokenStream> {
    let variants = variants(input)?;
    let (name, quiet) = (&input.ident, quiet());
    let (generics, arguments, clause) = input.generics.split_for_impl();
    let shape = shape(input, &variants);
    // A type that borrows, or holds shared memory, lives only inside a kernel and needs only its shape.
    let mut types = variants.iter().flat_map(|variant| &variant.types);
    let inside =
        input.generics.lifetimes().next().is_some() || types.any(|ty| mentions(ty, "Shared"));
    let plain = (!inside).then(|| plain_data(input, &variants));
    Ok(quote! {
        #quiet
        const _: () = {
            use ::gridlane::__private as __gl;
            #shape
            #plain

            impl #generics __gl::twins::__by_path::Compound for #name #arguments #clause {}

            // Kernels would not run these, so having one is a conflict with the blanket `impl`.
            trait DeviceTypesCannotImplementDrop {}
            impl<T: ::core::ops::Drop> DeviceTypesCannotImplementDrop for T {}
            impl #generics DeviceTypesCannotImplementDrop for #name #arguments #clause {}
            trait DeviceTypesCannotImplementDeref {}
            impl<T: ::core::ops::Deref> DeviceTypesCannotImplementDeref for T {}
            impl #generics DeviceTypesCannotImplementDeref for #name #arguments #clause {}
        };
    })
}

/// The discriminant of each variant, which is what a derived order goes by.
fn discriminants(input: &DeriveInput) -> Vec<TokenStream> {
    let Data::Enum(data) = &input.data else {
        return vec![quote!(0)];
    };
    let has_representation = |name: &&str| {
        let mut attributes = input.attrs.iter();
        attributes.any(|it| it.path().is_ident("repr") && mentions(it, name))
    };
    let integers = [
        "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128",
    ];
    let ty = format_ident!(
        "{}",
        integers
            .into_iter()
            .find(has_representation)
            .unwrap_or("isize")
    );
    let (mut base, mut step) = (quote!(0), -1i128);
    let each = data.variants.iter().map(|variant| {
        step += 1;
        if let Some((_, value)) = &variant.discriminant {
            (base, step) = (quote!(#value), 0);
        }
        quote!(::core::convert::identity::<#ty>(#base) as i128 + #step)
    });
    each.collect()
}

fn shape(input: &DeriveInput, variants: &[Variant]) -> TokenStream {
    let (name, text) = (&input.ident, name_of(&input.ident));
    let (generics, arguments, clause) = input.generics.split_for_impl();
    let is_enum = matches!(input.data, Data::Enum(_));
    let castable = matches!(&input.data, Data::Enum(data)
        if data.variants.iter().all(|variant| matches!(variant.fields, Fields::Unit)));
    let described = variants.iter().zip(discriminants(input)).map(|(Variant { name, members, .. }, discriminant)| {
        let fields = members.iter().map(|member| match member {
            Member::Named(name) => name_of(name),
            Member::Unnamed(index) => index.index.to_string(),
        });
        quote!(__gl::Variant { name: #name, fields: &[#(#fields),*], discriminant: #discriminant })
    });
    let compare = if castable {
        let paths = variants.iter().map(|variant| &variant.path);
        quote!(|left, right| {
            use __gl::probes::*;
            let all = [#(#paths),*];
            let pair = __gl::Pair(&all[left], &all[right]);
            __gl::Comparison { equal: (&pair).equal(), partial: (&pair).order(), total: (&pair).total() }
        })
    } else {
        quote!(|_, _| __gl::Comparison::NONE)
    };
    let derived = Derived::of(input);
    let [equal, partial, total, clone] =
        ["PartialEq", "PartialOrd", "Ord", "Clone"].map(|name| derived.has(name));
    let unknown = !derived.known;
    quote! {
        use ::gridlane::rules::Shaped as _;
        use __gl::probes::__NotCopy as _;

        impl #generics ::gridlane::rules::Shaped for #name #arguments #clause {
            const SHAPE: &'static __gl::Shape = &__gl::Shape {
                name: #text,
                is_enum: #is_enum,
                is_standard: false,
                variants: &[#(#described),*],
                fieldwise: __gl::Fieldwise {
                    eq: #equal || Self::__FIELDWISE_EQ,
                    partial_cmp: #partial,
                    cmp: #total,
                    clone: #clone || (#unknown && __gl::Slot::<Self>::IS_COPY),
                },
                compare: #compare,
            };
        }
    }
}

fn plain_data(input: &DeriveInput, variants: &[Variant]) -> TokenStream {
    let name = &input.ident;
    let generics = bounded(input, variants, quote!(::gridlane::DeviceType));
    let (generics, arguments, clause) = generics.split_for_impl();
    let is_enum = matches!(input.data, Data::Enum(_));
    let fields = variants
        .iter()
        .flat_map(|variant| variant.members.iter().zip(&variant.types))
        .map(|(member, ty)| {
            let offset = if is_enum {
                quote!(0)
            } else {
                quote!(::core::mem::offset_of!(Self, #member))
            };
            quote!((#offset, <#ty as ::gridlane::DeviceType>::__type()))
        });
    let (mut flatten, mut rebuild) = (vec![], vec![]);
    for (index, variant) in variants.iter().enumerate() {
        let (pattern, names) = variant.pattern("field");
        let (tag, path, members) = (index as u64, &variant.path, &variant.members);
        let write_tag = is_enum.then(|| quote!(__out(#tag);));
        // The other variants' fields are there too, as zeros, so that every value has one layout.
        let others = |range: &[Variant]| {
            range
                .iter()
                .flat_map(|other| other.types.clone())
                .cloned()
                .collect::<Vec<_>>()
        };
        let (before, after) = (others(&variants[..index]), others(&variants[index + 1..]));
        flatten.push(quote!(#pattern => {
            #write_tag
            #(__gl::pad::<#before>(__out);)*
            #(::gridlane::DeviceType::__flatten(#names, __out);)*
            #(__gl::pad::<#after>(__out);)*
        }));
        rebuild.push(quote!(#tag => {
            #(__gl::skip::<#before>(__bits);)*
            let __value = #path { #(#members: ::gridlane::DeviceType::__rebuild(__bits)?),* };
            #(__gl::skip::<#after>(__bits);)*
            ::core::option::Option::Some(__value)
        }));
    }
    let tag = if is_enum {
        quote!(__bits.next()?)
    } else {
        quote!(0)
    };
    let (tags, types) = (
        usize::from(is_enum),
        variants.iter().flat_map(|variant| &variant.types),
    );
    quote! {
        unsafe impl #generics ::gridlane::DeviceType for #name #arguments #clause {
            const __SCALARS: usize = #tags #(+ <#types as ::gridlane::DeviceType>::__SCALARS)*;

            fn __type() -> __gl::Ty {
                __gl::Ty::shaped::<Self>(::std::vec![#(#fields),*])
            }

            fn __flatten(&self, __out: &mut impl ::core::ops::FnMut(u64)) {
                match self { #(#flatten)* }
            }

            fn __rebuild(__bits: &mut dyn ::core::iter::Iterator<Item = u64>) -> ::core::option::Option<Self> {
                match #tag { #(#rebuild)* _ => ::core::option::Option::None }
            }
        }
    }
}

pub(crate) fn element(input: &DeriveInput) -> syn::Result<TokenStream> {
    let name = &input.ident;
    if !matches!(input.data, Data::Struct(_)) {
        let message = "a buffer can hold structs but not enums, since a kernel could store any bits; store a `u32`";
        return Err(syn::Error::new_spanned(name, message));
    }
    let representation = input
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("repr"));
    if let Some(packed) = representation
        .clone()
        .find(|attribute| mentions(attribute, "packed"))
    {
        return Err(syn::Error::new_spanned(
            packed,
            "devices need aligned fields; remove `packed`",
        ));
    }
    let variants = variants(input)?;
    let types = &variants[0].types;
    let generics = bounded(input, &variants, quote!(::gridlane::Element));
    let check = if input.generics.params.is_empty() {
        let message = format!(
            "`{name}` has padding, which a buffer cannot hold; order its fields from widest to narrowest, and fill any gap with a field"
        );
        quote_spanned! {name.span()=>
            #[allow(clippy::identity_op)]
            const _: () = ::core::assert!(::core::mem::size_of::<#name>() == 0 #(+ ::core::mem::size_of::<#types>())*, #message);
        }
    } else {
        // Padding must be ruled out for every argument at once.
        let spelling = |ty: &&Type| quote!(#ty).to_string();
        let aligned = representation
            .clone()
            .any(|attribute| mentions(attribute, "align"));
        if aligned || types.iter().any(|ty| spelling(ty) != spelling(&types[0])) {
            let message = "a generic struct might have padding, which a buffer cannot hold; give all its fields one type, and no `align`";
            return Err(syn::Error::new_spanned(name, message));
        }
        quote!()
    };
    let (generics, arguments, clause) = generics.split_for_impl();
    let predicates = clause.iter().flat_map(|clause| &clause.predicates);
    let quiet = quiet();
    Ok(quote! {
        #check
        #quiet
        unsafe impl #generics ::gridlane::Element for #name #arguments
        where #(#predicates,)* Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static {}
    })
}

pub(crate) fn device_eq(input: &DeriveInput) -> syn::Result<TokenStream> {
    let variants = variants(input)?;
    let (name, quiet) = (&input.ident, quiet());
    let arms = variants.iter().map(|variant| {
        let ((left, lefts), (right, rights)) = (variant.pattern("left"), variant.pattern("right"));
        quote!((#left, #right) => true #(&& #lefts == #rights)*,)
    });
    let bounded = bounded(input, &variants, quote!(::core::cmp::PartialEq));
    let bounds = &bounded.where_clause;
    let (generics, arguments, clause) = input.generics.split_for_impl();
    Ok(quote! {
        #quiet
        impl #generics ::core::cmp::PartialEq for #name #arguments #bounds {
            fn eq(&self, other: &Self) -> bool {
                match (self, other) { #(#arms)* _ => false }
            }
        }

        // Hides the constant of the same name in `Shaped`.
        #quiet
        impl #generics #name #arguments #clause {
            const __FIELDWISE_EQ: bool = true;
        }
    })
}
