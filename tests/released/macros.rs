//! Turns lists of signatures into code that compiles only while the crate still has them.
//!
//! Any entry may use the lifetime `'a`.

/// The auto traits. A type loses one in silence when it gains the wrong field.
pub trait Auto: Send + Sync + Unpin + std::panic::UnwindSafe + std::panic::RefUnwindSafe {}

impl<T: Send + Sync + Unpin + std::panic::UnwindSafe + std::panic::RefUnwindSafe> Auto for T {}

/// Calls each method from a function with the released signature. That proves more than a function
/// pointer would, since an `impl Trait` argument must still accept every type that it did.
macro_rules! methods {
    (impl $type:ty; $(fn $name:ident($($argument:ident: $kind:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        const _: () = {
            trait Released<'a>: Sized {
                fn released($($argument: $kind),*) $(-> $result)?;
            }
            impl<'a> Released<'a> for $type {
                fn released($($argument: $kind),*) $(-> $result)? {
                    <$type>::$name($($argument),*)
                }
            }
        };
    )*};
}

/// The same for free functions, and for methods that must stay `const`.
macro_rules! functions {
    ($($(const $($_:lifetime)?)? fn $($path:ident)::+($($argument:ident: $kind:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        const _: () = {
            $(const $($_)?)? fn released($($argument: $kind),*) $(-> $result)? {
                $($path)::+($($argument),*)
            }
        };
    )*};
}

macro_rules! constants {
    ($($($path:ident)::+: $kind:ty;)*) => {$(const _: $kind = $($path)::+;)*};
}

/// Reads the fields of a struct or variant. One that is listed without `..` must not gain a field
/// or become `#[non_exhaustive]`, because users may construct it.
macro_rules! fields {
    ($($type:ty => $path:path { $($field:tt: $kind:ty),* $(; $rest:tt)? };)*) => {$(
        const _: () = {
            trait Released {
                fn released(&self);
            }
            impl<'a> Released for $type {
                fn released(&self) {
                    if let $path { $($field: _,)* $($rest)? } = self {}
                    $(if let $path { $field: value, .. } = self {
                        let _: &$kind = value;
                    })*
                }
            }
        };
    )*};
}

/// Names the variants that have no fields.
macro_rules! variants {
    ($($type:ty => $($variant:ident),*;)*) => {$(
        const _: () = {
            fn released<'a>() {
                $(let _: $type = <$type>::$variant;)*
            }
        };
    )*};
}

macro_rules! traits {
    ($($type:ty: $($bound:path),*;)*) => {$(
        const _: () = {
            fn released<'a>() {
                fn implements<T: $($bound +)*>() {}
                implements::<$type>();
            }
        };
    )*};
}
