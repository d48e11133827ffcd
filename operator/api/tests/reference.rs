#[path = "../examples/reference.rs"]
mod reference;

#[test]
fn the_api_reference_is_what_the_types_generate() {
    let committed = include_str!("../../../docs/api.md");
    assert!(reference::page() == committed, "run e2e/generate");
}
