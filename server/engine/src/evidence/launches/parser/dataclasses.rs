//! Flags that the fields of dataclasses declare, for `HfArgumentParser` and tyro.

use std::rc::Rc;

use firstfault_python::definitions::{Class, Definition, ParameterKind, Resolver};
use firstfault_python::{CallSyntax, Expression, Project, Site, StatementKind};

use super::{Flag, Parser, Style, Takes, ValueKind, literals};

const MOST_DEPTH: usize = 6;
const SEQUENCES: [&str; 4] = ["list", "tuple", "sequence", "set"];

/// `name: annotation = default`
struct Field {
    name: Site,
    annotation: Site,
    default: Option<Site>,
}

/// A class's fields, with those of its bases in the project.
fn fields_of(class: &Rc<Class>, resolver: &Resolver<&Project>, depth: usize) -> Vec<Field> {
    let mut fields = Vec::new();
    for base in class.bases.iter().rev().filter(|_| depth < MOST_DEPTH) {
        if let Some(Definition::Class(base)) = resolver.written(base) {
            fields.extend(fields_of(&base, resolver, depth + 1));
        }
    }
    let body = class.name.statement().map(|statement| statement.body).unwrap_or_default();
    for field in body.iter().filter_map(Field::in_statement) {
        if class.fields.iter().any(|name| name == field.name.text()) {
            // A field that is declared again without a value keeps the default of its base.
            let inherited = fields.extract_if(.., |it: &mut Field| it.name.text() == field.name.text()).last();
            fields.push(Field { default: field.default.or(inherited.and_then(|it| it.default)), ..field });
        }
    }
    fields
}

impl Field {
    fn in_statement(statement: &Site) -> Option<Self> {
        let (name, rest) = statement.text().split_once(':')?;
        let name = Site::new(&statement.module, statement.range.start..statement.range.start + name.trim_end().len());
        if !name.text().chars().all(|letter| letter.is_alphanumeric() || letter == '_') {
            return None;
        }
        let start = statement.range.end - rest.trim_start().len();
        let (annotation, _) = statement.expressions().into_iter().find(|(site, _)| site.range.start == start)?;
        let default = match statement.statement()?.kind {
            StatementKind::Assignment { value, .. } => Some(value),
            _ => None,
        };
        Some(Self { name, annotation, default })
    }

    fn is_required(&self) -> bool {
        let has_default = |call: CallSyntax| {
            call.name() != "field"
                || call.keywords.iter().any(|(name, _)| name.is_empty() || name.starts_with("default"))
        };
        self.default.as_ref().is_none_or(|default| default.call().is_some_and(|call| !has_default(call)))
    }

    /// The annotation without `Optional` and module names.
    fn type_name(&self) -> String {
        let text: String = self.annotation.text().split_whitespace().collect::<String>().replace("typing.", "");
        let inner = text.strip_prefix("Optional[").and_then(|rest| rest.strip_suffix(']'));
        inner.or(text.strip_suffix("|None")).unwrap_or(&text).to_owned()
    }

    fn flag(&self, spelling: String) -> Flag {
        let name = self.type_name();
        let (takes, kind) = match name.as_str() {
            "int" => (Takes::One, ValueKind::Integer),
            "float" => (Takes::One, ValueKind::Float),
            "str" | "Path" | "pathlib.Path" => (Takes::One, ValueKind::Text),
            _ if name.starts_with("Literal[") && name.ends_with(']') => (Takes::One, ValueKind::Text),
            _ if SEQUENCES.iter().any(|it| name.to_lowercase().split('[').next() == Some(it)) => {
                (Takes::Many, ValueKind::Other)
            }
            _ => (Takes::Unknown, ValueKind::Other),
        };
        let choices = if takes == Takes::One { self.choices() } else { Vec::new() };
        Flag { kind, choices, is_required: self.is_required(), ..Flag::new(spelling, &self.name, takes) }
    }

    fn choices(&self) -> Vec<String> {
        let parts = self.annotation.expressions().into_iter().chain(self.default.iter().flat_map(Site::expressions));
        let listed = |(_, expression): (Site, Expression)| match expression {
            Expression::Subscript { value, index } if value.text().ends_with("Literal") => Some(index),
            Expression::Dict(items) => {
                let is_choices =
                    |key: &Option<Site>| key.as_ref().and_then(Site::string).is_some_and(|it| it == "choices");
                items.into_iter().find(|(key, _)| is_choices(key)).map(|(_, list)| list)
            }
            _ => None,
        };
        parts.into_iter().find_map(listed).map(|list| literals(&list)).unwrap_or_default()
    }
}

pub fn add_hugging_face(parser: &mut Parser, classes: &Site, resolver: &Resolver<&Project>) {
    let classes = match resolver.written(classes) {
        // A list that has a name may grow.
        Some(Definition::Variable(Some(value))) if !value.text().starts_with('[') => value,
        _ => classes.clone(),
    };
    let classes = if let Some(Expression::Sequence(each)) = classes.expression() { each } else { vec![classes] };
    for class in classes {
        match resolver.written(&class) {
            Some(Definition::Outside(path)) => parser.members.outside.push(format!("{path}.__init__")),
            Some(Definition::Class(class)) => {
                let members = resolver.keywords(&Definition::Class(class.clone()));
                // A default may be inherited from a library.
                let has_library_base = !members.outside.is_empty();
                parser.members.names.extend(members.names);
                parser.members.outside.extend(members.outside);
                parser.members.is_open |= members.is_open || !class.is_dataclass;
                parser.modules.push(class.name.module.clone());
                for field in fields_of(&class, resolver, 0) {
                    let mut flag = field.flag(format!("--{}", field.name.text()));
                    flag.is_required &= field.type_name() != "bool" && !has_library_base;
                    parser.members.is_open |= field.default.is_some_and(|default| default.text().contains("aliases"));
                    parser.add(flag);
                }
            }
            _ => parser.members.is_open = true,
        }
    }
}

