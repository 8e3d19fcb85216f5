//! Questions about types and paths that can be answered from their spelling.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{
    Expr, GenericArgument, Generics, Path, PathArguments, Type, TypeParamBound, WherePredicate,
};

const PRIMITIVES: [&str; 16] = [
    "bool", "char", "u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize", "f32",
    "f64", "f16", "bf16",
];

pub(crate) fn is_primitive(name: &str) -> bool {
    PRIMITIVES.contains(&name)
}

pub(crate) fn name_of(ident: &Ident) -> String {
    ident.unraw().to_string()
}

pub(crate) fn last_name(path: &Path) -> String {
    path.segments
        .last()
        .map(|segment| name_of(&segment.ident))
        .unwrap_or_default()
}

/// By Rust's conventions, such a name is a type, a variant or a constant.
pub(crate) fn is_capitalised(name: &str) -> bool {
    name.trim_start_matches('_').starts_with(char::is_uppercase)
}

/// `Add`, but neither `ADD` nor `add`.
pub(crate) fn is_camel_case(name: &str) -> bool {
    is_capitalised(name) && name.contains(char::is_lowercase)
}

/// The type without parentheses, visible or not.
pub(crate) fn bare_type(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare_type(&group.elem),
        Type::Paren(paren) => bare_type(&paren.elem),
        _ => ty,
    }
}

/// The expression without parentheses, visible or not.
pub(crate) fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => bare(&group.expr),
        Expr::Paren(paren) => bare(&paren.expr),
        _ => expr,
    }
}

pub(crate) fn bare_mut(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Group(group) => bare_mut(&mut group.expr),
        Expr::Paren(paren) => bare_mut(&mut paren.expr),
        _ => expr,
    }
}

/// The first and the last token of an expression. Code in its place that starts and ends with these
/// spans gets the same errors, which rustc then shows once.
pub(crate) fn ends(expr: &Expr) -> [Span; 2] {
    let (first, last) = match expr {
        Expr::MethodCall(call) => (&call.receiver, call.paren_token.span.close()),
        Expr::Call(call) => (&call.func, call.paren_token.span.close()),
        Expr::Index(index) => (&index.expr, index.bracket_token.span.close()),
        Expr::Paren(paren) => return [paren.paren_token.span.join(); 2],
        _ => {
            let mut spans = expr.to_token_stream().into_iter().map(|token| token.span());
            let first = spans.next().unwrap_or_else(Span::call_site);
            return [first, spans.last().unwrap_or(first)];
        }
    };
    [ends(first)[0], last]
}

/// `tokens` as an expression between `ends`, which its context expects no type of.
pub(crate) fn between([first, last]: [Span; 2], tokens: impl ToTokens) -> TokenStream {
    let (tuple, field) = (
        quote_spanned!(first=> (#tokens,)),
        quote_spanned!(last=> .0),
    );
    quote!(#tuple #field)
}

/// The name, if the expression is nothing else.
pub(crate) fn plain_name(expr: &Expr) -> Option<&Ident> {
    match bare(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// The name, if the type is nothing else.
pub(crate) fn plain_type_name(ty: &Type) -> Option<String> {
    match bare_type(ty) {
        Type::Path(path) if path.qself.is_none() => path.path.get_ident().map(name_of),
        _ => None,
    }
}

pub(crate) fn first_type_argument(arguments: &PathArguments) -> Option<&Type> {
    let PathArguments::AngleBracketed(arguments) = arguments else {
        return None;
    };
    arguments.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    })
}

/// `T`, if the type is `wrapper<T>`.
pub(crate) fn wrapped<'a>(ty: &'a Type, wrapper: &str) -> Option<&'a Type> {
    let Type::Path(path) = bare_type(ty) else {
        return None;
    };
    let last = path
        .path
        .segments
        .last()
        .filter(|last| last.ident == wrapper)?;
    first_type_argument(&last.arguments)
}

/// The bounds on a type parameter, wherever they are written.
pub(crate) fn bounds_of<'a>(generics: &'a Generics, name: &str) -> Vec<&'a TypeParamBound> {
    let inline = generics
        .type_params()
        .filter(|param| param.ident == name)
        .flat_map(|param| &param.bounds);
    let predicates = generics
        .where_clause
        .iter()
        .flat_map(|clause| &clause.predicates);
    let later = predicates.filter_map(|predicate| match predicate {
        WherePredicate::Type(on) if plain_type_name(&on.bounded_ty).as_deref() == Some(name) => {
            Some(&on.bounds)
        }
        _ => None,
    });
    inline.chain(later.flatten()).collect()
}

pub(crate) fn mentions(tokens: impl ToTokens, word: &str) -> bool {
    fn search(tokens: TokenStream, word: &str) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(ident) => ident == word,
            TokenTree::Group(group) => search(group.stream(), word),
            _ => false,
        })
    }
    search(tokens.to_token_stream(), word)
}
