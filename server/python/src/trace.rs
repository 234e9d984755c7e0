//! What a symbolic run of one script saw: values, and the calls and stores that used them.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use ruff_text_size::TextRange;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::module::Module;
use crate::site::Site;

/// Two expressions with one id are the same object. Ids grow in the order of creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub(crate) usize);

/// An index into [`Trace::events`].
pub type Time = usize;

/// A key of a dictionary, or the name of a keyword argument, and its value.
pub type Entry = (Rc<str>, ValueId);

/// A borrowed [`Site`].
#[derive(Clone, Copy, Debug)]
pub struct SiteRef<'p> {
    pub(crate) module: &'p Arc<Module>,
    pub(crate) range: TextRange,
}

impl SiteRef<'_> {
    pub fn site(self) -> Site {
        Site::new(self.module, self.range.into())
    }
}

#[derive(Clone, Debug)]
pub enum Value<'p> {
    Unknown,
    None,
    Bool(bool),
    Int(i64),
    /// A string or a path.
    Text(Rc<[Part<'p>]>),
    /// Decided outside the code that was run.
    Input {
        kind: InputKind,
        name: Rc<str>,
        default: Option<ValueId>,
    },
    /// A builtin or something from a library, by its dotted name with aliases resolved.
    External(Rc<str>),
    /// The result of the call at this time, which was not followed.
    Result(Time),
    /// An object of one of the project's classes, made by the calls in this period.
    Instance {
        class: ValueId,
        made: Time,
    },
    Attribute(ValueId, &'p str),
    Item(ValueId, ValueId),
    /// Any one element of an iterable.
    Element(ValueId),
    /// `lower:upper`, as the key of an item.
    Slice {
        lower: Option<ValueId>,
        upper: Option<ValueId>,
    },
    /// See [`Trace::entries`].
    Dict,
    Sequence(Rc<[ValueId]>),
    /// `key` is present for a dictionary. See also [`Trace::filters`].
    Comprehension {
        key: Option<ValueId>,
        value: ValueId,
        filtered: bool,
    },
    /// What `parse_args` returns.
    Options,
    Compare(Comparison, ValueId, ValueId),
    Arithmetic(ValueId, ValueId),
    Not(ValueId),
    All(Rc<[ValueId]>),
    Any(Rc<[ValueId]>),
    Either {
        condition: ValueId,
        then: ValueId,
        otherwise: ValueId,
    },
    /// The result of `functools.partial`, made by the call at this time.
    Partial(Time),
    Class {
        name: &'p str,
    },
    Function {
        name: &'p str,
    },
    Method {
        function: ValueId,
        receiver: ValueId,
    },
    Super {
        class: ValueId,
        receiver: ValueId,
    },
    /// One of the project's modules or packages, by its path without `.py`.
    Module(Rc<Path>),
    /// An import that nothing has used yet. It never appears in an event.
    Import {
        level: u32,
        dotted: Rc<str>,
    },
    /// What a `@contextmanager` function yields, and the blocks that are open when it does.
    Manager {
        yielded: ValueId,
        entered: Rc<[Entered<'p>]>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    /// A command-line option.
    Flag,
    Environment,
    /// A field of a configuration object, which users are meant to change.
    Field,
    /// A parameter with no known caller.
    Parameter,
    /// A variable that an earlier pass of a loop may have changed.
    Changing,
}

#[derive(Clone, Debug)]
pub enum Part<'p> {
    Literal(String),
    /// `span` is the text that puts the value there, such as `{rank}` in an f-string.
    Hole {
        value: ValueId,
        span: SiteRef<'p>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Less,
    In,
    /// A key equals the one under which a dictionary of classes or functions has an entry.
    Key,
}

/// A condition that the source does not decide, and which way it went.
#[derive(Clone, Copy, Debug)]
pub struct Guard<'p> {
    pub condition: ValueId,
    pub holds: bool,
    /// The test.
    pub span: SiteRef<'p>,
    /// Values from this id on were made under the guard.
    pub(crate) since: ValueId,
}

/// One item of an open `with` block.
#[derive(Clone, Copy, Debug)]
pub struct Entered<'p> {
    pub manager: ValueId,
    pub span: SiteRef<'p>,
}

/// Where an event happened, across all the functions that led to it. Outermost first.
#[derive(Clone, Debug, Default)]
pub struct Context<'p> {
    pub guards: Vec<Guard<'p>>,
    pub entered: Vec<Entered<'p>>,
    pub callers: Vec<SiteRef<'p>>,
    /// An `except` clause may catch what this raises.
    pub in_try: bool,
    pub in_loop: bool,
    /// What each loop runs over, other than those that were unrolled. Unknown for a `while`.
    pub loops: Vec<(ValueId, SiteRef<'p>)>,
    /// No script was seen to call the outermost function, so its callers may have done anything first.
    pub callers_unknown: bool,
}

#[derive(Clone, Debug)]
pub struct Call<'p> {
    pub callee: ValueId,
    pub positional: Vec<ValueId>,
    pub keywords: Vec<Entry>,
    /// There are `*` or `**` arguments of unknown content.
    pub has_unknown_arguments: bool,
    /// A [`crate::Callback`] has put what an object returns in the place of the object, so the source spells it otherwise.
    pub is_expanded: bool,
    pub span: SiteRef<'p>,
    pub context: Rc<Context<'p>>,
}

impl Call<'_> {
    pub fn argument(&self, position: usize, name: &str) -> Option<ValueId> {
        self.keyword(name).or_else(|| self.positional.get(position).copied())
    }

    pub fn keyword(&self, name: &str) -> Option<ValueId> {
        self.keywords.iter().find(|(keyword, _)| &**keyword == name).map(|(_, value)| *value)
    }

    pub fn arguments(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.positional.iter().copied().chain(self.keywords.iter().map(|(_, value)| *value))
    }
}

