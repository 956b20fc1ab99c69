//! The rows of the commands on channels.

use super::words::*;
use crate::command::key_spec::KeySpec;
use crate::command::spec::Audience;
use crate::command::{introspection, pubsub};
use crate::events::Topic;

const PLAIN: usize = Topic::Channel as usize;
const PATTERN: usize = Topic::Pattern as usize;
const SHARD: usize = Topic::Shard as usize;

const ASKS: Flags = ANY_TIME.and(Flags::PUBSUB);
const LISTENS: Flags = ASKS.and(Flags::NO_SCRIPT);
const SENDS: Flags = ASKS.and(Flags::FAST);

/// Cluster clients route by a shard channel as by a key, though it is none.
const fn shard_channels(last: isize) -> KeySpec {
    range(1, last, 1, &["not_key"]).located_by(|_| 0..0)
}

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    PUBSUB.command("publish", 3, SENDS, pubsub::publish::<PLAIN>).audience(Audience::Channel)
        .doc("channel message", "Sends a message, and answers how many subscriptions it reaches."),
    PUBSUB.command("spublish", 3, SENDS, pubsub::publish::<SHARD>).audience(Audience::Channel).keys(&[shard_channels(0)])
        .doc("shardchannel message", "Sends a message on a shard channel."),
    PUBSUB.command("subscribe", -2, LISTENS, pubsub::subscribe::<PLAIN>).audience(Audience::Channels).scope(Scope::Settings)
        .doc("channel ...", "Listens to channels."),
    PUBSUB.command("psubscribe", -2, LISTENS, pubsub::subscribe::<PATTERN>).audience(Audience::Patterns).scope(Scope::Settings)
        .doc("pattern ...", "Listens to all channels that match."),
    PUBSUB.command("ssubscribe", -2, LISTENS, pubsub::subscribe::<SHARD>).audience(Audience::Channels).scope(Scope::Settings).keys(&[shard_channels(-1)])
        .doc("shardchannel ...", "Listens to shard channels."),
    PUBSUB.command("unsubscribe", -1, LISTENS, pubsub::unsubscribe::<PLAIN>).scope(Scope::Settings)
        .doc("[channel] ...", "Stops listening to these channels, or to all."),
    PUBSUB.command("punsubscribe", -1, LISTENS, pubsub::unsubscribe::<PATTERN>).scope(Scope::Settings)
        .doc("[pattern] ...", "Stops listening to these patterns, or to all."),
    PUBSUB.command("sunsubscribe", -1, LISTENS, pubsub::unsubscribe::<SHARD>).scope(Scope::Settings).keys(&[shard_channels(-1)])
        .doc("[shardchannel] ...", "Stops listening to these shard channels, or to all."),
    PUBSUB.container("pubsub").doc("", "What has subscribers.").subcommands(&[
        PUBSUB.command("pubsub|channels", -2, ASKS, pubsub::channels::<PLAIN>)
            .doc("[pattern]", "Lists the channels that have subscribers."),
        PUBSUB.command("pubsub|shardchannels", -2, ASKS, pubsub::channels::<SHARD>)
            .doc("[pattern]", "Lists the shard channels that have subscribers."),
        PUBSUB.command("pubsub|numsub", -2, ASKS, pubsub::numsub::<PLAIN>)
            .doc("[channel] ...", "Counts the subscribers of channels."),
        PUBSUB.command("pubsub|shardnumsub", -2, ASKS, pubsub::numsub::<SHARD>)
            .doc("[shardchannel] ...", "Counts the subscribers of shard channels."),
        PUBSUB.command("pubsub|numpat", 2, ASKS, pubsub::numpat)
            .doc("", "Counts the patterns that have subscribers."),
        PUBSUB.command("pubsub|help", 2, ANY_TIME, introspection::help)
            .doc("", "Lists the subcommands."),
    ]),
];
