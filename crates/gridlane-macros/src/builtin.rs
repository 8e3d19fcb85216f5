//! Twins for the functions and methods that the tracer implements itself.
//!
//! The tracer finds them by name. One marked `#[typed]` also tells it the type of its result, and
//! one marked `#[marker(T)]` returns that `Callee`.
//!
//! A trait or an `impl` block also gets the [audit](crate::audit)'s rivals for its methods, in a
//! module that the support library re-exports. `#[rivals(own)]` gives them to the types that have
//! the methods but not to what dereferences to those, and `#[rivals(none)]` to none.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Attribute, GenericParam, Generics, Ident, Item, Signature, TraitItem};

use crate::lookup::{self, Origin};
use crate::prepare::has_attribute;
use crate::twin;

/// With `twins_only`, a trait's methods stand for those of another type, and are dropped.
pub(crate) fn expand(twins_only: bool, item: TokenStream) -> syn::Result<TokenStream> {
    match syn::parse2(item)? {
        Item::Fn(function) => {
            let (name, text) = (&function.sig.ident, function.sig.ident.to_string());
            let signature = twin::signature(
                &function.sig,
                &twin::free_name(Span::call_site()),
                quote!(Self),
            );
            let quiet = twin::quiet();
            Ok(quote! {
                #function

                #[doc(hidden)]
                #quiet
                pub struct #name {}

                #quiet
                impl #name {
                    pub #signature { ::gridlane::__private::Twin::NEW }
                }

                impl ::gridlane::__private::Callee for #name {
                    fn entry() -> ::gridlane::__private::Entry {
                        ::gridlane::__private::Entry::named(#text)
                    }
                }
            })
        }
        Item::Trait(mut definition) => {
            let mut twins = TokenStream::new();
            let origin = if twins_only {
                Origin::BuiltIn
            } else {
                Origin::Prelude
            };
            for item in &mut definition.items {
                if let TraitItem::Fn(method) = item {
                    twins.extend(method_twin(&mut method.attrs, &method.sig, quote!())?);
                    twins.extend(lookup::methods(&method.sig, origin, quote!()));
                }
            }
            let is_choice = |it: &mut Attribute| it.path().is_ident("rivals");
            let choice = definition.attrs.extract_if(.., is_choice).next();
            let choice: Option<Ident> = choice.map(|it| it.parse_args()).transpose()?;
            let methods = definition.items.iter().filter_map(|item| match item {
                TraitItem::Fn(method) => Some(&method.sig),
                _ => None,
            });
            let (name, mut generics) = (&definition.ident, definition.generics.clone());
            let (_, arguments, _) = definition.generics.split_for_impl();
            generics
                .params
                .push(syn::parse_quote!(Receiver: ?Sized + #name #arguments));
            let rivals = match choice {
                Some(choice) if choice == "none" => None,
                _ => Some(rivals(
                    name,
                    methods,
                    &generics,
                    quote!(Receiver),
                    choice.is_none(),
                )),
            };
            definition
                .items
                .retain(|item| !(twins_only && matches!(item, TraitItem::Fn(_))));
            definition.items.push(TraitItem::Verbatim(twins));
            Ok(quote!(#definition #rivals))
        }
        Item::Impl(mut block) => {
            let mut twins = TokenStream::new();
            for item in &mut block.items {
                if let syn::ImplItem::Fn(method) = item {
                    twins.extend(method_twin(&mut method.attrs, &method.sig, quote!(pub))?);
                    twins.extend(lookup::methods(&method.sig, Origin::BuiltIn, quote!(pub)));
                }
            }
            let methods = block.items.iter().filter_map(|item| match item {
                syn::ImplItem::Fn(method) => Some(&method.sig),
                _ => None,
            });
            let (first, ty) = (
                methods.clone().find(|it| it.receiver().is_some()),
                &block.self_ty,
            );
            let rivals = first
                .map(|first| rivals(&first.ident, methods, &block.generics, quote!(#ty), true));
            block.items.push(syn::ImplItem::Verbatim(twins));
            Ok(quote!(#block #rivals))
        }
        other => Err(syn::Error::new_spanned(
            other,
            "expected a function, a trait or an `impl` block",
        )),
    }
}

/// The module `rivals_of_NAME`. Its trait has each method by value, for `subject` and, with `behind`,
/// for all that leads a search to it. It is for no other type, or rustc would suggest importing it
/// wherever one of these methods is missing.
fn rivals<'a>(
    name: &Ident,
    methods: impl Iterator<Item = &'a Signature>,
    generics: &Generics,
    subject: TokenStream,
    behind: bool,
) -> TokenStream {
    let module = format_ident!(
        "rivals_of_{}",
        name.to_string()
            .trim_start_matches('_')
            .trim_end_matches("Twins")
            .to_lowercase()
    );
    let methods = methods.filter(|it| it.receiver().is_some()).map(|method| {
        let (name, parameters) = (&method.ident, method.inputs.iter().skip(1).map(|_| quote!(_: ())));
        quote!(fn #name(self, #(#parameters),*) -> crate::rules::NoOther where Self: Sized { loop {} })
    });
    let parameters = generics.params.iter().map(|parameter| match parameter {
        GenericParam::Type(syn::TypeParam { ident, .. }) => quote!(*const #ident),
        GenericParam::Const(syn::ConstParam { ident, .. }) => quote!([(); #ident]),
        _ => quote!(()),
    });
    let behind = behind.then(|| {
        quote! {
            impl<T: ::core::ops::Deref<Target: BuiltInMethods<Way>>, Way> BuiltInMethods<[Way; 0]> for T {}
            impl<T, Way, const N: usize> BuiltInMethods<[Way; 1]> for [T; N] where [T]: BuiltInMethods<Way> {}
        }
    });
    let (quiet, (generics, _, clause)) = (twin::quiet(), generics.split_for_impl());
    quote! {
        #quiet
        pub(crate) mod #module {
            use super::*;
            /// `Way` keeps the `impl`s apart.
            #[doc(hidden)]
            pub trait BuiltInMethods<Way> { #(#methods)* }
            impl #generics BuiltInMethods<(#(#parameters,)*)> for #subject #clause {}
            #behind
        }
    }
}

fn method_twin(
    attributes: &mut Vec<Attribute>,
    method: &Signature,
    visibility: TokenStream,
) -> syn::Result<TokenStream> {
    let marker = match attributes
        .iter()
        .find(|attribute| attribute.path().is_ident("marker"))
    {
        Some(marker) => marker.parse_args()?,
        None if has_attribute(attributes, "typed") => {
            let result = twin::result_type(method);
            quote!(::gridlane::__private::Typed<#result>)
        }
        None => quote!(::gridlane::__private::Builtin),
    };
    attributes.retain(|attribute| {
        !attribute.path().is_ident("typed") && !attribute.path().is_ident("marker")
    });
    let (signature, quiet) = (
        twin::signature(method, &twin::method_name(&method.ident), marker),
        twin::quiet(),
    );
    Ok(quote!(#[doc(hidden)] #quiet #visibility #signature { ::gridlane::__private::Twin::NEW }))
}
