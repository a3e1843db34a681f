#![no_main]

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use elbowroom::internals::Engine;
use serde_json::Value;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let cluster: Value = serde_json::from_str(include_str!("../cluster.json")).unwrap();
    let mut engine = Engine::new(&["--mode", "patch", "--spread", "hard"]);
    cluster["items"].as_array().unwrap().iter().for_each(|object| engine.put(object).unwrap());
    engine
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for path in ["/mutate", "/validate"] {
        let Ok(answer) = ENGINE.review(path, body) else { return };
        let response = serde_json::from_slice::<Value>(&answer).unwrap()["response"].take();
        assert!(path == "/validate" || response["allowed"] == true);
        for warning in response["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            assert!(warning.len() <= 256 && !warning.contains(char::is_control));
        }
        // A patch that does not apply fails the user's request, whatever the failure policy.
        if let (Some(patch), Ok(mut review)) = (response["patch"].as_str(), serde_json::from_slice::<Value>(body)) {
            let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
        }
    }
});