#[derive(Clone, Debug)]
pub enum Event<'p> {
    /// A call that was not followed, or one that constructs an object of the project's.
    Call(Call<'p>),
    SetAttribute {
        target: ValueId,
        name: &'p str,
        value: ValueId,
        span: SiteRef<'p>,
    },
    /// An item of something other than a known dictionary was set, or deleted when there is no `value`.
    SetItem {
        target: ValueId,
        key: ValueId,
        value: Option<ValueId>,
        context: Rc<Context<'p>>,
    },
    /// A function with no known caller returned or yielded this.
    Escape(ValueId),
}

#[derive(Debug, Default)]
pub(crate) struct Dictionary {
    /// In the order of writing. A deletion has no value.
    pub(crate) writes: Vec<(Time, Rc<str>, Option<ValueId>)>,
    /// From when it may hold keys that are not listed.
    pub(crate) open_since: Option<Time>,
}

#[derive(Debug, Default)]
pub struct Trace<'p> {
    pub events: Vec<Event<'p>>,
    /// The modules whose text the run depended on.
    pub modules: Vec<&'p Arc<Module>>,
    /// How each command-line option is spelled, by the name that the program reads it under.
    pub flags: FxHashMap<String, String>,
    /// The run passed [`crate::MAX_VALUES`] or [`crate::MAX_CALL_DEPTH`], so some of the script was not followed.
    pub is_cut_short: bool,
    pub(crate) filters: FxHashMap<ValueId, Vec<ValueId>>,
    pub(crate) values: Vec<(Value<'p>, SiteRef<'p>)>,
    pub(crate) dictionaries: FxHashMap<ValueId, Dictionary>,
    pub(crate) bases: FxHashMap<ValueId, Vec<ValueId>>,
}

