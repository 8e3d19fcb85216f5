//! `device_fn!`: a closure written on the host and passed to a kernel.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::Expr;
use syn::visit::Visit;
use syn::visit_mut::VisitMut;

use crate::audit::outside_macros;
use crate::lower::Lowerer;
use crate::prepare::{Rewrite, StripUnroll};
use crate::types::bare;
use crate::{nesting, twin};

const MAX_PARAMETERS: usize = 6;

pub(crate) fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let mut expr: Expr = nesting::parse(input, |depth, expr| depth.visit_expr(expr))?;
    Rewrite.visit_expr_mut(&mut expr);
    let Expr::Closure(closure) = bare(&expr) else {
        return Err(syn::Error::new_spanned(
            expr,
            "expected a closure; for a function `f`, write `|x| f(x)`",
        ));
    };
    if closure.inputs.len() > MAX_PARAMETERS {
        let message = format!(
            "this closure takes more than {MAX_PARAMETERS} parameters; group some in a tuple"
        );
        return Err(syn::Error::new_spanned(&closure.inputs, message));
    }
    let tie = format_ident!("closure{}", closure.inputs.len());
    let (mut kept, mut copy) = (expr.clone(), expr.clone());
    StripUnroll.visit_expr_mut(&mut kept);

    // Traced as a function that takes the captured variables and returns the closure.
    let mut lowerer = Lowerer::new([]);
    let (body, captured) = lowerer.host_closure(&mut copy);
    let (names, parameters): (Vec<_>, Vec<_>) = captured.into_iter().unzip();
    let signature = Ident::new("signature", Span::mixed_site());
    let copy = quote!(#(let #names = #names.never();)* __gl::#tie(#signature, #copy););
    let audit = lowerer.audit(
        expr.clone(),
        outside_macros(&expr),
        |closure| quote!(#(let #names = #names.never();)* __gl::#tie(#signature, #closure)),
    );
    let description = lowerer.finish(
        "closure".into(),
        gridlane_syntax::Receiver::Value,
        parameters,
        body,
        [audit, copy],
    )?;
    let captures = names
        .iter()
        .rev()
        .fold(quote!(()), |rest, name| quote!((#name, #rest)));
    let quiet = twin::quiet();
    Ok(quote! {
        ::gridlane::DeviceFn::__new(&#captures, |#signature| {
            #[allow(unstable_name_collisions)]
            let () = ::gridlane::__private::#tie(#signature, #kept);
            #quiet
            let description = {
                #(let #names = ::gridlane::__private::Slot::of(&#names);)*
                #description
            };
            description
        })
    })
}
