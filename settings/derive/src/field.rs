//! One field's attributes, and the code that they come to.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, ExprLit, GenericArgument, Ident, Lit, LitStr, Path, PathArguments, Type};

pub struct Field<'a> {
    name: &'a Ident,
    /// `Option`, `Vec`, `bool` or whatever else its type is called, and the same for the type inside that.
    outer: String,
    inner: String,
    help: String,
    attributes: Attributes,
}

#[derive(Default)]
struct Attributes {
    key: Option<LitStr>,
    alias: Option<LitStr>,
    value: Option<LitStr>,
    heading: Option<LitStr>,
    without: Option<LitStr>,
    with: Option<Path>,
    set: Option<Path>,
    many: bool,
    commas: bool,
    signed: bool,
    flatten: bool,
    skip: bool,
}

impl<'a> Field<'a> {
    /// Gives `None` for a field that is skipped.
    pub fn parse(field: &'a syn::Field, heading: Option<LitStr>) -> syn::Result<Option<Self>> {
        let mut attributes = Attributes { heading, ..Attributes::default() };
        for attribute in field.attrs.iter().filter(|it| it.path().is_ident("option")) {
            attribute.parse_nested_meta(|meta| attributes.read(&meta))?;
        }
        let name =
            field.ident.as_ref().ok_or_else(|| syn::Error::new_spanned(field, "an option needs a name"))?;
        let (outer, inside) = name_of(&field.ty);
        let inner = inside.map_or(outer.clone(), |inside| name_of(inside).0);
        Ok((!attributes.skip).then(|| Self { name, outer, inner, help: first_paragraph(field), attributes }))
    }

    pub fn group(&self) -> Option<TokenStream> {
        let name = self.name;
        self.attributes.flatten.then(|| quote!(&self.#name))
    }

    /// Adds its declarations to `all`.
    pub fn declare(&self) -> TokenStream {
        let Self { name, help, attributes, .. } = self;
        if attributes.flatten {
            let is_taken = self.is_taken();
            return quote! {
                let inner = settings::Options::declarations(&self.#name);
                all.extend(inner.into_iter().filter(|&settings::Declaration { key, .. }| #is_taken));
            };
        }
        let (arity, is_set) = match self.outer.as_str() {
            "bool" => (quote!(Switch), quote!(self.#name)),
            "Vec" => (quote!(Many), quote!(!self.#name.is_empty())),
            "Option" if attributes.many => (quote!(Many), quote!(self.#name.is_some())),
            "Option" => (quote!(One), quote!(self.#name.is_some())),
            _ if attributes.many => (quote!(Many), quote!(false)),
            _ => (quote!(One), quote!(false)),
        };
        let key = self.key();
        let value = attributes.value.as_ref().map_or(key.to_uppercase(), LitStr::value);
        let [alias, heading] = [&attributes.alias, &attributes.heading]
            .map(|text| text.as_ref().map_or(quote!(None), |text| quote!(Some(#text))));
        let is_signed = attributes.signed;
        quote! {
            all.push(settings::Declaration {
                key: #key,
                alias: #alias,
                help: #help,
                heading: #heading,
                value: #value,
                arity: settings::Arity::#arity,
                is_signed: #is_signed,
                is_set: #is_set,
            });
        }
    }

    /// Sets it from `given` if `key` is its own, and notes that in `is_known`.
    pub fn set(&self) -> TokenStream {
        let Self { name, attributes, .. } = self;
        if attributes.flatten {
            let is_taken = self.is_taken();
            return quote!(is_known |= #is_taken && settings::Options::set(&mut self.#name, key, given)?;);
        }
        let read = match (&attributes.with, self.inner.as_str()) {
            (Some(with), _) => quote!(#with),
            (None, "bool") => quote!(settings::Given::switch),
            (None, "PathBuf") => quote!(settings::Given::path),
            (None, _) => quote!(settings::Given::parsed),
        };
        let assignment = match (&attributes.set, self.outer.as_str()) {
            (Some(set), _) => quote!(#set(self, given)?),
            (None, "Vec") if attributes.commas => quote!(self.#name = given.separated()?),
            (None, "Vec") => quote!(self.#name = given.items().map(#read).collect::<settings::Result<_>>()?),
            (None, "Option") => quote!(self.#name = Some(#read(given)?)),
            (None, _) => quote!(self.#name = #read(given)?),
        };
        let key = self.key();
        quote! {
            if key == #key {
                #assignment;
                is_known = true;
            }
        }
    }

    fn key(&self) -> String {
        self.attributes.key.as_ref().map_or(self.name.to_string(), LitStr::value)
    }

    /// Whether the `key` of a flattened struct is taken over.
    fn is_taken(&self) -> TokenStream {
        let left_out = self.attributes.without.as_ref().map(LitStr::value).unwrap_or_default();
        quote!(#left_out.split_whitespace().all(|left_out| left_out != key))
    }
}

impl Attributes {
    fn read(&mut self, meta: &syn::meta::ParseNestedMeta) -> syn::Result<()> {
        match meta.path.require_ident()?.to_string().as_str() {
            "key" => self.key = Some(meta.value()?.parse()?),
            "alias" => self.alias = Some(meta.value()?.parse()?),
            "value" => self.value = Some(meta.value()?.parse()?),
            "heading" => self.heading = Some(meta.value()?.parse()?),
            "without" => self.without = Some(meta.value()?.parse()?),
            "with" => self.with = Some(meta.value()?.parse()?),
            "set" => self.set = Some(meta.value()?.parse()?),
            "many" => self.many = true,
            "commas" => self.commas = true,
            "signed" => self.signed = true,
            "flatten" => self.flatten = true,
            "skip" => self.skip = true,
            _ => return Err(meta.error("an option has no such attribute")),
        }
        Ok(())
    }
}

/// The last word of a type's path, and the type in its angle brackets.
fn name_of(of: &Type) -> (String, Option<&Type>) {
    let Type::Path(path) = of else { return (String::new(), None) };
    let Some(last) = path.path.segments.last() else { return (String::new(), None) };
    if let PathArguments::AngleBracketed(brackets) = &last.arguments
        && let Some(GenericArgument::Type(inside)) = brackets.args.first()
    {
        return (last.ident.to_string(), Some(inside));
    }
    (last.ident.to_string(), None)
}

fn first_paragraph(field: &syn::Field) -> String {
    let docs = field.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = docs.filter_map(|doc| match &doc.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
        _ => None,
    });
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
