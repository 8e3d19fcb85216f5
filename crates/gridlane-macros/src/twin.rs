//! Writes a function's twin.

use gridlane_syntax::Receiver;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{Attribute, Block, FnArg, Generics, ReceiverKind, ReturnType, Signature, Type};

use crate::audit::outside_macros;
use crate::lower::Lowerer;
use crate::types::{bare_type, mentions, name_of, plain_type_name};

/// The name of a free function's twin, in the empty struct that shares the function's name.
pub(crate) fn free_name(span: Span) -> Ident {
    Ident::new("__twin", span)
}

/// The name of a method's twin. rustc prints it when the twin is missing, so it gives the remedy.
pub(crate) fn method_name(method: &Ident) -> Ident {
    format_ident!(
        "{}_needs_the_device_attribute",
        name_of(method),
        span = method.span()
    )
}

/// Generated code repeats the user's, and each warning should be given once.
pub(crate) fn quiet() -> TokenStream {
    quote! {
        #[allow(warnings, unused, nonstandard_style, overflowing_literals, missing_docs)]
        #[allow(rust_2018_idioms, let_underscore_drop, redundant_imports, single_use_lifetimes)]
        #[allow(trivial_casts, trivial_numeric_casts, unreachable_pub, unused_lifetimes)]
        #[allow(unused_qualifications, unused_results, unstable_name_collisions, deprecated_in_future)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
    }
}

pub(crate) fn conditions(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("cfg"))
}

pub(crate) fn result_type(signature: &Signature) -> TokenStream {
    match &signature.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) => quote!(#ty),
    }
}

fn parameter_name(index: usize) -> Ident {
    format_ident!("parameter{index}", span = Span::mixed_site())
}