impl<'p> Trace<'p> {
    pub fn value(&self, id: ValueId) -> &Value<'p> {
        &self.values[id.0].0
    }

    /// The expression that made the value.
    pub fn origin(&self, id: ValueId) -> SiteRef<'p> {
        self.values[id.0].1
    }

    pub fn values(&self) -> impl Iterator<Item = (ValueId, &Value<'p>)> {
        self.values.iter().enumerate().map(|(index, (value, _))| (ValueId(index), value))
    }

    pub fn call(&self, time: Time) -> Option<&Call<'p>> {
        match self.events.get(time)? {
            Event::Call(call) => Some(call),
            _ => None,
        }
    }

    pub fn calls(&self) -> impl DoubleEndedIterator<Item = (Time, &Call<'p>)> {
        (0..self.events.len()).filter_map(|time| Some((time, self.call(time)?)))
    }

    /// The call that returned this value.
    pub fn producer(&self, id: ValueId) -> Option<(Time, &Call<'p>)> {
        match self.value(id) {
            Value::Result(time) => Some((*time, self.call(*time)?)),
            _ => None,
        }
    }

    pub fn external(&self, id: ValueId) -> Option<&str> {
        match self.value(id) {
            Value::External(name) => Some(name),
            _ => None,
        }
    }

    /// The receiver and name of a method that is not the project's own.
    pub fn method(&self, call: &Call<'p>) -> Option<(ValueId, &'p str)> {
        match self.value(call.callee) {
            Value::Attribute(receiver, name) => Some((*receiver, name)),
            _ => None,
        }
    }

    /// The last name that the value goes by: `load` for `torch.load`, `rank` for `self.rank` or `config["rank"]`.
    pub fn name(&self, id: ValueId) -> Option<&str> {
        match self.value(id) {
            Value::External(dotted) => dotted.rsplit('.').next(),
            Value::Input { name, .. } => Some(name),
            Value::Attribute(_, name) | Value::Class { name } | Value::Function { name } => Some(name),
            Value::Method { function, .. } => self.name(*function),
            Value::Item(_, key) => self.literal(*key),
            _ => None,
        }
    }

    pub fn literal(&self, id: ValueId) -> Option<&str> {
        match self.value(id) {
            Value::Text(parts) => match &**parts {
                [] => Some(""),
                [Part::Literal(text)] => Some(text),
                _ => None,
            },
            _ => None,
        }
    }

    /// The value itself, or an input's default.
    pub fn or_default(&self, id: ValueId) -> ValueId {
        match self.value(id) {
            Value::Input { default: Some(default), .. } => self.or_default(*default),
            _ => id,
        }
    }

    /// All that a choice may come to, first side first. Any other value comes to itself.
    pub fn sides(&self, id: ValueId) -> Vec<ValueId> {
        let (mut sides, mut pending, mut seen) = (Vec::new(), vec![id], FxHashSet::default());
        while let Some(next) = pending.pop() {
            match self.value(next) {
                _ if !seen.insert(next) => {}
                Value::Either { then, otherwise, .. } => pending.extend([*otherwise, *then]),
                _ => sides.push(next),
            }
        }
        sides
    }

    /// The conditions that a comprehension's elements must meet.
    pub fn filters(&self, comprehension: ValueId) -> &[ValueId] {
        self.filters.get(&comprehension).map_or(&[], Vec::as_slice)
    }

    /// What a dictionary held when the event at `time` began, and whether that is all of it.
    pub fn entries(&self, id: ValueId, time: Time) -> Option<(Vec<Entry>, bool)> {
        let dictionary = self.dictionaries.get(&id)?;
        let mut entries: Vec<Entry> = Vec::new();
        for (_, key, value) in dictionary.writes.iter().take_while(|(written, ..)| *written <= time) {
            entries.retain(|(existing, _)| existing != key);
            entries.extend(value.map(|value| (key.clone(), value)));
        }
        Some((entries, dictionary.open_since.is_none_or(|since| since > time)))
    }

    /// The library classes that one of the project's classes derives from.
    pub fn external_bases(&self, class: ValueId) -> Vec<&str> {
        self.lineage(class).into_iter().filter_map(|base| self.external(base)).collect()
    }

    /// The class, then its bases, depth first.
    pub(crate) fn lineage(&self, class: ValueId) -> Vec<ValueId> {
        let (mut lineage, mut pending) = (Vec::new(), vec![class]);
        while let Some(next) = pending.pop() {
            if !lineage.contains(&next) {
                lineage.push(next);
                pending.extend(self.bases.get(&next).into_iter().flatten().rev());
            }
        }
        lineage
    }
}
