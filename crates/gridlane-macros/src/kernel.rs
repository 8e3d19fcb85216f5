//! `#[kernel]`: a device function, and the functions that launch it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    FnArg, GenericParam, Generics, Item, Pat, PathArguments, Signature, Type, TypeParamBound,
    WherePredicate,
};

use crate::prepare::has_attribute;
use crate::types::{
    bare_type, bounds_of, is_primitive, last_name, mentions, name_of, plain_type_name, wrapped,
};
use crate::{device, lower, twin};

/// What one parameter adds to each of the generated functions.
#[derive(Default)]
struct Parameter {
    /// Its type in `launch`.
    host_type: TokenStream,
    /// What `launch` takes instead, and how that becomes a `host_type`.
    converted: Option<(TokenStream, TokenStream)>,
    bounds: TokenStream,
    /// Adds it to `launch`, the runtime's `Launch`.
    bind: TokenStream,
    /// Declares it to `parameters`, the tracer's `Parameters`.
    declare: TokenStream,
    /// The part of it that the kernel is specialised on.
    key: Option<Key>,
    /// The type to give the twin, where inference needs telling.
    twin_type: Option<TokenStream>,
}

struct Key {
    ty: TokenStream,
    /// The key, given the argument of `launch`.
    value: TokenStream,
    /// The argument that `trace` takes in its place, and the key given that.
    traced: Option<(TokenStream, TokenStream)>,
}

fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

