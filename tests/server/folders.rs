//! Materials whose names have several segments.

use serde_json::json;

use crate::support::{World, assert_says, column, id, subject, text};

#[test]
fn nested_materials_are_saved_listed_and_read() {
    let world = World::new();
    let server = world.serve("");
    let user = server.user("admin");
    let save = |name: &str, content, base64| json!({"id": format!("material://n/{name}"), "content": content, "base64": base64});
    for name in ["a/b", "a/b/c/ d ", "a0"] {
        let saved = user.ok("/rom/material", "materials.save", save(name, name, false));
        assert_eq!(text(&saved["entry"]), format!("/rom/material/n/{name}"));
        assert_eq!(user.ok(text(&saved["entry"]), "rom.read", json!({}))["text"], name);
    }
    user.ok("/rom/material", "materials.save", save("z/bytes", "AP8=", true));
    assert_eq!(world.archive.load(id("material://n/z/bytes")).unwrap().bytes(), [0, 255]);
    assert_says(&user.problem("/rom/material", "materials.save", save("z/bad", "*", true)), "not Base64");
    assert_says(&user.problem("/rom/material", "materials.save", save("a/../../m/x", "", false)), "`..`");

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
    let server = world.serve(&subject("member", &["read", "propose"], &["team"]));
    let member = server.user("member");
    for path in ["/rom/material/secret/team", "/rom/material/secret/team/a"] {
        assert_eq!((member.observe(path, 0).0, server.user("admin").observe(path, 0).0), (404, 200));
    }
    let refusal =
        member.problem("/rom/material", "materials.save", json!({"id": "material://secret/team/b", "content": ""}));
    assert_eq!(refusal["code"], "PERMISSION_DENIED");
}
