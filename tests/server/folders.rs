//! Materials whose names have several segments.

use serde_json::json;

use crate::support::{World, column, subject};

#[test]
fn nested_materials_are_listed_searched_and_read() {
    let world = World::new();
    let server = world.serve("");
    let user = server.user("admin");
    for name in ["a/b", "a/b/c/ d ", "a0"] {
        world.material(&format!("material://n/{name}"), name);
        assert_eq!(user.ok(&format!("/rom/material/n/{name}"), "rom.read", json!({}))["text"], name);
    }
    let listed = user.all("/rom/material/n/a", "collection.list", json!({"limit": 1}));
    assert_eq!(column(&listed, "id"), ["material://n/a/b", "material://n/a/b/c/ d "]);
    assert_eq!(user.all("/rom/material/n", "collection.list", json!({"prefix": "a/b/"})).len(), 1);
    let hits = user.all("/rom/material/n/a/b/c", "collection.search", json!({"pattern": "a"}));
    assert_eq!(column(&hits, "id"), ["material://n/a/b/c/ d "]);
    for absent in ["/rom/material/n/a/c", "/rom/material/n/a/b/c/d", "/rom/dsl/n/a/b"] {
        assert_eq!(user.observe(absent, 0).0, 404, "{absent}");
    }
}

#[test]
fn a_folder_of_another_namespace_is_not_there() {
    let world = World::new();
    world.material("material://secret/team/a", "hidden");
    let server = world.serve(&subject("member", &["read"], &["team"]));
    let member = server.user("member");
    for path in ["/rom/material/secret/team", "/rom/material/secret/team/a"] {
        assert_eq!((member.observe(path, 0).0, server.user("admin").observe(path, 0).0), (404, 200));
    }
}
