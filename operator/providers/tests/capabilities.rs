#[path = "../examples/capabilities.rs"]
mod capabilities;

#[test]
fn the_manual_says_what_each_vendor_can_do() {
    let committed = include_str!("../../../docs/vendors.md");
    assert!(capabilities::page() == committed, "run e2e/generate");
}
