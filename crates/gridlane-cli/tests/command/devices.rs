use crate::{json, text};

#[test]
fn each_listed_id_opens_what_the_list_describes() {
    let (list, table) = (json("devices"), text("devices"));
    let list = list.as_array().unwrap();
    for device in list {
        let id = device["id"].as_str().unwrap();
        let client = gridlane::Client::open(id).unwrap();
        assert_eq!(device["name"], client.properties().name);
        assert_eq!(device["engine"], client.properties().engine);
        assert!(table.lines().any(|line| line.starts_with(id)), "{table}");
    }
    let engine = |id| list.iter().find(|device| device["id"] == id).unwrap()["engine"].as_str();
    assert!(engine("cpu").unwrap().starts_with("llvm "));
    assert!(engine("interpreter").is_some());
}
