//! Reads the signatures of the `pub fn`s in a source file.

use std::fmt::{self, Display};

use syn::parse::ParseStream;
use syn::{
    Error, FnArg, GenericArgument, Item, Pat, PathArguments, Result, ReturnType, Visibility,
};

/// A Rust type as the definitions may write it: `Comm`, `Out<i32>` or `Result<()>`.
#[derive(Clone)]
pub struct Kind {
    pub name: String,
    pub argument: Option<Box<Kind>>,
}

impl Kind {
    pub fn plain(name: &str) -> Self {
        Self { name: name.to_owned(), argument: None }
    }

    pub fn wrapped_in(self, wrapper: &str) -> Self {
        Self { name: wrapper.to_owned(), argument: Some(Box::new(self)) }
    }

    /// The name, and the argument if there is one, for matching.
    pub fn split(&self) -> (&str, Option<&Self>) {
        (&self.name, self.argument.as_deref())
    }
}

impl Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.split() {
            (name, Some(argument)) => write!(out, "{name}<{argument}>"),
            (name, None) => out.write_str(name),
        }
    }
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
}

pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// `None` for a name inside `unsupported!`.
    pub result: Option<Kind>,
}

/// The signatures, in the file's order.
pub fn signatures(source: &str) -> Result<Vec<Signature>> {
    let mut found = Vec::new();
    for item in syn::parse_file(source)?.items {
        match item {
            Item::Fn(item) if matches!(item.vis, Visibility::Public(_)) => {
                found.push(signature(&item.sig)?);
            }
            Item::Macro(item) if item.mac.path.is_ident("unsupported") => {
                found.extend(item.mac.parse_body_with(bare_names)?);
            }
            _ => {}
        }
    }
    Ok(found)
}

/// The names alone, whatever the signatures are.
pub fn names(source: &str) -> Result<Vec<String>> {
    let name = |item| match item {
        Item::Fn(syn::ItemFn { vis: Visibility::Public(_), sig, .. }) => {
            Some(sig.ident.to_string())
        }
        _ => None,
    };
    Ok(syn::parse_file(source)?.items.into_iter().filter_map(name).collect())
}

fn bare_names(input: ParseStream<'_>) -> Result<Vec<Signature>> {
    let mut found = Vec::new();
    while !input.is_empty() {
        let name = input.parse::<syn::Ident>()?.to_string();
        found.push(Signature { name, parameters: Vec::new(), result: None });
    }
    Ok(found)
}

fn signature(written: &syn::Signature) -> Result<Signature> {
    let name = written.ident.to_string();
    let refusal = |why| Error::new(written.ident.span(), format!("`{name}`: {why}"));
    let parameters = written.inputs.iter().map(parameter).collect::<Option<_>>();
    let parameters = parameters.ok_or_else(|| refusal("write `name: Type` or `name: Type<T>`"))?;
    let result = match &written.output {
        ReturnType::Type(_, result) if let Some(result) = kind(result) => Some(result),
        _ => return Err(refusal("write its result as `Type` or `Type<T>`")),
    };
    Ok(Signature { name, parameters, result })
}

fn parameter(input: &FnArg) -> Option<Parameter> {
    let FnArg::Typed(typed) = input else { return None };
    let Pat::Ident(pattern) = &*typed.pat else { return None };
    let name = pattern.ident.to_string().trim_start_matches('_').to_owned();
    Some(Parameter { name, kind: kind(&typed.ty)? })
}

fn kind(written: &syn::Type) -> Option<Kind> {
    let segment = match written {
        syn::Type::Tuple(tuple) if tuple.elems.is_empty() => return Some(Kind::plain("()")),
        syn::Type::Path(named) if named.path.segments.len() == 1 => &named.path.segments[0],
        _ => return None,
    };
    let name = segment.ident.to_string();
    match &segment.arguments {
        PathArguments::None => Some(Kind::plain(&name)),
        PathArguments::AngleBracketed(list) => match list.args.iter().collect::<Vec<_>>()[..] {
            [GenericArgument::Type(argument)] => Some(kind(argument)?.wrapped_in(&name)),
            _ => None,
        },
        PathArguments::Parenthesized(_) => None,
    }
}
