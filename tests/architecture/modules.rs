//! A crate's modules, and which of them each one names. Code that only tests compile is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, Stmt, UseTree};

/// A path, by segments. A module's own starts below the crate's root.
pub type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// Its items, apart from modules.
    defined: BTreeSet<String>,
    /// The path behind each name that a `use` gives it.
    imported: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Every path that it imports or spells out.
    mentioned: BTreeSet<Segments>,
}

/// Where a path leads.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// The module that defines the item, or that the path names.
    Module(Segments),
    /// Another crate, or else a name from the prelude or a local one.
    Outside(String),
}

pub struct Mention<'c> {
    pub from: &'c Segments,
    pub path: &'c Segments,
    pub to: Target,
}

pub struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    /// `read` gives the text of a file below `src`, if there is one.
    pub fn parse(read: &dyn Fn(&Path) -> Option<String>) -> Self {
        let mut this = Self(BTreeMap::new());
        this.add(Vec::new(), &parse_file(&read(Path::new("lib.rs")).expect("lib.rs")), read);
        this
    }

    fn add(&mut self, at: Segments, items: &[Item], read: &dyn Fn(&Path) -> Option<String>) {
        let mut module = Module::default();
        for item in items.iter().filter(|item| !is_test_only(attributes(item))) {
            let Item::Mod(child) = item else {
                module.defined.extend(name_of(item).map(ToString::to_string));
                module.visit_item(item);
                continue;
            };
            let at = [&at[..], &[child.ident.to_string()]].concat();
            let stem = PathBuf::from_iter(&at);
            match &child.content {
                Some((_, items)) => self.add(at, items, read),
                None => {
                    let text =
                        read(&stem.with_extension("rs")).or_else(|| read(&stem.join("mod.rs")));
                    let text = text.unwrap_or_else(|| panic!("{stem:?} has no file"));
                    self.add(at, &parse_file(&text), read);
                }
            }
        }
        self.0.insert(at, module);
    }

    pub fn modules(&self) -> impl Iterator<Item = &Segments> {
        self.0.keys()
    }

    pub fn mentions(&self) -> impl Iterator<Item = Mention<'_>> {
        self.0.iter().flat_map(move |(from, module)| {
            module.mentioned.iter().map(move |path| Mention {
                from,
                path,
                to: self.resolve(from, path),
            })
        })
    }

    /// Follows `path` from the module `from`, through every re-export.
    fn resolve(&self, from: &Segments, path: &[String]) -> Target {
        let mut at = from.clone();
        for (index, segment) in path.iter().enumerate() {
            match &segment[..] {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ => match self.look_up(&at, segment, &path[index + 1..], &mut Vec::new()) {
                    Some(target) => return target,
                    None if index == 0 => return Target::Outside(segment.clone()),
                    // A macro has defined it.
                    None => break,
                },
            }
        }
        Target::Module(at)
    }

    /// Where `name` and then `rest` lead from the module `at`. `seen` keeps globs from looping.
    fn look_up(
        &self,
        at: &Segments,
        name: &String,
        rest: &[String],
        seen: &mut Vec<Segments>,
    ) -> Option<Target> {
        let (module, child) = (&self.0[at], [&at[..], std::slice::from_ref(name)].concat());
        let is_child = self.0.contains_key(&child);
        if is_child && !rest.is_empty() {
            return Some(self.resolve(&child, &[&["self".into()], rest].concat()));
        }
        // A function may share its name with the module that it comes from, or with a crate.
        if let Some(path) = module.imported.get(name).filter(|path| is_child || path[0] != *name) {
            return Some(self.resolve(at, &[path, rest].concat()));
        }
        if is_child || module.defined.contains(name) {
            return Some(Target::Module(if is_child { child } else { at.clone() }));
        }
        seen.push(at.clone());
        let mut globs = module.globs.iter().filter(|glob| glob[0] != *name);
        globs.find_map(|glob| match self.resolve(at, glob) {
            Target::Module(other) if !seen.contains(&other) => {
                self.look_up(&other, name, rest, seen)
            }
            _ => None,
        })
    }
}

fn parse_file(text: &str) -> Vec<Item> {
    syn::parse_file(text).expect("the crate compiles").items
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.filter_map(|attribute| attribute.meta.require_list().ok()).any(|list| {
        let condition = list.tokens.to_string().replace(' ', "");
        ["test", "doctest"].contains(&&condition[..]) || condition.starts_with("all(test,")
    })
}

/// Applies `$then` to an item of any of these kinds, and gives `None` for another.
macro_rules! of_kinds {
    ($item:expr, [$($kind:ident)*], |$it:ident| $then:expr) => {
        match $item {
            $(Item::$kind($it) => Some($then),)*
            _ => None,
        }
    };
}

fn attributes(item: &Item) -> &[Attribute] {
    of_kinds!(item, [Const Enum Fn Impl Macro Mod Static Struct Trait Type Union Use], |it| &it.attrs[..])
        .unwrap_or_default()
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Fn(function) => Some(&function.sig.ident),
        Item::Macro(definition) => definition.ident.as_ref(),
        _ => of_kinds!(item, [Const Enum Static Struct Trait Type Union], |it| &it.ident),
    }
}

impl Module {
    fn import(&mut self, mut path: Segments, tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                return self.import(path, &inner.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(path.clone(), tree));
            }
            UseTree::Glob(_) => {
                self.globs.push(path.clone());
                self.mentioned.insert(path);
                return;
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((last != "self").then(|| last.to_string()));
        self.imported.insert(name.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.mentioned.insert(path);
    }

    /// A macro's tokens have no syntax yet, so every run of `a::b` counts as a path.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut paths, mut colons) = (Vec::<Segments>::new(), 0);
        for token in tokens {
            match (&token, paths.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.scan(group.stream()),
                _ => {}
            }
            let is_colon = matches!(token, TokenTree::Punct(mark) if mark.as_char() == ':');
            colons = if is_colon { colons + 1 } else { 0 };
        }
        self.mentioned.extend(paths.into_iter().filter(|path| path.len() > 1));
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Vec::new(), &item.tree);
    }

    /// A bare name is local, or has been imported.
    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.mentioned.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    /// `pub(in path)` uses nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_test_only(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_stmt(&mut self, statement: &Stmt) {
        let attributes = match statement {
            Stmt::Item(item) => attributes(item),
            Stmt::Local(binding) => &binding.attrs,
            Stmt::Macro(call) => &call.attrs,
            Stmt::Expr(syn::Expr::If(branch), _) => &branch.attrs,
            Stmt::Expr(..) => &[],
        };
        if !is_test_only(attributes) {
            visit::visit_stmt(self, statement);
        }
    }
}