pub fn of_tyro(call: &CallSyntax, resolver: &Resolver<&Project>) -> Option<Parser> {
    const HARMLESS: [&str; 5] = ["default", "description", "prog", "use_underscores", "args"];
    if call.keywords.iter().any(|(name, _)| !HARMLESS.contains(&name.as_str())) {
        return None;
    }
    let fields = match resolver.written(call.positional.first()?)? {
        Definition::Class(class) => all_fields(&class, resolver)?,
        Definition::Function(function, None)
            if function.parameters.iter().all(|it| it.kind == ParameterKind::Named) =>
        {
            let field = |parameter: &firstfault_python::definitions::Parameter| {
                let start = parameter.whole.range.start;
                // The parser normalises a name, which may change its length.
                let len = parameter.whole.text().split([':', '=', ' ']).next()?.len();
                let name = Site::new(&parameter.whole.module, start..start + len);
                let parts = parameter.whole.expressions().into_iter().map(|(site, _)| site);
                let annotation =
                    parts.min_by_key(|it| it.range.start).filter(|it| Some(it) != parameter.default.as_ref())?;
                Some(Field { name, annotation, default: parameter.default.clone() })
            };
            function.parameters.iter().map(field).collect::<Option<_>>()?
        }
        _ => return None,
    };
    let mut parser = Parser { style: Style::Tyro, positionals: Some(Vec::new()), ..Parser::default() };
    add_tyro(&mut parser, &fields, "", call.keyword("default").is_some(), resolver)?;
    Some(parser)
}

/// `None` unless every field is in sight.
fn all_fields(class: &Rc<Class>, resolver: &Resolver<&Project>) -> Option<Vec<Field>> {
    let members = resolver.keywords(&Definition::Class(class.clone()));
    let is_whole = class.is_dataclass && !members.is_open && members.outside.is_empty();
    (is_whole && !class.name.statement()?.site.text().contains("conf.")).then(|| fields_of(class, resolver, 0))
}

/// `None` when a marker may rename flags, or make them positional.
fn add_tyro(
    parser: &mut Parser,
    fields: &[Field],
    prefix: &str,
    has_defaults: bool,
    resolver: &Resolver<&Project>,
) -> Option<()> {
    for field in fields {
        let (own, annotation) = (field.name.text().replace('_', "-"), field.annotation.text());
        if ["conf.", "Annotated", "Positional"].iter().any(|marker| annotation.contains(marker)) {
            return None;
        }
        let name = format!("{prefix}{own}");
        let mut flag = field.flag(format!("--{name}"));
        flag.is_required &= !has_defaults;
        let is_optional = annotation.contains("Optional") || annotation.contains("None");
        if is_optional {
            // `None` is a value too.
            (flag.kind, flag.choices) = (ValueKind::Other, Vec::new());
        }
        match resolver.written(&field.annotation) {
            Some(Definition::Class(class)) if class.is_dataclass && prefix.matches('.').count() < MOST_DEPTH => {
                let has_defaults = has_defaults || !field.is_required();
                // The default may be of a subclass, with more fields.
                if field.default.as_ref().is_some_and(|default| !default.text().contains(class.name.text())) {
                    parser.open_prefixes.push(format!("{name}."));
                }
                add_tyro(parser, &all_fields(&class, resolver)?, &format!("{name}."), has_defaults, resolver)?;
                continue;
            }
            _ if annotation == "bool" && !field.is_required() => {
                flag.takes = Takes::Nothing;
                flag.spellings.push(format!("--{prefix}no-{own}"));
            }
            _ if flag.takes != Takes::One && field.type_name() != "bool" => {
                // It may be a group of flags, or a choice of subcommands.
                parser.open_prefixes.push(format!("{name}."));
                if flag.takes == Takes::Unknown {
                    (flag.is_required, parser.positionals) = (false, None);
                }
            }
            _ => {}
        }
        parser.add(flag);
    }
    Some(())
}

/// The dotted keys of a dataclass, each with whether more may lie below it.
pub fn dataclass_keys(class: &Site, resolver: &Resolver<&Project>) -> Option<Vec<(String, bool)>> {
    let (mut keys, mut waiting) = (Vec::new(), vec![(String::new(), class.clone())]);
    while let Some((prefix, class)) = waiting.pop() {
        let Definition::Class(class) = resolver.written(&class)? else { return None };
        for field in all_fields(&class, resolver)? {
            let key = format!("{prefix}{}", field.name.text());
            let is_nested = matches!(resolver.written(&field.annotation), Some(Definition::Class(it)) if it.is_dataclass)
                && field.default.as_ref().is_some_and(|default| default.text().contains(field.annotation.text()))
                && prefix.matches('.').count() < MOST_DEPTH;
            keys.push((key.clone(), !is_nested && field.flag(String::new()).takes != Takes::One));
            waiting.extend(is_nested.then(|| (format!("{key}."), field.annotation)));
        }
    }
    Some(keys)
}
