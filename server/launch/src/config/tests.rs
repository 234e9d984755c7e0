use proptest::prelude::*;

use super::*;
use crate::{MAX_BYTES, ProblemKind};

fn read(name: &str, text: &str) -> Config {
    Config::read(&SourceText { path: name.into(), text: text.into() }).unwrap()
}

fn yaml(text: &str) -> Config {
    read("a.yaml", text)
}

#[test]
fn yaml_scalars_have_the_types_that_pyyaml_gives_them() {
    let text = |text: &str| Value::Text(text.into());
    for (written, expected) in [
        ("2e-4", text("2e-4")),
        ("1.0e4", text("1.0e4")),
        ("2.0e-4", Value::Float(2e-4)),
        (".5", Value::Float(0.5)),
        ("-.5", text("-.5")),
        ("no", Value::Bool(false)),
        ("'no'", text("no")),
        ("n", text("n")),
        ("None", text("None")),
        ("", Value::Null),
        ("010", Value::Integer(8)),
        ("09", text("09")),
        ("-1_000", Value::Integer(-1000)),
        ("1:30:00", Value::Integer(5400)),
        ("2024-01-02", Value::Other),
        ("!!float 2e-4", Value::Float(2e-4)),
        ("${a.b}", text("${a.b}")),
    ] {
        assert_eq!(yaml(&format!("a: {written}\n")).root.at(&["a"]).unwrap().value, expected, "{written}");
    }
}

#[test]
fn a_number_read_as_a_string_is_respelled() {
    let respelled = |written: &str| yaml(written).root.respelled_as_number();
    assert_eq!(respelled("2e-4").as_deref(), Some("2.0e-4"));
    assert_eq!(respelled("1.5e3").as_deref(), Some("1.5e+3"));
    assert_eq!([respelled("'2e-4'"), respelled("2.0e-4"), respelled("steps")], [None, None, None]);
}

#[test]
fn spans_are_exact_after_wide_characters_and_before_comments() {
    let config =
        yaml("# 学习率\r\né: \"a \\\" é\"  # why\r\n'b':\r\n  c: [1, 2] # list\r\n  d:\r\nlast: 'it''s' # x\r\n");
    let spans: Vec<_> =
        config.keys().iter().map(|key| (key.entry.key_span.text(), key.entry.node.span.text())).collect();
    let b = "c: [1, 2] # list\r\n  d";
    assert_eq!(spans, [("é", "\"a \\\" é\""), ("b", b), ("c", "[1, 2]"), ("d", ""), ("last", "'it''s'")]);
}

#[test]
fn merges_and_repeated_keys_resolve_as_in_pyyaml() {
    let config = yaml("x: &x {a: 1, b: 1}\ny: &y {a: 2, c: 2}\nz:\n  b: 3\n  <<: [*x, *y]\n  d: 4\n  d: 5\nw: *x\n");
    let values = ["a", "b", "c", "d"].map(|key| config.root.at(&["z", key]).unwrap().as_integer().unwrap());
    assert_eq!(values, [1, 3, 2, 5]);
    assert_eq!(config.keys().iter().filter(|key| &*key.entry.key == "a").count(), 2);
}

#[test]
fn what_precedes_an_error_is_kept() {
    let config = yaml("a:\n  b: 1\n  c: 2\n d: [\n");
    assert_eq!(config.root.at(&["a", "b"]).unwrap().as_integer(), Some(1));
    assert_eq!(config.problem.unwrap().span.line(), 4);

    let config = read("a.json", "{\"a\": 1e-4,\n \"b\": NaN,\n}");
    assert_eq!(config.root.at(&["a"]).unwrap().value, Value::Float(1e-4));
    assert_eq!(config.problem.unwrap().kind, ProblemKind::Syntax);
}

#[test]
fn files_past_a_limit_say_so() {
    let chain: String = (1..600).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    for config in [
        yaml(&"- ".repeat(501)),
        yaml(&format!("a0: &a0 1\n{chain}")),
        yaml(&"#".repeat(MAX_BYTES + 1)),
        read("a.json", &"[".repeat(100_000)),
        read("a.json", &format!("{}{}", "[".repeat(505), "]".repeat(505))),
    ] {
        assert_eq!(config.problem.unwrap().kind, ProblemKind::Limit);
    }
}

