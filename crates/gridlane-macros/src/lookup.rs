//! The two small methods beside a twin, through which the [audit](crate::audit) learns what the
//! twin's name finds without having to give it arguments.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{Attribute, Meta, ReceiverKind, Signature, Token};

use crate::twin::{conditions, quiet};
use crate::types::name_of;

/// Where a method with a twin comes from. Each is a type of the support library.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    /// The standard library, or a type of ours.
    BuiltIn,
    /// A trait of ours, which the user may not have imported.
    Prelude,
    /// The user, with the deprecations that apply to the method.
    User(&'a [Deprecation]),
}

/// A `#[deprecated]`, and the `cfg` predicate under which it applies.
pub(crate) struct Deprecation {
    predicate: TokenStream,
    meta: Meta,
}

impl Deprecation {
    fn find(meta: &Meta, predicate: TokenStream, found: &mut Vec<Self>) {
        if meta.path().is_ident("deprecated") {
            let meta = meta.clone();
            found.push(Self { predicate, meta });
        } else if let Meta::List(list) = meta
            && list.path.is_ident("cfg_attr")
            && let Ok((condition, inner)) = list.parse_args_with(conditional)
        {
            for meta in &inner {
                Self::find(meta, quote!(all(#predicate, #condition)), found);
            }
        }
    }

    fn among(attributes: &[Attribute]) -> Vec<Self> {
        let mut found = Vec::new();
        for attribute in attributes {
            Self::find(&attribute.meta, quote!(all()), &mut found);
        }
        found
    }

    /// Whether it raises `deprecated`, and not `deprecated_in_future`.
    fn is_in_effect(&self) -> bool {
        let mut is_future = false;
        if let Meta::List(list) = &self.meta {
            // rustc reports one that is malformed.
            let _ = list.parse_nested_meta(|part| {
                let value = part.value()?.parse::<syn::LitStr>()?.value();
                is_future |= part.path.is_ident("since") && value == "TBD";
                Ok(())
            });
        }
        !is_future
    }
}

/// The arguments of `cfg_attr`.
fn conditional(
    input: syn::parse::ParseStream,
) -> syn::Result<(TokenStream, Punctuated<Meta, Token![,]>)> {
    let mut condition = TokenStream::new();
    while input.parse::<Option<Token![,]>>()?.is_none() {
        condition.extend([input.parse::<proc_macro2::TokenTree>()?]);
    }
    Ok((condition, Punctuated::parse_terminated(input)?))
}

fn any<'a>(deprecations: impl IntoIterator<Item = &'a Deprecation>) -> TokenStream {
    let predicates = deprecations.into_iter().map(|it| &it.predicate);
    quote!(any(#(#predicates),*))
}

/// The method that only says that there is a twin.
pub(crate) fn stub_name(method: &Ident) -> Ident {
    format_ident!("{}_has_a_twin", name_of(method), span = method.span())
}

/// The method with the twin's receiver, which is therefore found where the twin is.
pub(crate) fn mirror_name(method: &Ident) -> Ident {
    format_ident!("{}_in_kernels", name_of(method), span = method.span())
}

/// Attributes for the twins in a trait or an `impl` that has these. rustc raises no lint between two
/// items that have inherited one deprecation, so each twin gets its own, which is silent.
pub(crate) fn apart_from(outer: &[Attribute]) -> TokenStream {
    let is_deprecated = any(&Deprecation::among(outer));
    quote!(#[cfg_attr(#is_deprecated, deprecated(since = "TBD"), allow(deprecated))])
}

/// Marks a user's method, so that each call of it raises a lint, and gives its stub and its mirror.
/// `outer` is the attributes of its trait or its `impl`.
pub(crate) fn of_device_method(
    outer: &[Attribute],
    attributes: &mut Vec<Attribute>,
    method: &Signature,
    visibility: &dyn ToTokens,
) -> TokenStream {
    if method.receiver().is_none() {
        return TokenStream::new();
    }
    let mut deprecations = Deprecation::among(attributes);
    let own = any(&deprecations);
    for Deprecation { predicate, meta } in Deprecation::among(outer) {
        let predicate = quote!(all(#predicate, not(#own)));
        deprecations.push(Deprecation { predicate, meta });
    }
    let has_one = any(&deprecations);
    // Its lint is off by default.
    attributes
        .push(syn::parse_quote!(#[cfg_attr(not(any(doc, #has_one)), deprecated(since = "TBD"))]));
    let conditions = conditions(attributes);
    let prefix = quote!(#(#conditions)* #visibility);
    methods(method, Origin::User(&deprecations), prefix)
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
        Origin::User(_) => (quote!(User), quote!(&)),
    };
    // The audit expects both lints of deprecation. The mirror raises the one that the method does not.
    let is_deprecated = match origin {
        Origin::User(all) => any(all.iter().filter(|it| it.is_in_effect())),
        _ => quote!(any()),
    };
    let mark = quote! {
        #[cfg_attr(#is_deprecated, deprecated(since = "TBD"))]
        #[cfg_attr(not(#is_deprecated), deprecated)]
    };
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
