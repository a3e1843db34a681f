//! Hard spreads over zones and over nodes together, at sizes that no search gets through.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{items, text};
use crate::{engine, respond};

fn per_revision() -> Value {
    json!({"matchLabelKeys": ["pod-template-hash"]})
}

#[test]
fn forty_replicas_on_thirty_nodes_are_decided_in_few_steps() {
    let web = |more| spread_twice(deployment("web", 40).unavailable(0).cpu("250m"), [1, 1], more);
    let hosts: Vec<_> = (0..40).map(|pod| pod % 30).collect();
    for (workload, is_update, expected) in [
        (web(json!({})), false, ["completes", "may-stall"]),
        (web(json!({})), true, ["may-stall", "may-stall"]),
        (web(per_revision()), false, ["completes", "completes"]),
        (web(per_revision()), true, ["completes", "completes"]),
    ] {
        let old = is_update.then(|| workload.clone().image("0"));
        let mut engine =
            engine(&[nodes(30, 3), old.iter().flat_map(|old| running(old, "h1", &hosts)).collect()].concat(), &[]);
        engine.must_be_quick = true;
        let told = respond(&engine, "/validate", &workload, old.as_ref())["auditAnnotations"].take();
        assert_eq!([text(&told["apply"]), text(&told["next-rollout"])], expected, "{workload}");
        let report = engine.check(&workload, old.as_ref()).unwrap();
        let names_the_keys = items(&report["findings"][0]["fixes"]).any(|fix| text(fix).contains("matchLabelKeys"));
        assert_eq!(names_the_keys, expected[1] == "may-stall", "{report}");
    }
}

/// The numbers of pods at which some order of picks leaves the next one no node. Each node is a zone and its room.
fn dead_ends(nodes: &[(usize, usize)], [zone_skew, host_skew]: [usize; 2]) -> BTreeSet<usize> {
    let (mut states, mut ends) = (BTreeSet::from([vec![0; nodes.len()]]), BTreeSet::new());
    while let Some(pods) = states.pop_first() {
        let in_zone =
            |zone| nodes.iter().zip(&pods).filter(|(node, _)| node.0 == zone).map(|(_, count)| count).sum::<usize>();
        let emptiest_zone = nodes.iter().map(|node| in_zone(node.0)).min().unwrap();
        let takes = |&index: &usize| {
            pods[index] < nodes[index].1.min(pods.iter().min().unwrap() + host_skew)
                && in_zone(nodes[index].0) < emptiest_zone + zone_skew
        };
        let takers: Vec<_> = (0..nodes.len()).filter(takes).collect();
        ends.extend(takers.is_empty().then(|| pods.iter().sum::<usize>()));
        for index in takers {
            let mut after = pods.clone();
            after[index] += 1;
            states.insert(after);
        }
    }
    ends
}

#[test]
fn rounds_end_where_trying_every_order_says() {
    for seed in 0..120 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (zones, room, skews) = (rng.usize(2..=3), rng.usize(3..7), [rng.usize(1..=3), rng.usize(1..=2)]);
        let drawn: Vec<_> =
            (0..rng.usize(3..=7)).map(|index| (index % zones, if rng.u8(..8) == 0 { 2 } else { room })).collect();
        let cluster = nodes(drawn.len(), zones)
            .into_iter()
            .zip(&drawn)
            .map(|(node, (_, room))| sized(node, json!({"pods": room})));
        let (engine, ends) = (engine(&cluster.collect::<Vec<_>>(), &["--mode=warn"]), dead_ends(&drawn, skews));
        let (first, last) = (*ends.first().unwrap(), *ends.last().unwrap());
        for (replicas, expected) in
            [(first, "completes"), (first + 1, if first == last { "stalls" } else { "may-stall" })]
        {
            let recreated = deployment("web", replicas as u32).spec(json!({"strategy": {"type": "Recreate"}}));
            let told = respond(&engine, "/validate", &spread_twice(recreated, skews, json!({})), None);
            assert_eq!(told["auditAnnotations"]["apply"], expected, "{replicas} replicas on {drawn:?}, with {skews:?}");
        }
    }
}
