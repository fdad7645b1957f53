package penstock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.redisson.Redisson;
import org.redisson.api.BatchOptions;
import org.redisson.api.RStream;
import org.redisson.api.RStreamAsync;
import org.redisson.api.RedissonClient;
import org.redisson.api.stream.StreamAddArgs;
import org.redisson.api.stream.StreamCreateGroupArgs;
import org.redisson.api.stream.StreamMessageId;
import org.redisson.api.stream.StreamReadGroupArgs;
import org.redisson.api.stream.StreamTrimArgs;
import org.redisson.config.Config;

class RedissonTest {
  private static final String GROUP = "workers";
  private static final RedissonClient CLIENT = createClient();

  private static RedissonClient createClient() {
    var config = new Config();
    config.useSingleServer().setAddress("redis://127.0.0.1:" + System.getenv("PENSTOCK_PORT"));
    return Redisson.create(config);
  }

  @AfterAll
  static void closeClient() {
    CLIENT.shutdown();
  }

  @Test
  void reclaimsTheJobsOfLostConsumer() {
    RStream<String, Integer> stream = CLIENT.getStream("redisson");
    stream.createGroup(StreamCreateGroupArgs.name(GROUP).id(StreamMessageId.ALL).makeStream());
    var ids = new ArrayList<StreamMessageId>();
    for (int index = 0; index < 20; index++) {
      ids.add(stream.add(StreamAddArgs.entry("n", index)));
    }

    stream.readGroup(GROUP, "lost", StreamReadGroupArgs.neverDelivered().count(5));
    var blockingRead = StreamReadGroupArgs.neverDelivered().timeout(Duration.ofSeconds(30));
    var newJobs = stream.readGroup(GROUP, "alive", blockingRead);
    assertEquals(20, stream.getPendingInfo(GROUP).getTotal());
    var claim = stream.autoClaim(GROUP, "alive", 0, TimeUnit.SECONDS, new StreamMessageId(0), 5);
    var receivedJobs = new LinkedHashMap<>(claim.getMessages());
    receivedJobs.putAll(newJobs);
    assertEquals(ids, List.copyOf(receivedJobs.keySet()));
    assertEquals(Map.of("n", 4), receivedJobs.get(ids.get(4)));

    assertEquals(20, stream.ack(GROUP, ids.toArray(StreamMessageId[]::new)));
    assertEquals(0, stream.listGroups().getFirst().getPending());
    assertEquals(2, stream.listConsumers(GROUP).size());
    assertEquals(ids.getLast(), stream.getInfo().getLastGeneratedId());
    assertEquals(15, stream.trim(StreamTrimArgs.maxLen(5).noLimit()));
    assertTrue(stream.touch());
    assertTrue(stream.delete());
    assertFalse(stream.isExists());
  }

  /** Redisson sends such a batch between CLIENT REPLY OFF and CLIENT REPLY ON. */
  @Test
  void runsBatchWithoutReplies() {
    var batch = CLIENT.createBatch(BatchOptions.defaults().skipResult());
    RStreamAsync<String, Integer> stream = batch.getStream("redisson-batch");
    for (int index = 0; index < 20; index++) {
      stream.addAsync(StreamAddArgs.entry("n", index));
    }
    batch.execute();
    assertEquals(20, CLIENT.getStream("redisson-batch").size());
  }
}
