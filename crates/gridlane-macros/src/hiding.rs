//! Refuses a plain inherent method that hides a method of a `#[device]` trait.
//!
//! Rust would call the inherent one, but it has no twin, so a kernel would reach the trait's.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{ImplItem, ItemImpl, Signature, Type};

use crate::twin::{method_name, quiet};
use crate::types::{bare_type, is_primitive, last_name, mentions, name_of};

/// The name of the type, if the block implements a trait for one that can have a user's methods.
fn subject(block: &ItemImpl) -> Option<String> {
    let (Some(_), Type::Path(ty)) = (&block.trait_, bare_type(&block.self_ty)) else {
        return None;
    };
    let name = last_name(&ty.path);
    let built_in =
        is_primitive(&name) || ["Option", "Result", "Vector", "Shared", "Tensor"].contains(&&*name);
    let is_parameter = block
        .generics
        .type_params()
        .any(|it| ty.path.is_ident(&it.ident));
    (!built_in && !is_parameter).then_some(name)
}

fn is_generic(block: &ItemImpl) -> bool {
    !block.generics.params.is_empty() || mentions(&block.self_ty, "_")
}

/// Whether the method can be named without being called.
pub(crate) fn can_be_named(method: &Signature) -> bool {
    method.generics.params.is_empty() && !mentions(method, "impl")
}

/// Whether each twin must look its own method up, since [`check`] cannot name the type. It does so
/// among the traits in scope, which must then have only one such method for the type.
pub(crate) fn is_left_to_twins(block: &ItemImpl) -> bool {
    let path = block
        .trait_
        .as_ref()
        .and_then(|(path, _)| path.segments.last());
    subject(block).is_some() && is_generic(block) && path.is_some_and(|it| it.arguments.is_none())
}

/// Looks each method up from a module where the trait is not in scope. What is found there is either
/// an inherent function, which has no size, or a stand-in of one byte. Only code with no generic
/// parameters can be named so.
pub(crate) fn check(block: &ItemImpl) -> Option<TokenStream> {
    let (name, ty) = (
        subject(block).filter(|_| !is_generic(block))?,
        &block.self_ty,
    );
    let methods = block.items.iter().filter_map(|item| match item {
        ImplItem::Fn(method) if can_be_named(&method.sig) => Some(&method.sig.ident),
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