#[test]
fn aliases_do_not_multiply_the_work() {
    let levels: String = (1..90).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, {{k: *a{0}}}]\n", n - 1)).collect();
    assert_eq!(yaml(&format!("a0: &a0 {{k: 1}}\n{levels}")).keys().len(), 180);
}

#[test]
fn keys_are_renamed_in_place() {
    let renamed = |config: Config| {
        config
            .rename_key(config.root.at(&["t"]).unwrap(), "old", "new")
            .and_then(|patch| patch.applied_to(&config.file))
    };
    assert_eq!(renamed(yaml("t:\n  old: 1 # old\n")).unwrap(), "t:\n  new: 1 # old\n");
    assert_eq!(renamed(read("a.json", r#"{"t": {"old": 1}}"#)).unwrap(), r#"{"t": {"new": 1}}"#);
    for unsafe_to_rename in
        ["t: {old: 1, new: 2}", "t: {old: 1, old: 2}", "b: &b {old: 1}\nt: {<<: *b}", "t: &t {old: 1}"]
    {
        assert!(renamed(yaml(unsafe_to_rename)).is_err(), "{unsafe_to_rename}");
    }
}

#[test]
fn a_key_is_removed_with_its_line_or_its_comma() {
    for (name, before, after) in [
        ("a.yaml", "a: 1\r\nk: 2 # why\r\nb: 3\r\n", "a: 1\r\nb: 3\r\n"),
        ("a.yaml", "{k: 2, b: 3}", "{b: 3}"),
        ("a.json", "{\n  \"k\": 2,\n  \"b\": 3\n}", "{\n  \"b\": 3\n}"),
        ("a.json", "{\n  \"a\": 1,\n  \"k\": 2\n}", "{\n  \"a\": 1\n}"),
    ] {
        let config = read(name, before);
        assert_eq!(config.remove_key(&config.root, "k").unwrap().applied_to(&config.file).unwrap(), after);
    }
}

#[test]
fn a_scalar_is_replaced_unless_the_file_would_break() {
    let config = yaml("lr: 2e-4 # small\n");
    let lr = config.root.at(&["lr"]).unwrap();
    assert_eq!(config.replace_scalar(lr, "2.0e-4").unwrap().applied_to(&config.file).unwrap(), "lr: 2.0e-4 # small\n");
    assert!(config.replace_scalar(lr, "[").is_err());
}

#[test]
fn toml_has_its_keys_in_order_with_their_places() {
    let text = "seed = 1_0\n[optim]\n\"lr\" = 3e-3\nbetas = [0.9, 0.95]\nwarm.steps = 5\n[[data]]\npath = 'a'\n[[data]]\npath = 'b'\n";
    let config = read("a.toml", text);
    let dotted = |key: &Located<'_>| [&key.parents[..], &[key.entry.key_span.text()]].concat().join(".");
    let expected = "seed optim optim.lr optim.betas optim.warm optim.warm.steps data data.path data.path";
    assert_eq!(Vec::from_iter(config.keys().iter().map(dotted)).join(" "), expected);
    assert_eq!(config.root.at(&["seed"]).unwrap().value, Value::Integer(10));
    let optim = config.root.at(&["optim"]).unwrap();
    assert_eq!(optim.at(&["lr"]).unwrap().span.text(), "3e-3");
    assert!(
        config.rename_key(optim, "lr", "rate").unwrap().applied_to(&config.file).unwrap().contains("\"rate\" = 3e-3")
    );
    assert!(config.rename_key(optim, "warm", "warmup").is_err());
    assert!(read("a.toml", "a = ").problem.is_some());
    assert!(read("a.toml", &format!("{}a = 1", "a.".repeat(20_000))).problem.is_some());
}

proptest! {
    #[test]
    fn every_span_lies_in_the_text(text in r#"([-a1é:,&*|>!#%?"'\[\]{} \n\r\\]|: |<<: |\n  ){0,40}"#) {
        for config in [yaml(&text), read("a.json", &text)] {
            for key in config.keys() {
                prop_assert!(text.get(key.entry.key_span.range.clone()).is_some());
                prop_assert!(text.get(key.entry.node.unquoted_span().range).is_some());
            }
        }
    }
}
