use super::*;

/// Both lists of keys are separated by spaces. `expected` is the renaming in words, and how many keys it explains.
#[track_caller]
fn check(saved: &str, wanted: &str, expected: Option<(&str, usize)>) {
    let renaming = Renaming::between(&saved.split(' ').collect::<Vec<_>>(), &wanted.split(' ').collect::<Vec<_>>());
    let found = renaming.map(|renaming| (renaming.to_string(), renaming.pairs.len()));
    assert_eq!(found, expected.map(|(words, explained)| (words.to_owned(), explained)));
}

#[test]
fn prefixes_stack_in_either_direction() {
    check("_orig_mod.module.0.w _orig_mod.module.1.w", "0.w 1.w", Some(("removing `_orig_mod.module.`", 2)));
    check("a.w b.w", "module.a.w module.b.w module.c.w", Some(("adding `module.`", 2)));
    check("module.a.w", "_orig_mod.a.w", Some(("replacing `module.` with `_orig_mod.`", 1)));
}

#[test]
fn wrappers_are_found_in_mid_key() {
    check("0._orig_mod.w 1._orig_mod.w", "0.w 1.w", Some(("removing `_orig_mod.`", 2)));
    check("model.h.0._orig_mod.w model.out.w", "h.0.w out.w", Some(("removing `model.` and `_orig_mod.`", 2)));
    check("enc.module.w dec.module.w", "enc.w dec.w", Some(("removing `module.`", 2)));
}

#[test]
fn a_submodule_called_module_is_kept() {
    let renaming = Renaming::between(&["module.block.module.w"], &["block.module.w"]).unwrap();
    assert_eq!(renaming.python("k").unwrap(), r#"k.removeprefix("module.")"#);
}

#[test]
fn moved_submodules_are_found() {
    check(
        "language_model.model.layers.0.w language_model.model.norm.w",
        "model.language_model.layers.0.w model.language_model.norm.w",
        Some(("replacing `language_model.model.` with `model.language_model.`", 2)),
    );
}

#[test]
fn other_layers_are_no_renaming() {
    check("layers.2.w layers.3.w", "layers.0.w layers.1.w", None);
    check("a.gamma", "a.weight", None);
}

#[test]
fn no_python_is_written_for_segments_that_only_the_model_can_place() {
    assert_eq!(Renaming::between(&["h.0.w"], &["h.0._orig_mod.w"]).unwrap().python("k"), None);
}

#[test]
fn a_message_cut_in_mid_key_keeps_the_whole_keys() {
    let mismatch = Mismatch::parse(
        "Missing key(s) in state_dict: \"a\", \"b\". \n\tUnexpected key(s) in state_dict: \"m.a\", \"m.",
    );
    assert_eq!((mismatch.missing, mismatch.unexpected), (vec!["a".into(), "b".into()], vec!["m.a".into()]));
}

#[test]
fn a_load_report_is_unfolded() {
    let mismatch = Mismatch::parse("h.{0...11}.w | MISSING | \nh.{0, 2}.b | UNEXPECTED | ");
    assert_eq!((mismatch.missing.len(), mismatch.unexpected), (12, vec!["h.0.b".into(), "h.2.b".into()]));
}

#[test]
fn folding_stands_for_exactly_the_keys_given() {
    let folded =
        |keys: &str| fold(keys.split(' ').map(|key| (key, ()))).into_iter().map(|row| row.0).collect::<Vec<_>>();
    assert_eq!(folded("h.0.w h.0.b h.1.w h.2.w out"), ["h.{0..2}.w", "h.0.b", "out"]);
    assert_eq!(folded("0.e.0 0.e.1 1.e.0 1.e.1 2.e.0"), ["{0..1}.e.{0..1}", "2.e.0"]);
    assert_eq!(folded("s.0 s.2 s.4 s.6"), ["s.{0..6..2}"]);
    assert_eq!(folded("s.0 s.1 s.2 s.7 s.007"), ["s.{{0..2},7}", "s.007"]);
}
