//! The macro behind `#[derive(rmpi::Data)]`, which rmpi's feature `derive` exports.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Index, Result, Type};

/// Makes a struct, or an enum without fields, an element of messages.
#[proc_macro_derive(Data)]
pub fn derive_data(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&syn::parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let (name, mut leaves) = (&input.ident, Vec::new());
    let (form, more) = match &input.data {
        Data::Struct(data) => (form_of_struct(&data.fields, &mut leaves), TokenStream::new()),
        Data::Enum(data) => {
            (quote!(&::rmpi::derive_support::Form::of_enum::<Self>()), list_variants(input, data)?)
        }
        Data::Union(_) => {
            return Err(Error::new_spanned(name, "a union cannot say which of its bytes are set"));
        }
    };
    let (_, arguments, own_bounds) = input.generics.split_for_impl();
    let own_bounds = own_bounds.iter().flat_map(|clause| &clause.predicates);
    let mut bounds = quote!(#(#own_bounds,)*);
    if !input.generics.params.is_empty() {
        bounds.extend(quote!(#(#leaves: ::rmpi::Datatype,)* Self: Copy + Send + Sync + 'static));
    }
    let parameters = input.generics.params.iter().cloned().map(|mut parameter| {
        match &mut parameter {
            syn::GenericParam::Type(parameter) => parameter.default = None,
            syn::GenericParam::Const(parameter) => parameter.default = None,
            syn::GenericParam::Lifetime(_) => {}
        }
        parameter
    });
    let parameters = quote!(#(#parameters),*);
    Ok(quote! {
        unsafe impl<#parameters> ::rmpi::Datatype for #name #arguments where #bounds {
            const FORM: &'static ::rmpi::derive_support::Form = #form;
        }
        ::rmpi::__one_value_is_a_buffer!([#parameters] #name #arguments, [#bounds]);
        #more
    })
}

fn form_of_struct<'t>(fields: &'t Fields, leaves: &mut Vec<&'t Type>) -> TokenStream {
    let members = Vec::from_iter(fields.members());
    let types = Vec::from_iter(fields.iter().map(|field| &field.ty));
    let forms = Vec::from_iter(types.iter().map(|field| form_of(field, leaves)));
    let indices = (0..members.len()).map(Index::from);
    quote!({
        // Another macro may change the struct after this one has seen it. Then this does not compile.
        let _ = |fields: (#(#types,)*)| Self { #(#members: fields.#indices),* };
        &::rmpi::derive_support::Form::of_struct::<Self>(&[#((::core::mem::offset_of!(Self, #members), #forms)),*])
    })
}

/// Arrays and tuples are taken apart here, since they cannot have the trait whatever they hold.
fn form_of<'t>(field: &'t Type, leaves: &mut Vec<&'t Type>) -> TokenStream {
    match field {
        Type::Group(inner) => form_of(&inner.elem, leaves),
        Type::Paren(inner) => form_of(&inner.elem, leaves),
        Type::Array(array) => {
            let (item, count) = (form_of(&array.elem, leaves), &array.len);
            quote!(&::rmpi::derive_support::Form::of_array(#item, #count))
        }
        Type::Tuple(tuple) => {
            let forms = Vec::from_iter(tuple.elems.iter().map(|field| form_of(field, leaves)));
            let indices = (0..forms.len()).map(Index::from);
            quote!(&::rmpi::derive_support::Form::of_struct::<#tuple>(&[#((::core::mem::offset_of!(#tuple, #indices), #forms)),*]))
        }
        leaf => {
            leaves.push(leaf);
            quote!(<#leaf as ::rmpi::Datatype>::FORM)
        }
    }
}

fn list_variants(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    let name = &input.ident;
    if let Some(variant) = data.variants.iter().find(|it| !matches!(it.fields, Fields::Unit)) {
        let advice = "only an enum without fields is `Data`: send this one with `send_object`";
        return Err(Error::new_spanned(variant, advice));
    }
    if data.variants.is_empty() {
        return Err(Error::new_spanned(name, "an enum without variants has no value to send"));
    }
    let variants = Vec::from_iter(data.variants.iter().map(|variant| &variant.ident));
    let count = variants.len();
    Ok(quote! {
        // A constant may hold no unset byte, so this does not compile if `repr(align)` pads the enum.
        const _: [u8; #count * ::core::mem::size_of::<#name>()] =
            unsafe { ::core::mem::transmute([#(#name::#variants),*]) };
        unsafe impl ::rmpi::derive_support::Fieldless for #name {
            const VARIANTS: &'static [Self] = &[#(Self::#variants),*];
        }
    })
}
