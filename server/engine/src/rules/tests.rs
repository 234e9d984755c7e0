use std::collections::BTreeSet;

use super::catalogue::EMBEDDED;
use super::*;

#[test]
fn every_builtin_rule_loads_and_lies_where_its_id_and_category_say() {
    let errors: Vec<String> =
        EMBEDDED.iter().filter_map(|each| each.load().err()).map(|each| each.to_string()).collect();
    assert!(errors.is_empty(), "\n{}", errors.join("\n"));
    for embedded in EMBEDDED {
        let rule = embedded.load().unwrap();
        assert_eq!(rule.id, embedded.id);
        assert_eq!(serde_json::json!(rule.category), embedded.folder, "{}", rule.id);
    }
    assert_eq!(EMBEDDED.iter().map(|each| each.id).collect::<BTreeSet<_>>().len(), EMBEDDED.len());
}

#[test]
fn every_sample_goes_to_its_own_rule_and_no_near_miss_does() {
    let catalogue = Catalogue::builtin();
    let errors: Vec<String> =
        catalogue.rules().iter().flat_map(|rule| catalogue.test(rule)).map(|each| each.to_string()).collect();
    assert!(errors.is_empty(), "\n{}", errors.join("\n"));
}
