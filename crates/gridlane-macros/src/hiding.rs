//! Refuses a plain inherent method that hides a method of a `#[device]` trait.
//!
//! Rust would call the inherent one, but it has no twin, so a kernel would reach the trait's.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{ImplItem, ItemImpl, Type};

use crate::twin::{method_name, quiet};
use crate::types::{bare_type, is_primitive, last_name, mentions, name_of};

/// Looks each method up from a module where the trait is not in scope. What is found there is either
/// an inherent function, which has no size, or a stand-in of one byte. Only code with no generic
/// parameters can be named so.
pub(crate) fn check(block: &ItemImpl) -> Option<TokenStream> {
    let (Some(_), Type::Path(ty)) = (&block.trait_, bare_type(&block.self_ty)) else {
        return None;
    };
    let name = last_name(&ty.path);
    let built_in =
        is_primitive(&name) || ["Option", "Result", "Vector", "Shared", "Tensor"].contains(&&*name);
    if built_in || !block.generics.params.is_empty() {
        return None;
    }
    let methods = block.items.iter().filter_map(|item| match item {
        ImplItem::Fn(method)
            if method.sig.generics.params.is_empty() && !mentions(&method.sig, "impl") =>
        {
            Some(&method.sig.ident)
        }
        _ => None,
    });
    let mut methods: Vec<_> = methods.collect();
    // `#[cfg]` may give one method twice.
    methods.sort();
    methods.dedup();
    let twins: Vec<_> = methods.iter().map(|method| method_name(method)).collect();
    let checks = methods.iter().zip(&twins).map(|(method, twin)| {
        let message = format!(
            "`{name}` has a method `{}` of its own, which hides this one; put `#[device]` on it too, or rename it",
            name_of(method)
        );
        quote_spanned! {method.span()=>
            const _: () = ::core::assert!(
                !It::__DERIVED || ::core::mem::size_of_val(&It::#method) == 1 || ::core::mem::size_of_val(&It::#twin) == 0,
                #message
            );
        }
    });
    let quiet = quiet();
    Some(quote! {
        #quiet
        const _: () = {
            #[no_implicit_prelude]
            mod __probe {
                pub(super) trait Subject { type It: ?::core::marker::Sized; }
                type It = <() as Subject>::It;
                trait StandIns {
                    const __DERIVED: bool = false;
                    #(const #methods: u8 = 0; const #twins: u8 = 0;)*
                }
                impl<T: ?::core::marker::Sized> StandIns for T {}
                #(#checks)*
            }
            impl __probe::Subject for () { type It = #ty; }
        };
    })
}
