//! Names the slots of a function.
//!
//! rustc revisits every type that it has not yet inferred at each step, so thousands of open slots
//! would take quadratic time. Those of a long function come in bundles, which the copy opens as it
//! gets to them.

use gridlane_syntax::Slot;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::Lowerer;

/// The slots that come before the first bundle.
const LOOSE: Slot = 128;
/// As many as `unpack` in the support library gives.
const BUNDLE: Slot = 32;

impl Lowerer {
    /// A new slot. `entry` writes the expression that reads it, given its name.
    pub(super) fn slot(
        &mut self,
        span: Span,
        entry: impl FnOnce(&Ident) -> TokenStream,
    ) -> (Slot, Ident) {
        let slot = self.entries.len() as Slot;
        let bundle = slot.checked_sub(LOOSE).map(|later| later / BUNDLE);
        if let Some(bundle) = bundle
            && self.unpacked.last() != Some(&bundle)
        {
            self.unpacked.push(bundle);
            self.hoisted.push(unpack(bundle));
        }
        let mut name = slot_name(slot);
        name.set_span(Span::mixed_site().located_at(span));
        self.entries.push(entry(&name));
        (slot, name)
    }

    /// Comes at each end of a closure, with the bundle that was open before it. A closure captures the bundles
    /// that it opens, so none of those may have a slot from outside, whose type may name the closure's own.
    pub(super) fn end_bundle_unless(&mut self, open: Option<Slot>) {
        while let Some(later) = (self.entries.len() as Slot).checked_sub(LOOSE)
            && !later.is_multiple_of(BUNDLE)
            && open != Some(later / BUNDLE)
        {
            let name = slot_name(LOOSE + later);
            self.entries
                .push(quote!({ __gl::same(#name, ()); #name.type_name() }));
        }
    }

    /// Wraps `expr` in the function `tie` of the support library, and has the slot's method `read`
    /// give the entry.
    pub(super) fn tie(&mut self, expr: &mut syn::Expr, span: Span, tie: &str, read: &str) -> Slot {
        let (tie, read) = (Ident::new(tie, span), Ident::new(read, span));
        // An error about the slot points at the braces, which have the user's span.
        let (slot, name) = self.slot(span, |name| quote_spanned!(span=> ({ #name }).#read()));
        *expr = syn::Expr::Verbatim(quote_spanned!(span=> __gl::#tie(#name, #expr)));
        slot
    }

    /// Has the type of `expr` decide on the entry of `slot`. `change` writes the new entry, given
    /// the name of a slot with that type, and the old one.
    pub(super) fn amend(
        &mut self,
        slot: Slot,
        expr: &mut syn::Expr,
        span: Span,
        change: impl FnOnce(&Ident, &TokenStream) -> TokenStream,
    ) {
        let (_, name) = self.slot(span, |name| quote!(#name.type_name()));
        *expr = syn::Expr::Verbatim(quote_spanned!(span=> __gl::same(#name, #expr)));
        self.entries[slot as usize] = change(&name, &self.entries[slot as usize]);
    }
}

/// The statements that go before the copy, and those that name every slot after it.
pub(super) fn declarations(count: Slot) -> (TokenStream, TokenStream) {
    let bundles = count.saturating_sub(LOOSE).div_ceil(BUNDLE);
    let names = (0..count.min(LOOSE))
        .map(slot_name)
        .chain((0..bundles).map(bundle_name));
    let spare = (count.max(LOOSE)..LOOSE + bundles * BUNDLE).map(slot_name);
    let unpacked = (0..bundles).map(unpack);
    (
        quote!(#(let #names = __gl::Slot::NEW;)*),
        quote!(#(#unpacked)* #(__gl::same(#spare, ());)*),
    )
}

fn unpack(bundle: Slot) -> TokenStream {
    let (name, first) = (bundle_name(bundle), LOOSE + bundle * BUNDLE);
    let slots = (first..first + BUNDLE).map(slot_name);
    quote!(let (#(#slots),*) = __gl::unpack(#name);)
}

fn slot_name(slot: Slot) -> Ident {
    format_ident!("slot{slot}", span = Span::mixed_site())
}

fn bundle_name(bundle: Slot) -> Ident {
    format_ident!("bundle{bundle}", span = Span::mixed_site())
}
