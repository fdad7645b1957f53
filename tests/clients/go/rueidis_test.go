package workload

import (
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"
)

// connectRueidis uses the default options, with which rueidis turns on CLIENT TRACKING.
func connectRueidis(t *testing.T) rueidis.Client {
	address := "127.0.0.1:" + os.Getenv("PENSTOCK_PORT")
	client := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{address}}))
	t.Cleanup(client.Close)
	return client
}

func addJob(t *testing.T, client rueidis.Client, stream string, index int) string {
	command := client.B().Xadd().Key(stream).Id("*").FieldValue().FieldValue("n", strconv.Itoa(index)).Build()
	return must(client.Do(t.Context(), command).ToString())
}

func TestRueidisReclaimsTheJobsOfALostConsumer(t *testing.T) {
	const stream = "rueidis"
	ctx := t.Context()
	client := connectRueidis(t)
	must(client.Do(ctx, client.B().XgroupCreate().Key(stream).Group(group).Id("0").Mkstream().Build()).ToString())
	var ids []string
	for index := range 20 {
		ids = append(ids, addJob(t, client, stream, index))
	}

	readJobs := func(from rueidis.Client, consumer string, count int64) []rueidis.XRangeEntry {
		command := from.B().Xreadgroup().Group(group, consumer).Count(count).Block(0).Streams().Key(stream).Id(">").Build()
		return must(from.Do(ctx, command).AsXRead())[stream]
	}
	lostClient := connectRueidis(t)
	readJobs(lostClient, "lost", 5)
	lostClient.Close()

	newJobs := readJobs(client, "alive", 100)
	claim := client.B().Xautoclaim().Key(stream).Group(group).Consumer("alive").MinIdleTime("0").Start("0").Count(5).Build()
	claimedJobs := must(must(client.Do(ctx, claim).ToArray())[1].AsXRange())
	var receivedIds []string
	for index, job := range append(claimedJobs, newJobs...) {
		receivedIds = append(receivedIds, job.ID)
		if job.FieldValues["n"] != strconv.Itoa(index) {
			t.Errorf("job %d is %v", index, job)
		}
	}
	if !slices.Equal(receivedIds, ids) {
		t.Fatalf("added %v, received %v", ids, receivedIds)
	}
	acknowledge := client.B().Xack().Key(stream).Group(group).Id(ids...).Build()
	if count := must(client.Do(ctx, acknowledge).AsInt64()); count != 20 {
		t.Errorf("acknowledged %d jobs, expected 20", count)
	}
}

func TestRueidisCacheIsInvalidatedByAnotherClient(t *testing.T) {
	const stream = "rueidis-cache"
	ctx := t.Context()
	reader := connectRueidis(t)
	writer := connectRueidis(t)

	// The TTL outlasts the test, so only an invalidation can change a cached length.
	waitForCachedLength := func(expected int64) {
		t.Helper()
		for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			result := reader.DoCache(ctx, rueidis.Cacheable(reader.B().Xlen().Key(stream).Build()), time.Hour)
			if must(result.AsInt64()) == expected && result.IsCacheHit() {
				return
			}
		}
		t.Fatalf("the cache never held the length %d", expected)
	}

	waitForCachedLength(0)
	for index := range 3 {
		addJob(t, writer, stream, index)
		waitForCachedLength(int64(index) + 1)
	}
	must(writer.Do(ctx, writer.B().Xtrim().Key(stream).Maxlen().Threshold("1").Build()).AsInt64())
	waitForCachedLength(1)
	must(writer.Do(ctx, writer.B().Flushdb().Build()).ToString())
	waitForCachedLength(0)
}