/// The twin's signature, which returns `marker` beside the function's own result.
pub(crate) fn signature(signature: &Signature, name: &Ident, marker: TokenStream) -> TokenStream {
    let inputs = signature
        .inputs
        .iter()
        .enumerate()
        .map(|(index, input)| match input {
            FnArg::Receiver(receiver) => {
                let mut receiver = receiver.clone();
                receiver.attrs.clear();
                receiver.mutability = None;
                quote!(#receiver)
            }
            FnArg::Typed(typed) => {
                let (name, ty) = (parameter_name(index), &typed.ty);
                quote!(#name: #ty)
            }
        });
    let (generics, clause) = (&signature.generics, &signature.generics.where_clause);
    let result = if unsupported_result(signature).is_some() {
        quote!(())
    } else {
        result_type(signature)
    };
    quote!(fn #name #generics(#(#inputs),*) -> ::gridlane::__private::Twin<#result, #marker> #clause)
}

/// Where a function is declared.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context<'a> {
    pub(crate) generics: Option<&'a Generics>,
    pub(crate) self_type: Option<&'a Type>,
    /// In a trait: an expression for whether the `impl` at hand has `#[device]`.
    pub(crate) is_device: Option<&'a TokenStream>,
    /// A token of the item that no macro wrote.
    pub(crate) outside_macros: Option<Span>,
}

impl Context<'_> {
    pub(crate) fn of(item: impl ToTokens) -> Self {
        Self {
            outside_macros: outside_macros(item),
            ..Self::default()
        }
    }
}

/// The twin of a function; one without a body refuses its callers. Refusals go to `errors`.
pub(crate) fn function(
    context: Context,
    original: &Signature,
    body: Option<&Block>,
    name: &Ident,
    errors: &mut Vec<syn::Error>,
) -> TokenStream {
    let marker = quote!(impl ::gridlane::__private::Callee);
    let Some(body) = body else {
        let signature = signature(&with_sized_parameters(original), name, marker);
        return quote!(#signature { ::gridlane::__private::Twin::new(::gridlane::__private::PlainImpl) });
    };
    let signature = signature(original, name, marker);
    let mut description = description(context, original, body, errors);
    if let Some(is_device) = context.is_device {
        description = quote!(::gridlane::__private::Provided::new(|| #is_device, #description));
    }
    quote!(#signature { ::gridlane::__private::Twin::new(#description) })
}

/// A method that is only declared may take `Self` by value without knowing its size.
fn with_sized_parameters(signature: &Signature) -> Signature {
    let is_self = |ty| plain_type_name(ty).is_some_and(|name| name == "Self");
    let takes_self = signature.inputs.iter().any(|input| match input {
        FnArg::Receiver(receiver) => match &receiver.kind {
            ReceiverKind::Reference(..) => false,
            ReceiverKind::Typed(_, ty) => is_self(ty),
            _ => true,
        },
        FnArg::Typed(typed) => is_self(&typed.ty),
    });
    let mut signature = signature.clone();
    if takes_self {
        let predicates = &mut signature.generics.make_where_clause().predicates;
        predicates.push(syn::parse_quote!(Self: ::core::marker::Sized));
    }
    signature
}

/// An expression whose type is the `Callee` that describes the function.
pub(crate) fn description(
    context: Context,
    signature: &Signature,
    body: &Block,
    errors: &mut Vec<syn::Error>,
) -> TokenStream {
    let mut lowerer = Lowerer::new(context.generics.into_iter().chain([&signature.generics]));
    check(signature, &mut lowerer);
    let (mut witnesses, mut declarations, mut parameters) = (vec![], vec![], vec![]);
    let mut passing = Receiver::Value;
    for (index, input) in signature.inputs.iter().enumerate() {
        match input {
            FnArg::Receiver(receiver) => {
                let ty: Type = match &receiver.kind {
                    ReceiverKind::Reference(_, _, mutable) => syn::parse_quote!(&#mutable Self),
                    ReceiverKind::Typed(_, ty) => (**ty).clone(),
                    _ => syn::parse_quote!(Self),
                };
                passing = match (bare_type(&ty), context.self_type.map(bare_type)) {
                    (Type::Reference(borrow), _) | (_, Some(Type::Reference(borrow))) => {
                        if borrow.mutability.is_some() {
                            Receiver::Mutable
                        } else {
                            Receiver::Shared
                        }
                    }
                    _ => Receiver::Value,
                };
                let (name, pattern) = lowerer.receiver(receiver);
                declarations.push(quote!(let #name: #ty = __gl::never();));
                parameters.push(pattern);
            }
            FnArg::Typed(typed) => {
                let (mut pattern, ty) = ((*typed.pat).clone(), &typed.ty);
                parameters.push(lowerer.parameter(&mut pattern, ty, &typed.attrs));
                // A `let` cannot spell `impl Trait`.
                if mentions(ty, "impl") {
                    let name = parameter_name(index);
                    witnesses.push(quote!(let #name = ::gridlane::__private::Slot::of(&#name);));
                    declarations.push(quote!(let #pattern = #name.never();));
                } else {
                    declarations.push(quote!(let #pattern: #ty = __gl::never();));
                }
            }
        }
    }
    let result = result_type(signature);
    let original = syn::Expr::Block(syn::ExprBlock {
        attrs: Vec::new(),
        label: None,
        block: body.clone(),
    });
    let (copy, body) = lowerer.function_body(body.clone(), &result);
    let copy = quote!(#(#declarations)* #copy);
    let audit = lowerer.audit(
        original,
        context.outside_macros,
        |body| quote!(#(#declarations)* let _ = || -> #result { loop {}; #body }),
    );
    match lowerer.finish(
        name_of(&signature.ident),
        passing,
        parameters,
        body,
        [audit, copy],
    ) {
        Ok(description) => quote!({ #(#witnesses)* #description }),
        Err(error) => {
            errors.push(error);
            quote!(::gridlane::__private::Builtin)
        }
    }
}

fn unsupported_result(signature: &Signature) -> Option<&Type> {
    let ReturnType::Type(_, ty) = &signature.output else {
        return None;
    };
    (mentions(ty, "impl") || matches!(bare_type(ty), Type::Never(_))).then_some(ty)
}

fn check(signature: &Signature, lowerer: &mut Lowerer) {
    if let Some(token) = &signature.asyncness {
        lowerer.refuse(
            token,
            "device code cannot be `async`; remove it, and await the results on the host",
        );
    }
    if let syn::Safety::Unsafe(token) = &signature.safety {
        lowerer.refuse(token, "device code has no `unsafe`; remove it, and call `launch_unchecked` to drop the checks");
    }
    for input in &signature.inputs {
        if let FnArg::Typed(typed) = input
            && matches!(bare_type(&typed.ty), Type::FnPtr(_))
        {
            lowerer.refuse(
                &typed.ty,
                "device code has no function pointers; write `impl Fn(..)`",
            );
        }
    }
    if let Some(ty) = unsupported_result(signature) {
        lowerer.refuse(ty, "a device function must name the type that it returns; return numbers, tuples, arrays or structs");
    }
}
