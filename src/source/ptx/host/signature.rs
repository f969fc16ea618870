//! Finds a kernel by its name, and what its parameters are called and hold.

use crate::{
    Error, Result,
    source::ptx::{
        syntax::{Function, Module, Variable},
        types::{Kind, Type},
    },
    text::{excerpt, nearest},
    trace::Launch,
};

const MOST_LISTED: usize = 40;

/// From the most exact to the shortest: mangled, with parameters, without, then without namespaces and template arguments.
fn spellings(kernel: &Function) -> [String; 6] {
    let plain = Launch::new(&kernel.name, [1; 3], [1; 3]).plain_name();
    let whole = crate::demangle::demangle(&kernel.name, Default::default()).filter(|_| plain != kernel.name);
    let generic = plain.split('<').next().unwrap_or_default();
    let unqualified = generic.rfind("::").map_or(0, |at| at + 2);
    let whole = whole.map_or(plain.clone(), |whole| whole.trim_start_matches("void ").to_owned());
    [&kernel.name, &whole, &plain, &plain[unqualified..], generic, &generic[unqualified..]].map(str::to_owned)
}

/// Without a name, the only kernel there is.
pub(crate) fn find<'a>(module: &'a Module, wanted: Option<&str>) -> Result<&'a Function> {
    let all: Vec<_> = module.kernels().map(|kernel| (kernel, spellings(kernel))).collect();
    let answers_to =
        |spelling: &String| wanted.is_none_or(|wanted| wanted.replace(' ', "") == spelling.replace(' ', ""));
    let matching = |level: usize| all.iter().filter(|(_, names)| answers_to(&names[level])).collect::<Vec<_>>();
    let found = (0..6).map(matching).find(|found| !found.is_empty()).unwrap_or_default();
    let list = |kernels: Vec<&(_, [String; 6])>| {
        let is_overloaded = |plain: &String| kernels.iter().filter(|(_, names)| names[2] == *plain).count() > 1;
        let line = |(_, names): &&(_, [String; 6])| {
            format!("\n    {}", excerpt(&names[if is_overloaded(&names[2]) { 1 } else { 2 }], 200))
        };
        kernels
            .iter()
            .take(MOST_LISTED)
            .map(line)
            .chain((kernels.len() > MOST_LISTED).then(|| "\n    ...".into()))
            .collect::<String>()
    };
    let shown = excerpt(wanted.unwrap_or_default(), 60);
    let message = match (&found[..], wanted.and_then(|wanted| nearest(wanted, all.iter().map(|(_, names)| &*names[5]))))
    {
        ([(kernel, _)], _) => return Ok(kernel),
        _ if all.is_empty() => {
            "it has no kernel; a template needs an instance, as in `template __global__ void f<int>(int*);`".into()
        }
        ([], Some(meant)) => format!("it has no kernel `{shown}`; did you mean `{meant}`?"),
        ([], None) => format!("it has no kernel `{shown}`; it has:{}", list(all.iter().collect())),
        _ => format!("choose one of these with --kernel:{}", list(found)),
    };
    Err(Error::input(format!("{}: {message}", module.path)))
}

/// The parameters in a definition of `name`, if they are that many and each ends in a name.
fn defined_names(source: &str, name: &str, count: usize) -> Option<Vec<String>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let last_word = |parameter: &str| {
        let declarator = parameter.split(['=', '[']).next()?.trim();
        let start = declarator.trim_end_matches(is_word).len();
        (start > 0 && start < declarator.len()).then(|| declarator[start..].to_owned())
    };
    source.match_indices(name).filter(|(at, _)| !source[..*at].ends_with(is_word)).find_map(|(at, _)| {
        let (list, rest) = source[at + name.len()..].trim_start().strip_prefix('(')?.split_once(')')?;
        let names: Vec<_> =
            crate::text::between_commas(list, "<", ">").into_iter().map(last_word).collect::<Option<_>>()?;
        (rest.trim_start().starts_with('{') && names.len() == count).then_some(names)
    })
}

/// PTX does not keep them, so without the source they are `arg0` and so on.
pub(crate) fn parameter_names(kernel: &Function, source: Option<&str>) -> Vec<String> {
    let without_comment = |line| str::split(line, "//").next().unwrap_or_default();
    let source = source.unwrap_or_default().lines().map(without_comment).collect::<Vec<_>>().join(" ");
    let count = kernel.parameters.len();
    defined_names(&source, &spellings(kernel)[5], count)
        .unwrap_or_else(|| (0..count).map(|position| format!("arg{position}")).collect())
}

/// Compilers declare every integer as unsigned.
pub(super) fn either_sign(of: Type) -> Type {
    if of.kind == Kind::Unsigned { Type { kind: Kind::Bits, ..of } } else { of }
}

/// Newer compilers declare only bits. Then a parameter is a float if an instruction takes it for one.
pub(crate) fn parameter_type(kernel: &Function, parameter: &Variable) -> Type {
    let loads = kernel
        .instructions()
        .filter(|own| own.opcode.starts_with("ld.param") && own.names().get(1) == Some(&&*parameter.name));
    let registers: Vec<_> = loads.map(|load| load.names()[0]).collect();
    let users = kernel.instructions().filter(|own| own.names().iter().any(|name| registers.contains(name)));
    let mut types = users.filter_map(|user| Type::named(user.opcode.rsplit('.').next()?));
    let used = types
        .find(|of| of.format().is_some() && of.bits == parameter.element.bits && parameter.element.kind == Kind::Bits);
    either_sign(used.unwrap_or(parameter.element))
}

/// Triton adds pointers to scratch memory, which most kernels never look at.
pub(crate) fn is_optional(kernel: &Function, parameter: &Variable) -> bool {
    parameter.is_pointer && !kernel.instructions().any(|own| own.names().contains(&&*parameter.name))
}

/// As in `in (64 bits), n (32 bits)`.
pub(crate) fn describe(kernel: &Function, names: &[String]) -> String {
    let one = |(parameter, name): (&Variable, &String)| match parameter_type(kernel, parameter) {
        _ if parameter.is_array => format!("{name} ({} B)", parameter.bytes),
        of if of.format().is_some() => format!("{name} (f{})", of.bits),
        of if of.bits == 64 => format!("{name} (pointer or i64)"),
        of => format!("{name} (i{})", of.bits),
    };
    kernel.parameters.iter().zip(names).map(one).collect::<Vec<_>>().join(", ")
}
