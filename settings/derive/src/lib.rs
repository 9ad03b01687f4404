//! The derive macro that `ripplestream-settings` exports.

mod field;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ItemStruct, LitStr, parse_macro_input};

use crate::field::Field;

/// Makes each field of a struct an option, under the field's name and with its documentation as the help.
///
/// A `bool` is a switch, a `Vec` takes several values, and a `PathBuf` is a path. Anything else is parsed from text.
/// The struct needs `Default`. It may have `#[options(heading = "…")]`, and a field may have these in `#[option(…)]`:
///
/// | Attribute | Meaning |
/// |---|---|
/// | `key = "…"`, `alias = "…"` | Its name, if that is not the field's; and another name for its flag |
/// | `value = "…"`, `heading = "…"` | What stands for its value in the help, and where it is listed |
/// | `with = f` | `f(Given)` reads the value, or each one of a list |
/// | `set = f` | `f(&mut self, Given)` sets it |
/// | `many`, `commas` | It takes several values, though it is no `Vec`; they may also stand between commas |
/// | `signed` | A value may start with a minus sign |
/// | `flatten`, `without = "… …"` | It is a struct of options, which become this one's but for those keys |
/// | `skip` | It is no option |
#[proc_macro_derive(Options, attributes(option, options))]
pub fn derive_options(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(input: &ItemStruct) -> syn::Result<TokenStream> {
    let mut heading = None::<LitStr>;
    for attribute in input.attrs.iter().filter(|it| it.path().is_ident("options")) {
        attribute.parse_nested_meta(|meta| meta.value()?.parse().map(|text| heading = Some(text)))?;
    }
    let mut fields = Vec::new();
    for field in &input.fields {
        fields.extend(Field::parse(field, heading.clone())?);
    }
    let name = &input.ident;
    let declare = fields.iter().map(Field::declare);
    let set = fields.iter().map(Field::set);
    let groups = fields.iter().filter_map(Field::group);
    Ok(quote! {
        const _: () = {
            use ::ripplestream_settings as settings;

            #[automatically_derived]
            impl settings::Options for #name {
                #[allow(clippy::vec_init_then_push)]
                fn declarations(&self) -> Vec<settings::Declaration> {
                    let mut all = Vec::new();
                    #(#declare)*
                    // Several structs may take one key.
                    let mut seen = std::collections::HashSet::new();
                    all.retain(|option: &settings::Declaration| seen.insert(option.key));
                    all
                }

                fn set(&mut self, key: &str, given: settings::Given) -> settings::Result<bool> {
                    let mut is_known = false;
                    #(#set)*
                    Ok(is_known)
                }

                fn groups(&self) -> Vec<&dyn settings::Options> {
                    vec![#(#groups),*]
                }
            }

            #[automatically_derived]
            impl<'de> settings::serde::Deserialize<'de> for #name {
                fn deserialize<D: settings::serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                    settings::deserialize(from)
                }
            }
        };
    })
}
