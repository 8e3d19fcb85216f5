//! The two small methods beside a twin, through which the [audit](crate::audit) learns what the
//! twin's name finds without having to give it arguments.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{Attribute, ReceiverKind, Signature};

use crate::twin::{conditions, quiet};
use crate::types::{last_name, mentions, name_of};

/// Where a method with a twin comes from. Each is a type of the support library.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// The standard library, or a type of ours.
    BuiltIn,
    /// A trait of ours, which the user may not have imported.
    Prelude,
    /// A user's method that is deprecated already, and so cannot have the [`mark`].
    Unmarked,
    /// A user's method with the [`mark`].
    Marked,
}

/// The method that only says that there is a twin.
pub(crate) fn stub_name(method: &Ident) -> Ident {
    format_ident!("{}_has_a_twin", name_of(method), span = method.span())
}

/// The method with the twin's receiver, which is therefore found where the twin is.
pub(crate) fn mirror_name(method: &Ident) -> Ident {
    format_ident!("{}_in_kernels", name_of(method), span = method.span())
}

/// Makes each call of a method raise a lint that is off by default.
fn mark() -> Attribute {
    syn::parse_quote!(#[cfg_attr(not(doc), deprecated(since = "TBD"))])
}

/// Marks a user's method, and gives its stub and its mirror. `outer` is the attributes of its trait
/// or its `impl`.
pub(crate) fn of_device_method(
    outer: &[Attribute],
    attributes: &mut Vec<Attribute>,
    method: &Signature,
    visibility: &dyn ToTokens,
) -> TokenStream {
    let is_deprecation = |it: &Attribute| match last_name(it.path()).as_str() {
        "cfg_attr" => mentions(it, "deprecated"),
        name => name == "deprecated",
    };
    let origin = match outer.iter().chain(&*attributes).any(is_deprecation) {
        true => Origin::Unmarked,
        false => Origin::Marked,
    };
    if origin == Origin::Marked && method.receiver().is_some() {
        attributes.push(mark());
    }
    let conditions = conditions(attributes);
    methods(method, origin, quote!(#(#conditions)* #visibility))
}

/// The stub and the mirror of a method. `prefix` is their attributes and visibility.
pub(crate) fn methods(method: &Signature, origin: Origin, prefix: TokenStream) -> TokenStream {
    let Some(receiver) = method.receiver() else {
        return TokenStream::new();
    };
    let (ty, sized) = match &receiver.kind {
        ReceiverKind::Reference(_, _, mutable) => (quote!(&#mutable Self), None),
        ReceiverKind::Typed(_, ty) if !matches!(**ty, syn::Type::Path(_)) => (quote!(#ty), None),
        ReceiverKind::Typed(_, ty) => (quote!(#ty), Some(quote!(#ty))),
        _ => (quote!(Self), Some(quote!(Self))),
    };
    let sized = sized.map(|ty| quote!(where #ty: ::core::marker::Sized));
    let lifetimes = method.generics.lifetimes().map(|it| &it.lifetime);
    // A user's stub comes before a built-in one, so that a type can have both.
    let (kind, borrow) = match origin {
        Origin::BuiltIn => (quote!(BuiltIn), quote!(&&)),
        Origin::Prelude => (quote!(Prelude), quote!(&&)),
        Origin::Unmarked => (quote!(Unmarked), quote!(&)),
        Origin::Marked => (quote!(Marked), quote!(&)),
    };
    // Either the call or its mirror raises the lint that the audit expects.
    let mark = (origin != Origin::Marked).then(|| quote!(#[deprecated(since = "TBD")]));
    let (stub, mirror) = (stub_name(&method.ident), mirror_name(&method.ident));
    let (quiet, support) = (quiet(), quote!(::gridlane::__private::lookup));
    quote! {
        #[doc(hidden)] #quiet
        #prefix fn #stub(self: #borrow Self) -> #support::Present { loop {} }

        #[doc(hidden)] #quiet #mark
        #prefix fn #mirror<#(#lifetimes),*>(self: #ty) -> #support::Found<#ty, #support::#kind> #sized {
            loop {}
        }
    }
}
