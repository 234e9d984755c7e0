//! Small changes to a configuration file, which leave its comments and layout as they are.

use firstfault_text::{Because, Patch, SourceText, Withheld, lines, require};

use super::{Config, Entry, Format, Node, Value};

const SHARED: &str = "a YAML anchor shares it with other parts of the file";

impl Config {
    pub fn rename_key(&self, map: &Node, old: &str, new: &str) -> Result<Patch, Withheld> {
        let entry = map.entry(old).because("the key is not in the file")?;
        require(map.entry(new).is_none(), &format!("`{new}` is set there too"))?;
        require(!entry.is_merged && !map.is_shared, SHARED)?;
        require(!entry.overrides, &format!("`{old}` is set more than once"))?;
        self.require_written_once(entry)?;
        let mut patch = Patch::default();
        patch.replace(entry.key_span.clone(), new);
        self.checked(patch)
    }

    pub fn remove_key(&self, map: &Node, key: &str) -> Result<Patch, Withheld> {
        let entry = map.entry(key).because("the key is not in the file")?;
        require(!entry.is_merged && !map.is_shared && !entry.node.is_shared, SHARED)?;
        require(!entry.overrides, &format!("`{key}` is set more than once"))?;
        self.require_written_once(entry)?;
        let text = &self.file.text;
        let quote = usize::from(text[..entry.key_span.range.start].ends_with(['"', '\'']));
        let pair = entry.key_span.range.start - quote..entry.node.span.range.end;
        let range = if map.span.text().starts_with('{') {
            lines::list_item(text, pair)
        } else {
            require(map.entries().len() > 1, "it is the only key of its section")?;
            lines::if_alone(text, pair).because("the key shares its line")?
        };
        let mut patch = Patch::default();
        patch.replace(self.file.span(range), "");
        self.checked(patch)
    }

    /// `written` is the new value in the file's own syntax, with quotes if it needs them.
    pub fn replace_scalar(&self, scalar: &Node, written: &str) -> Result<Patch, Withheld> {
        require(!matches!(scalar.value, Value::List(_) | Value::Map(_)), "the value is not a single one")?;
        require(!scalar.span.range.is_empty(), "the key has no value to replace")?;
        require(!scalar.span.text().contains('\n'), "the value takes several lines")?;
        let mut patch = Patch::default();
        patch.replace(scalar.span.clone(), written);
        self.checked(patch)
    }

    fn require_written_once(&self, entry: &Entry) -> Result<(), Withheld> {
        let is_table = |node: &Node| matches!(node.value, Value::Map(_));
        let has_tables = is_table(&entry.node) || entry.node.items().iter().any(is_table);
        require(self.format != Format::Toml || !has_tables, "a TOML table may be named in several places")
    }

    fn checked(&self, patch: Patch) -> Result<Patch, Withheld> {
        require(self.problem.is_none(), "the file could not be read to its end")?;
        let changed = SourceText { path: self.file.path.clone(), text: patch.applied_to(&self.file)?.into() };
        require(Self::parse(&changed, self.format).problem.is_none(), "the file would no longer parse")?;
        Ok(patch)
    }
}
