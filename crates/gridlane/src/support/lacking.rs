//! Twins that cannot be called, for methods of the standard library that kernels lack.
//!
//! Each gives a refusal with its remedy. It also keeps a kernel from calling a user's trait method
//! of the same name, where Rust would call the standard one.

use gridlane_macros::builtin;

use crate::{Float, Int, Numeric};

macro_rules! lacking {
    ($($reason:ident $message:literal $remedy:literal {
        $($twins:ident $(: $bound:ident)? [$($generics:tt)*] $type:ty, $receiver:tt { $($method:ident $(<$argument:ident>)?)* })*
    })*) => {$(
        #[diagnostic::on_unimplemented(message = $message, note = $remedy)]
        pub trait $reason {}

        $(
            #[builtin(twins)]
            pub trait $twins $(: $bound)? {
                $(fn $method $(<$argument>)? $receiver where for<'a> &'a (): $reason;)*
            }
            impl<$($generics)*> $twins for $type {}
        )*
    )*};
}

lacking! {
    __Allocates "device code cannot allocate" "fill an array such as `[0.0; 16]`, or use `array::from_fn`" {
        __Collects [I: Iterator] I, (&self) {
            collect<B> partition unzip
        }
        __Owns [T] [T], (&self) {
            to_vec concat repeat
        }
    }
    __Steps "device code uses an iterator up in one go" "write a `for`, or count with an index" {
        __Advances [I: Iterator] I, (&self) {
            next next_back nth peekable by_ref
        }
    }
    __Orders "device code has no `Ordering`" "compare with `<` and `==`" {
        __Compares [N: Numeric] N, (&self) {
            cmp partial_cmp total_cmp
        }
    }
    __Loops "device code does not have this method" "write it as a `for` loop" {
        __Adapts [I: Iterator] I, (&self) {
            cycle filter_map find_map flat_map flatten inspect last len map_while max_by max_by_key
            min_by min_by_key rposition scan skip_while try_fold try_for_each
        }
        __Searches [T] [T], (&self) {
            as_chunks binary_search binary_search_by ends_with first_chunk is_sorted last_chunk
            partition_point rchunks split_first split_last starts_with
        }
        __Reorders [T] [T], (&mut self) {
            clone_from_slice copy_within fill_with rotate_left rotate_right sort sort_by sort_by_key
            sort_unstable sort_unstable_by split_first_mut split_last_mut swap_with_slice
        }
    }
    __Matches "device code does not have this method" "write it as a `match`" {
        __Options [T] Option<T>, (&self) {
            flatten get_or_insert get_or_insert_with insert ok_or ok_or_else replace take_if
            unwrap_or_default xor zip
        }
        __Results [T, E] Result<T, E>, (&self) {
            and_then err expect is_ok_and map map_err map_or or_else unwrap_err unwrap_or_default
            unwrap_or_else
        }
    }
    __Computes "device code does not have this method" "write it as a `#[device]` function, or call it in `comptime!`" {
        __Integers: Sized [N: Int] N, (self) {
            checked_add_unsigned checked_div_euclid checked_ilog checked_ilog10 checked_ilog2
            checked_isqrt checked_next_multiple_of checked_next_power_of_two checked_rem_euclid
            checked_sub_signed checked_sub_unsigned from_be from_le ilog overflowing_abs
            overflowing_div overflowing_pow overflowing_rem overflowing_shl overflowing_shr
            saturating_add_unsigned saturating_sub_signed saturating_sub_unsigned to_be to_le
            wrapping_add_unsigned wrapping_div_euclid wrapping_rem_euclid wrapping_sub_signed
            wrapping_sub_unsigned
        }
        __Floats: Sized [N: Float] N, (self) {
            classify midpoint next_down next_up
        }
        __Bytes: Sized [N: Numeric] N, (self) {
            from_ne_bytes to_ne_bytes
        }
    }
}
