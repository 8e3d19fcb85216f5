//! `#[device]` on functions, `impl` blocks and traits.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, ImplItem, Item, ItemFn, ItemImpl, ItemTrait, TraitItem};

use crate::twin::{self, Context};
use crate::types::{first_type_argument, last_name, mentions};
use crate::{lookup, prepare};

/// Traits of the standard library that kernels reach through an operator or a conversion.
const OVERLOADS: [&str; 24] = [
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Rem",
    "BitAnd",
    "BitOr",
    "BitXor",
    "Shl",
    "Shr",
    "Neg",
    "Not",
    "AddAssign",
    "SubAssign",
    "MulAssign",
    "DivAssign",
    "RemAssign",
    "BitAndAssign",
    "BitOrAssign",
    "BitXorAssign",
    "ShlAssign",
    "ShrAssign",
    "PartialEq",
    "From",
];

pub(crate) fn expand(item: Item) -> syn::Result<TokenStream> {
    let mut errors = Vec::new();
    let expanded = match item {
        Item::Fn(function) if is_method(&function) => method(function, &mut errors),
        Item::Fn(function) => free_function(
            function,
            TokenStream::new(),
            quote!(#[doc(hidden)]),
            &mut errors,
        ),
        Item::Impl(block) => implementation(block, &mut errors),
        Item::Trait(definition) => trait_definition(definition, &mut errors),
        Item::Struct(_) | Item::Enum(_) => {
            let message = "`#[device]` is for code; on a type, write `#[derive(DeviceType)]`";
            return Err(syn::Error::new(Span::call_site(), message));
        }
        _ => {
            let message =
                "`#[device]` goes on a function, an `impl` block or a trait; remove it here";
            return Err(syn::Error::new(Span::call_site(), message));
        }
    };
    Ok(errors
        .into_iter()
        .map(syn::Error::into_compile_error)
        .chain([expanded])
        .collect())
}

fn is_method(function: &ItemFn) -> bool {
    function.sig.receiver().is_some() || mentions(&function.sig, "Self")
}

/// The function, and an empty struct of the same name that holds its twin and `more`. Importing
/// the function imports the struct too.
pub(crate) fn free_function(
    mut function: ItemFn,
    more: TokenStream,
    documentation: TokenStream,
    errors: &mut Vec<syn::Error>,
) -> TokenStream {
    prepare::rewrite(&mut function.block);
    let name = twin::free_name(Span::call_site());
    let twin = twin::function(
        Context::of(&function),
        &function.sig,
        Some(&function.block),
        &name,
        errors,
    );
    prepare::strip(
        &mut function.attrs,
        &mut function.sig,
        Some(&mut function.block),
    );
    let (visibility, name, quiet) = (&function.vis, &function.sig.ident, twin::quiet());
    quote! {
        #function

        #documentation
        #quiet
        #[allow(missing_debug_implementations, missing_copy_implementations)]
        #visibility struct #name {}

        #quiet
        impl #name {
            #more

            #[doc(hidden)]
            #visibility #twin
        }
    }
}