pub(crate) fn expand(item: Item) -> syn::Result<TokenStream> {
    let Item::Fn(function) = item else {
        return Err(syn::Error::new(
            Span::call_site(),
            "`#[kernel]` goes on a function; for an `impl` block or a trait, write `#[device]`",
        ));
    };
    let mut errors = Vec::new();
    let launchers = launchers(&function.sig, &function.attrs).unwrap_or_else(|error| {
        // With the error in its type, a launch gives no error of its own.
        let error = error.into_compile_error();
        quote!(pub const launch: [(); #error] = loop {}; pub const launch_unchecked: [(); #error] = loop {};)
    });
    let mut function = function;
    function.attrs.push(syn::parse_quote!(#[allow(dead_code)]));
    let documentation = format!(
        "Launches the kernel [`{}()`].",
        name_of(&function.sig.ident)
    );
    let expanded = device::free_function(
        function,
        launchers,
        quote!(#[doc = #documentation]),
        &mut errors,
    );
    Ok(errors
        .into_iter()
        .map(syn::Error::into_compile_error)
        .chain([expanded])
        .collect())
}

fn launchers(signature: &Signature, attributes: &[syn::Attribute]) -> syn::Result<TokenStream> {
    if let syn::ReturnType::Type(_, ty) = &signature.output
        && !matches!(bare_type(ty), Type::Tuple(unit) if unit.elems.is_empty())
    {
        return Err(syn::Error::new_spanned(
            ty,
            "a kernel returns nothing; write its results to a `&mut [T]` parameter",
        ));
    }
    let (mut names, mut parameters) = (Vec::new(), Vec::new());
    for (index, input) in signature.inputs.iter().enumerate() {
        let FnArg::Typed(typed) = input else {
            return Err(syn::Error::new_spanned(
                input,
                "a kernel cannot be a method; make it a free function",
            ));
        };
        let name = match &*typed.pat {
            Pat::Ident(name) => name.ident.clone(),
            _ => format_ident!("argument{index}", span = Span::mixed_site()),
        };
        parameters.push(parameter(
            &name,
            &typed.ty,
            has_attribute(&typed.attrs, "comptime"),
            &signature.generics,
        )?);
        names.push(name);
    }

    let generics = launch_generics(&signature.generics);
    let types: Vec<_> = generics
        .type_params()
        .map(|parameter| &parameter.ident)
        .collect();
    let constants: Vec<_> = generics
        .const_params()
        .map(|parameter| &parameter.ident)
        .collect();
    let arguments = generic_arguments(&generics, |_| None);
    let twin_arguments = generic_arguments(&signature.generics, |name| {
        closure_type(bounds_of(&signature.generics, name))
    });
    let predicates = generics
        .where_clause
        .iter()
        .flat_map(|clause| &clause.predicates);
    let bounds = parameters.iter().map(|parameter| &parameter.bounds);
    let clause = quote!(where #(#predicates,)* #(#types: 'static,)* #(#bounds)*);

    let keyed = || {
        names
            .iter()
            .zip(&parameters)
            .filter_map(|(name, parameter)| Some((name, parameter.key.as_ref()?)))
    };
    // Nested pairs, since long tuples implement no traits.
    let list = |items: Vec<TokenStream>| {
        items
            .into_iter()
            .rfold(quote!(()), |rest, item| quote!((#item, #rest)))
    };
    let key_type = list(keyed().map(|(_, key)| key.ty.clone()).collect());
    let key_pattern = list(keyed().map(|(name, _)| quote!(#name)).collect());
    let key_value = list(keyed().map(|(_, key)| key.value.clone()).collect());
    let traced_key = list(
        keyed()
            .map(|(_, key)| {
                key.traced
                    .as_ref()
                    .map_or(&key.value, |traced| &traced.1)
                    .clone()
            })
            .collect(),
    );
    let traced_inputs = names
        .iter()
        .zip(&parameters)
        .filter_map(|(name, parameter)| {
            let ty = parameter
                .key
                .as_ref()?
                .traced
                .as_ref()
                .map_or(&parameter.host_type, |traced| &traced.0);
            Some(quote!(#name: #ty))
        });

    let host_types: Vec<_> = parameters
        .iter()
        .map(|parameter| &parameter.host_type)
        .collect();
    let (binds, declares) = (
        parameters.iter().map(|each| &each.bind),
        parameters.iter().map(|each| &each.declare),
    );
    let twin_types = parameters
        .iter()
        .map(|parameter| parameter.twin_type.clone().unwrap_or(quote!(_)));
    let [
        client,
        grid,
        checked,
        launch,
        key,
        builder,
        properties,
        declared,
        slot,
        options,
    ] = [
        "client",
        "grid",
        "checked",
        "launch",
        "key",
        "builder",
        "properties",
        "parameters",
        "slot",
        "options",
    ]
    .map(local);
    let inputs =
        quote!(#client: &::gridlane::Client, #grid: ::gridlane::Grid, #(#names: #host_types),*);
    let (taken, passed): (Vec<_>, Vec<_>) = (names.iter().zip(&parameters))
        .map(|(name, it)| (it.converted.clone()).unwrap_or((it.host_type.clone(), quote!(#name))))
        .unzip();
    let public_inputs =
        quote!(#client: &::gridlane::Client, #grid: ::gridlane::Grid, #(#names: #taken),*);
    let (text, twin) = (
        name_of(&signature.ident),
        twin::free_name(Span::call_site()),
    );
    let documentation = attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("doc"))
        .take(1);
    Ok(quote! {
        #(#documentation)*
        ///
        /// Queues the kernel, with every index and division checked.
        #[inline]
        #[track_caller]
        pub fn launch #generics(#public_inputs) -> ::gridlane::Result<()> #clause {
            unsafe { Self::__launch::<#arguments>(true, #client, #grid, #(#passed),*) }
        }

        /// Queues the kernel without its checks.
        ///
        /// # Safety
        ///
        /// No unit may index out of range, divide an integer by zero, or divide `MIN` by -1.
        #[inline]
        #[track_caller]
        pub unsafe fn launch_unchecked #generics(#public_inputs) -> ::gridlane::Result<()> #clause {
            unsafe { Self::__launch::<#arguments>(false, #client, #grid, #(#passed),*) }
        }

        /// The kernel's IR, for the given comptime arguments, tensor ranks and closures.
        #[doc(hidden)]
        #[inline]
        pub fn trace #generics(#options: ::gridlane::__private::Options, #(#traced_inputs),*)
            -> ::gridlane::Result<::gridlane::__private::Kernel> #clause
        {
            let #key = #traced_key;
            ::gridlane::__private::trace_alone(#text, #options, &|#builder, #properties| Self::__trace::<#arguments>(&#key, #builder, #properties))
        }

        #[inline]
        #[track_caller]
        unsafe fn __launch #generics(#checked: bool, #inputs) -> ::gridlane::Result<()> #clause {
            let mut #launch = ::gridlane::__private::Launch::new(#client, #grid, #checked);
            #(#binds)*
            let #key = (#key_value, (#(#constants,)*), ::core::marker::PhantomData::<fn(Self, #(&#types),*)>);
            unsafe {
                #launch.submit(#text, #key, |#key, #builder, #properties| Self::__trace::<#arguments>(&#key.0, #builder, #properties))
            }
        }

        #[inline]
        fn __trace #generics(
            #key: &#key_type,
            #builder: ::gridlane::__private::Builder,
            #properties: &::gridlane::DeviceProperties,
        ) -> ::gridlane::__private::Builder #clause {
            use ::gridlane::__private::{self as __gl, probes::*};
            __gl::trace(#builder, #properties, &|#declared| {
                let (#key_pattern, #slot) = (#key, __gl::Slot::NEW);
                #(#declares)*
                'unreachable: {
                    break 'unreachable;
                    __gl::call(#slot, Self::#twin::<#twin_arguments>(#(__gl::never::<#twin_types>()),*));
                }
                #slot.callee()
            })
        }
    })
}

/// The kernel's generics less those that stand for closures, which `launch` takes as `DeviceFn`s.
fn launch_generics(kernel: &Generics) -> Generics {
    let is_closure = |name: &str| closure_type(bounds_of(kernel, name)).is_some();
    let mut generics = kernel.clone();
    let kept = |parameter: &&GenericParam| !matches!(parameter, GenericParam::Type(ty) if is_closure(&ty.ident.to_string()));
    generics.params = kernel.params.iter().filter(kept).cloned().collect();
    if let Some(clause) = &mut generics.where_clause {
        let kept = |predicate: &&WherePredicate| !matches!(predicate, WherePredicate::Type(on) if plain_type_name(&on.bounded_ty).is_some_and(|name| is_closure(&name)));
        clause.predicates = clause.predicates.iter().filter(kept).cloned().collect();
    }
    generics
}

fn generic_arguments(
    generics: &Generics,
    replace: impl Fn(&str) -> Option<TokenStream>,
) -> TokenStream {
    let arguments = generics
        .params
        .iter()
        .filter_map(|parameter| match parameter {
            GenericParam::Type(syn::TypeParam { ident, .. })
            | GenericParam::Const(syn::ConstParam { ident, .. }) => {
                Some(replace(&ident.to_string()).unwrap_or(quote!(#ident)))
            }
            _ => None,
        });
    quote!(#(#arguments),*)
}

/// The function pointer with the signature of an `Fn` bound, if there is one.
fn closure_type<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<TokenStream> {
    bounds.into_iter().find_map(|bound| match bound {
        TypeParamBound::Trait(bound) if last_name(&bound.path).starts_with("Fn") => {
            let PathArguments::Parenthesized(signature) = &bound.path.segments.last()?.arguments
            else {
                return None;
            };
            Some(quote!(fn #signature))
        }
        _ => None,
    })
}

fn parameter(
    name: &Ident,
    ty: &Type,
    comptime: bool,
    generics: &Generics,
) -> syn::Result<Parameter> {
    let (launch, declared, text, span) = (
        local("launch"),
        local("parameters"),
        name_of(name),
        ty.span(),
    );
    let closure = match bare_type(ty) {
        Type::ImplTrait(bounds) => closure_type(&bounds.bounds),
        _ => plain_type_name(ty).and_then(|name| closure_type(bounds_of(generics, &name))),
    };
    if let Some(pointer) = closure {
        return Ok(Parameter {
            host_type: quote!(::gridlane::DeviceFn<#pointer>),
            bind: quote!(#name.__bind(&mut #launch);),
            declare: quote!(#declared.closure(#name);),
            key: Some(Key {
                ty: quote!(::gridlane::__private::Code),
                value: quote!(#name.__code()),
                traced: None,
            }),
            twin_type: Some(pointer),
            ..Parameter::default()
        });
    }
    if mentions(ty, "impl") {
        return Err(syn::Error::new_spanned(
            ty,
            "the only `impl Trait` that a kernel takes is `impl Fn(..)`; name a type parameter",
        ));
    }
    if comptime {
        return Ok(comptime_parameter(name, ty, generics));
    }
    let (referent, borrowed, mutable) = match bare_type(ty) {
        Type::Reference(reference) => (
            bare_type(&reference.elem),
            true,
            reference.mutability.is_some(),
        ),
        other => (other, false, false),
    };
    if let Some(remedy) = misuse(referent, borrowed) {
        return Err(syn::Error::new_spanned(ty, remedy));
    }
    let (item, is_tensor) = match (referent, wrapped(referent, "Tensor")) {
        (Type::Slice(slice), _) => (&*slice.elem, false),
        (_, Some(item)) => (item, true),
        _ if mutable => {
            let message = "a kernel writes only to buffers; take `&mut [T]`, or pass this by value";
            return Err(syn::Error::new_spanned(ty, message));
        }
        _ => {
            let (borrow, reference) = if borrowed {
                (quote!(&), quote!())
            } else {
                (quote!(), quote!(&))
            };
            return Ok(Parameter {
                host_type: quote!(#borrow #referent),
                bounds: quote_spanned!(span=> #referent: ::gridlane::DeviceType,),
                bind: quote!(<#referent as ::gridlane::DeviceType>::__flatten(#reference #name, &mut |bits| { #launch.scalar(bits); });),
                declare: quote!(#declared.value::<#referent>(#borrowed);),
                ..Parameter::default()
            });
        }
    };
    let atomic = wrapped(item, "Atomic");
    let (element, writable) = (atomic.unwrap_or(item), mutable || atomic.is_some());
    let (taken, method) = if writable {
        (
            quote!(&mut impl ::gridlane::AsTensorMut<#element>),
            quote!(buffer_mut),
        )
    } else {
        (quote!(&impl ::gridlane::AsTensor<#element>), quote!(buffer))
    };
    let bounds =
        quote_spanned!(element.span()=> #element: ::gridlane::Element + ::gridlane::DeviceType,);
    if !is_tensor {
        return Ok(Parameter {
            host_type: quote!(&::gridlane::Buffer<#element>),
            converted: Some((
                taken,
                quote!(&*::gridlane::AsTensor::<#element>::as_buffer(&*#name)?),
            )),
            bounds,
            bind: quote!(#launch.#method(#name);),
            declare: quote!(#declared.slice::<#element>(#text, #writable);),
            ..Parameter::default()
        });
    }
    Ok(Parameter {
        host_type: quote!(&::gridlane::TensorBuffer<#element>),
        converted: Some((
            taken,
            quote!(&*::gridlane::AsTensor::<#element>::as_tensor(&*#name)),
        )),
        bounds,
        bind: quote!(::gridlane::__private::bind_layout(#launch.#method(#name.buffer()), #name.shape(), #name.strides());),
        declare: quote!(#declared.tensor::<#element>(#text, #writable, *#name);),
        key: Some(Key {
            ty: quote!(usize),
            value: quote!(#name.shape().len()),
            traced: Some((quote!(usize), quote!(#name))),
        }),
        twin_type: None,
    })
}

/// What to write in place of a type that belongs to the host or to the inside of a kernel.
fn misuse(referent: &Type, borrowed: bool) -> Option<&'static str> {
    let Type::Path(path) = referent else {
        return None;
    };
    Some(match last_name(&path.path).as_str() {
        "Vec" | "Buffer" | "Box" => "a kernel takes a buffer as `&[T]` or `&mut [T]`",
        "TensorBuffer" => "a kernel takes a tensor as `&Tensor<T>` or `&mut Tensor<T>`",
        "Tensor" if !borrowed => "a kernel takes a tensor as `&Tensor<T>` or `&mut Tensor<T>`",
        "Atomic" => "atomics live in buffers; take `&[Atomic<T>]`",
        "Shared" => {
            "shared memory is not an argument; declare it in the kernel, with `Shared::<T>::new(length)`"
        }
        "str" | "String" => "a kernel takes text only as a `#[comptime]` parameter; mark it so",
        _ => return None,
    })
}

fn comptime_parameter(name: &Ident, ty: &Type, generics: &Generics) -> Parameter {
    let (declared, span) = (local("parameters"), ty.span());
    let is_number = plain_type_name(ty).is_some_and(|name| {
        (is_primitive(&name) && name.contains('f'))
            || lower::number_parameters(generics).any(|number| number == name)
    });
    let (key_type, value, inner) = match bare_type(ty) {
        // Floats have no `Eq`.
        _ if is_number => (
            quote!(::gridlane::__private::Bits<#ty>),
            quote!(::gridlane::__private::Bits(#name)),
            quote!(&#name.0.0),
        ),
        Type::Reference(syn::TypeReference { elem, .. }) => (
            quote_spanned!(span=> <#elem as ::std::borrow::ToOwned>::Owned),
            quote!(::std::borrow::ToOwned::to_owned(#name)),
            quote!(&#name.0),
        ),
        _ => (quote!(#ty), quote!(#name), quote!(&#name.0)),
    };
    let borrowed = matches!(bare_type(ty), Type::Reference(_));
    Parameter {
        host_type: quote!(#ty),
        bounds: quote_spanned!(span=> #key_type: ::gridlane::rules::ComptimeArgument,),
        declare: quote!(#declared.comptime(#borrowed, &|io| { (&__gl::Slot::of(#inner)).output(#inner, io); });),
        key: Some(Key {
            ty: quote!(::gridlane::__private::Comptime<#key_type>),
            value: quote!(::gridlane::__private::Comptime(#value)),
            traced: None,
        }),
        ..Parameter::default()
    }
}
