package workload

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
)

const key, group = "go-redis", "workers"

func connect() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Getenv("PENSTOCK_PORT")})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestReclaimsTheJobsOfALostConsumer(t *testing.T) {
	ctx, client := t.Context(), connect()
	defer client.Close()
	must(client.XGroupCreateMkStream(ctx, key, group, "0").Result())
	var ids []string
	for n := range 20 {
		ids = append(ids, must(client.XAdd(ctx, &redis.XAddArgs{Stream: key, Values: []any{"n", n}}).Result()))
	}

	read := func(from *redis.Client, consumer string, count int64) []redis.XMessage {
		args := redis.XReadGroupArgs{Group: group, Consumer: consumer, Streams: []string{key, ">"}, Count: count}
		return must(from.XReadGroup(ctx, &args).Result())[0].Messages
	}
	lost := connect()
	read(lost, "lost", 5)
	lost.Close()

	fresh := read(client, "alive", 0)
	claim := redis.XAutoClaimArgs{Stream: key, Group: group, Consumer: "alive", Start: "0", Count: 5}
	claimed, _, err := client.XAutoClaim(ctx, &claim).Result()
	var received []string
	for n, job := range append(must(claimed, err), fresh...) {
		received = append(received, job.ID)
		if job.Values["n"] != strconv.Itoa(n) {
			t.Errorf("job %d is %v", n, job)
		}
	}
	if !slices.Equal(received, ids) {
		t.Fatalf("added %v, received %v", ids, received)
	}

	// go-redis refuses XINFO replies with keys that it does not know.
	full := must(client.XInfoStreamFull(ctx, key, 0).Result())
	if full.Length != 20 || full.Groups[0].PelCount != 20 {
		t.Errorf("before the acknowledgement: %+v", full)
	}
	transaction := client.TxPipeline()
	transaction.XAck(ctx, key, group, ids...)
	must(transaction.Exec(ctx))
	info := must(client.XInfoGroups(ctx, key).Result())[0]
	if info.Consumers != 2 || info.Pending != 0 || info.Lag != 0 {
		t.Errorf("after the acknowledgement: %+v", info)
	}
}