/// One method of an `impl` block that is not marked as a whole.
fn method(mut function: ItemFn, errors: &mut Vec<syn::Error>) -> TokenStream {
    // A trait would not know of it, so a visibility keeps it out of one.
    let visibility = match &function.vis {
        syn::Visibility::Inherited => quote!(pub(self)),
        visibility => visibility.to_token_stream(),
    };
    let context = Context::of(&function);
    let lookups = lookup::of_device_method(&[], &mut function.attrs, &function.sig, &visibility);
    let (attributes, signature, body) =
        (&mut function.attrs, &mut function.sig, &mut *function.block);
    let twin = member(
        context,
        attributes,
        &function.vis,
        signature,
        Some(body),
        errors,
    );
    quote!(#function #twin #lookups)
}

/// Prepares a method in place, and gives its twin.
fn member(
    context: Context,
    attributes: &mut Vec<Attribute>,
    visibility: &dyn ToTokens,
    signature: &mut syn::Signature,
    mut body: Option<&mut syn::Block>,
    errors: &mut Vec<syn::Error>,
) -> TokenStream {
    attributes.retain(|attribute| last_name(attribute.path()) != "device");
    if let Some(body) = &mut body {
        prepare::rewrite(body);
    }
    let twin = twin::function(
        context,
        signature,
        body.as_deref(),
        &twin::method_name(&signature.ident),
        errors,
    );
    prepare::strip(attributes, signature, body);
    let (conditions, quiet) = (twin::conditions(attributes), twin::quiet());
    quote!(#(#conditions)* #[doc(hidden)] #quiet #visibility #twin)
}

/// A constant that only `#[device]` sets. Without it, a plain `impl` could override a provided
/// method and leave kernels running the default.
fn marker() -> Ident {
    Ident::new("__IS_DEVICE", Span::call_site())
}

fn trait_definition(mut definition: ItemTrait, errors: &mut Vec<syn::Error>) -> TokenStream {
    let (marker, name) = (marker(), &definition.ident);
    let (_, arguments, _) = definition.generics.split_for_impl();
    let is_device = quote!(<Self as #name #arguments>::#marker);
    let context = Context {
        generics: Some(&definition.generics),
        is_device: Some(&is_device),
        ..Context::of(&definition)
    };
    let mut twins = quote!(#[doc(hidden)] #[allow(dead_code)] const #marker: bool = false;);
    for item in &mut definition.items {
        if let TraitItem::Fn(method) = item {
            twins.extend(lookup::of_device_method(
                &definition.attrs,
                &mut method.attrs,
                &method.sig,
                &quote!(),
            ));
            let body = method.default.as_mut();
            twins.extend(lookup::apart_from(&definition.attrs));
            twins.extend(member(
                context,
                &mut method.attrs,
                &quote!(),
                &mut method.sig,
                body,
                errors,
            ));
        }
    }
    definition.items.push(TraitItem::Verbatim(twins));
    definition.into_token_stream()
}

fn implementation(mut block: ItemImpl, errors: &mut Vec<syn::Error>) -> TokenStream {
    let mut twins = TokenStream::new();
    if let Some((path, _)) = &block.trait_ {
        let remedy = match last_name(path).as_str() {
            name if OVERLOADS.contains(&name) => return overload(block, errors),
            // Kernels evaluate these on the host, or not at all.
            "Default" | "Copy" | "Eq" => return block.into_token_stream(),
            "Clone" => Some("derive `Clone` and `Copy`, or write a method and call it"),
            "PartialOrd" | "Ord" => Some("derive it, or write a method and call it"),
            "Index" | "IndexMut" | "Deref" | "DerefMut" | "Iterator" | "IntoIterator" | "Drop" => {
                Some("write a method and call it")
            }
            _ => None,
        };
        if let Some(remedy) = remedy {
            let message = format!("kernels cannot use an `impl {}`; {remedy}", last_name(path));
            errors.push(syn::Error::new_spanned(path, message));
            return block.into_token_stream();
        }
        let marker = marker();
        twins.extend(quote!(const #marker: bool = true;));
    }
    let context = Context {
        generics: Some(&block.generics),
        self_type: Some(&block.self_ty),
        ..Context::of(&block)
    };
    for item in &mut block.items {
        match item {
            ImplItem::Fn(method) => {
                if block.trait_.is_none() {
                    twins.extend(lookup::of_device_method(
                        &block.attrs,
                        &mut method.attrs,
                        &method.sig,
                        &method.vis,
                    ));
                    twins.extend(lookup::apart_from(&block.attrs));
                }
                let body = Some(&mut method.block);
                twins.extend(member(
                    context,
                    &mut method.attrs,
                    &method.vis,
                    &mut method.sig,
                    body,
                    errors,
                ));
            }
            ImplItem::Macro(call) if block.trait_.is_some() => {
                let message = "`#[device]` cannot see the items that a macro makes; have the macro make the whole `impl`";
                errors.push(syn::Error::new_spanned(call, message));
            }
            _ => {}
        }
    }
    block.items.push(ImplItem::Verbatim(twins));
    block.into_token_stream()
}

/// An operator's `impl`, with the `Overload` that stands in for a twin in a trait we cannot change.
fn overload(mut block: ItemImpl, errors: &mut Vec<syn::Error>) -> TokenStream {
    let context = Context {
        generics: Some(&block.generics),
        self_type: Some(&block.self_ty),
        ..Context::of(&block)
    };
    let (mut output, mut description) = (
        quote!(
            type Output = ();
        ),
        None,
    );
    for item in &mut block.items {
        match item {
            ImplItem::Type(ty) => output = ty.to_token_stream(),
            ImplItem::Fn(method) if description.is_some() || method.sig.ident == "ne" => {
                let message = "kernels take `!=` to be the opposite of `eq`; remove this method";
                errors.push(syn::Error::new_spanned(&method.sig.ident, message));
            }
            ImplItem::Fn(method) => {
                method
                    .attrs
                    .retain(|attribute| last_name(attribute.path()) != "device");
                prepare::rewrite(&mut method.block);
                description = Some(twin::description(
                    context,
                    &method.sig,
                    &method.block,
                    errors,
                ));
                prepare::strip(&mut method.attrs, &mut method.sig, Some(&mut method.block));
            }
            _ => {}
        }
    }
    let name = block
        .trait_
        .as_ref()
        .and_then(|(path, _)| path.segments.last());
    let (Some(name), Some(description)) = (name, description) else {
        return block.into_token_stream();
    };
    let right =
        first_type_argument(&name.arguments).map_or(quote!(Self), ToTokens::to_token_stream);
    let (name, self_type, quiet) = (&name.ident, &block.self_ty, twin::quiet());
    let (generics, _, clause) = block.generics.split_for_impl();
    quote! {
        #block

        #quiet
        impl #generics ::gridlane::__private::Overload<::gridlane::__private::operators::#name, #right>
            for #self_type #clause
        {
            #output

            fn entry() -> ::gridlane::__private::Entry {
                ::gridlane::__private::Slot::of(&#description).callee()
            }
        }
    }
}
