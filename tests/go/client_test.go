// go-redis with its default settings. `cargo xtask test` starts the server and runs this.
package clients

import (
	"context"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

var ctx = context.Background()

func connect(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Getenv("SEALKV_PORT")})
	t.Cleanup(func() { client.Close() })
	expect(t, client.FlushAll(ctx), "OK")
	return client
}

func expect[T any](t *testing.T, command interface{ Result() (T, error) }, wanted T) {
	t.Helper()
	if got, err := command.Result(); err != nil || !reflect.DeepEqual(got, wanted) {
		t.Fatalf("got %v and the error %v, not %v", got, err, wanted)
	}
}

func TestValuesOfEachTypeComeBack(t *testing.T) {
	client := connect(t)
	expect(t, client.SetNX(ctx, "token", "a", time.Hour), true)
	expect(t, client.GetDel(ctx, "token"), "a")
	expect(t, client.HSet(ctx, "user", "name", "Ada"), 1)
	expect(t, client.HGetAll(ctx, "user"), map[string]string{"name": "Ada"})
	best := redis.Z{Score: 1.5, Member: "a"}
	expect(t, client.ZAdd(ctx, "top", best), 1)
	expect(t, client.ZRangeWithScores(ctx, "top", 0, -1), []redis.Z{best})
	if err := client.Get(ctx, "token").Err(); !errors.Is(err, redis.Nil) {
		t.Fatal(err)
	}
}

func TestAWatchedKeyStopsATransaction(t *testing.T) {
	client := connect(t)
	err := client.Watch(ctx, func(transaction *redis.Tx) error {
		client.Incr(ctx, "stock")
		_, err := transaction.TxPipelined(ctx, func(queue redis.Pipeliner) error {
			return queue.Decr(ctx, "stock").Err()
		})
		return err
	}, "stock")
	if !errors.Is(err, redis.TxFailedErr) {
		t.Fatal(err)
	}
}

func TestAScriptIsSentOnceItIsMissed(t *testing.T) {
	client, script := connect(t), redis.NewScript("return redis.call('incrby', KEYS[1], ARGV[1])")
	expect(t, script.Run(ctx, client, []string{"count"}, 2), any(int64(2)))
	expect(t, script.EvalSha(ctx, client, []string{"count"}, 3), any(int64(5)))
}

func TestAGroupReadsAStream(t *testing.T) {
	client, fields := connect(t), map[string]any{"task": "mail"}
	expect(t, client.XGroupCreateMkStream(ctx, "jobs", "workers", "$"), "OK")
	expect(t, client.XAdd(ctx, &redis.XAddArgs{Stream: "jobs", ID: "1-1", Values: fields}), "1-1")
	read := &redis.XReadGroupArgs{Group: "workers", Consumer: "ann", Streams: []string{"jobs", ">"}}
	messages := []redis.XMessage{{ID: "1-1", Values: fields}}
	expect(t, client.XReadGroup(ctx, read), []redis.XStream{{Stream: "jobs", Messages: messages}})
	expect(t, client.XAck(ctx, "jobs", "workers", "1-1"), 1)
}

func TestASubscriberHearsAMessage(t *testing.T) {
	client := connect(t)
	subscription := client.Subscribe(ctx, "news")
	defer subscription.Close()
	if _, err := subscription.Receive(ctx); err != nil {
		t.Fatal(err)
	}
	expect(t, client.Publish(ctx, "news", "hello"), 1)
	if message, err := subscription.ReceiveMessage(ctx); err != nil || message.Payload != "hello" {
		t.Fatal(message, err)
	}
}
