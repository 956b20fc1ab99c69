//! With an honest host the engine is a map.

use proptest::collection::vec;
use proptest::prelude::*;

use super::host::Attack;
use super::model::Model;
use super::operation::{config, operation};
use super::seeded;

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn the_engine_equals_a_map_and_raises_no_false_alarm(config in config(), operations in vec(operation(), 1..120)) {
        let mut model = Model::new(config);
        for operation in &operations {
            model.run(operation);
        }
        model.finish();
        let stats = model.store.stats();
        prop_assert_eq!((stats.keys, stats.integrity_failures), (0, 0));
    }

    #[test]
    fn a_host_out_of_memory_fails_writes_and_loses_nothing(
        config in config(),
        steps in vec((operation(), proptest::bool::weighted(0.8)), 1..80),
    ) {
        let mut model = Model::new(config);
        model.excuses.host_memory = true;
        for (operation, refuses) in &steps {
            model.host.attack(Attack::Refuse(*refuses), 0);
            model.run(operation);
        }
        // Reading and removing need no memory.
        model.host.attack(Attack::Refuse(true), 0);
        model.excuses.host_memory = false;
        model.finish();
        let stats = model.store.stats();
        prop_assert_eq!((stats.keys, stats.integrity_failures), (0, 0));
    }
}
