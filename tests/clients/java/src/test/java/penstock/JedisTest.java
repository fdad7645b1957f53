package penstock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static redis.clients.jedis.params.XAutoClaimParams.xAutoClaimParams;
import static redis.clients.jedis.params.XReadGroupParams.xReadGroupParams;

import java.util.ArrayList;
import java.util.Map;
import org.junit.jupiter.api.Test;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.StreamEntryID;
import redis.clients.jedis.resps.StreamEntry;

class JedisTest {
  private static final String KEY = "jedis";
  private static final String GROUP = "workers";

  private static RedisClient connect() {
    return RedisClient.create("127.0.0.1", Integer.parseInt(System.getenv("PENSTOCK_PORT")));
  }

  @Test
  void reclaimsTheJobsOfLostConsumer() {
    try (var client = connect()) {
      var start = new StreamEntryID();
      client.xgroupCreate(KEY, GROUP, start, true);
      var ids = new ArrayList<StreamEntryID>();
      for (int n = 0; n < 20; n++) {
        ids.add(client.xadd(KEY, StreamEntryID.NEW_ENTRY, Map.of("n", "" + n)));
      }

      var unread = Map.of(KEY, StreamEntryID.XREADGROUP_UNDELIVERED_ENTRY);
      try (var lost = connect()) {
        lost.xreadGroup(GROUP, "lost", xReadGroupParams().count(5), unread);
      }

      var fresh = client.xreadGroup(GROUP, "alive", xReadGroupParams().block(0), unread);
      assertEquals(20, client.xpending(KEY, GROUP).getTotal());
      var claimed = client.xautoclaim(KEY, GROUP, "alive", 0, start, xAutoClaimParams().count(5));
      var received = new ArrayList<>(claimed.getValue());
      received.addAll(fresh.get(0).getValue());
      assertEquals(ids, received.stream().map(StreamEntry::getID).toList());
      assertEquals(Map.of("n", "4"), received.get(4).getFields());

      assertEquals(20, client.xack(KEY, GROUP, ids.toArray(StreamEntryID[]::new)));
      assertEquals(0, client.xinfoGroups(KEY).get(0).getPending());
      assertEquals(ids.get(19), client.xinfoStreamFull(KEY).getLastGeneratedId());
    }
  }
}
