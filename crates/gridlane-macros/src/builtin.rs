//! Twins for the functions and methods that the tracer implements itself.
//!
//! The tracer finds them by name. One marked `#[typed]` also tells it the type of its result, and
//! one marked `#[marker(T)]` returns that `Callee`.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Attribute, Item, Signature, TraitItem};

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
            for item in &mut definition.items {
                if let TraitItem::Fn(method) = item {
                    twins.extend(method_twin(&mut method.attrs, &method.sig, quote!())?);
                }
            }
            definition
                .items
                .retain(|item| !(twins_only && matches!(item, TraitItem::Fn(_))));
            definition.items.push(TraitItem::Verbatim(twins));
            Ok(quote!(#definition))
        }
        Item::Impl(mut block) => {
            let mut twins = TokenStream::new();
            for item in &mut block.items {
                if let syn::ImplItem::Fn(method) = item {
                    twins.extend(method_twin(&mut method.attrs, &method.sig, quote!(pub))?);
                }
            }
            block.items.push(syn::ImplItem::Verbatim(twins));
            Ok(quote!(#block))
        }
        other => Err(syn::Error::new_spanned(
            other,
            "expected a function, a trait or an `impl` block",
        )),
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
